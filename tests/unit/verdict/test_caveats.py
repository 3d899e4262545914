"""What a PASS rests on, wherever the verdict is given. The data is synthetic."""

import pytest
from checking import checked, experiment

MISSED = {f"eyes-eye-{n}": "blurred" for n in range(200, 220)}


@pytest.fixture
def screening(project):
    project.add_counts(tp=200, fn=20)
    project.plan["gates"]["g"] = {"rule": "half", "min": {"sensitivity": 0.8}}
    return project


def test_exclusions_are_told_everywhere_with_the_figure_that_they_hide(screening):
    screening.plan["datasets"]["eyes"]["exclude"] = MISSED
    screening.plan["gates"]["g"]["min"] = {"specificity": 0.9, "sensitivity": 0.95}
    run = checked(screening)
    told = "eyes: 20 of 422 images are excluded. With them, g: sensitivity would be 0.909 and not 1.000"
    first_screen = (screening.reports / "report.html").read_text().partition("</header>")[0]
    assert run.verdict["verdict"] == "PASS" and run.verdict["rests_on"][0].startswith(told)
    verdict_line = next(line for line in run.output.splitlines() if line.startswith("visado: PASS"))
    assert all(
        told in text for text in (verdict_line, first_screen, (screening.reports / "summary.md").read_text())
    )


def test_an_excluded_image_that_cannot_be_scored_counts_as_an_error(screening):
    screening.plan["datasets"]["eyes"]["exclude"] = MISSED
    scores = screening.path / "eyes-scores.csv"
    scores.write_text(scores.read_text().replace("eyes-eye-200,0.1\n", ""))
    assert "If all were errors, g: sensitivity would be 0.909" in checked(screening).verdict["rests_on"][0]


def test_each_looser_choice_is_named_and_a_strict_plan_has_none(project):
    project.add_classifier(each=15)
    project.plan["gates"]["g"] = {"min": {"accuracy": 0.8}}
    assert checked(project).verdict["rests_on"] == []
    project.plan["visado"] = {"confidence": 0.8, "gate_on": "estimate"}
    on_estimate, level = checked(project).verdict["rests_on"]
    assert "point estimate" in on_estimate and "0.8" in level


@pytest.mark.parametrize(
    "gate",
    [{"check": "model", "max": {"size_mb": 1}}, {"min": {"accuracy": 0}}, {"min": {"coverage": 0.5}}],
)
def test_a_plan_that_does_not_limit_accuracy_does_not_say_that_the_model_may_ship(project, gate):
    project.add_classifier(each=5)
    project.plan["gates"]["g"] = gate
    assert checked(project).verdict["rests_on"] == ["No limit is set on accuracy."]
    assert "This model may ship" not in (project.reports / "report.html").read_text()


def test_a_data_section_asks_only_about_the_faults_that_it_looked_for(project):
    project.add_classifier(each=2)
    project.plan["gates"]["g"] = {"check": "data", "max": {"duplicates": 0}}
    assert experiment(checked(project), "g")["question"] == "Are the images free of copies?"


def test_a_section_asks_only_what_it_measured(screening):
    screening.plan["gates"] |= {
        "share": {"rule": "half", "min": {"coverage": 0.5}},
        "folds": {"check": "cross_validation", "rule": "half", "report_only": True},
    }
    run = checked(screening)
    assert "accurate" in experiment(run, "g")["question"]
    assert "accurate" not in experiment(run, "share")["question"]
    assert "calibrated" not in experiment(run, "folds")["question"]
