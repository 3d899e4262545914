import numpy as np
import pytest
from checking import checked, counts, experiment, refused
from kit import COLOURS
from pytest import approx


def add_reader(project, name, answers, dataset="eyes"):
    rows = [(f"{dataset}-eye-{n}", answer) for n, answer in enumerate(answers)][::-1]
    table = project.write_csv(f"{name}.csv", ["image", "answer"], rows)
    project.plan.setdefault("references", {})[name] = {"decisions": table}


@pytest.fixture
def study(project):
    """The model finds 180 of 200 positives and clears 190 of 200 negatives. Grade 1 is a negative."""
    labels, scores = [2] * 200 + [1] * 100 + [0] * 100, [0.9] * 180 + [0.3] * 20 + [0.8] * 10 + [0.1] * 190
    sites = {"site": ["north", "south"] * 200}
    project.add_scores("eyes", labels, {"lesion": scores}, sites, positive=[2], negative=[0, 1])
    project.plan["rules"] = {"half": {"tau": 0.5}, "low": {"tau": 0.2}}
    add_reader(project, "first", [1] * 140 + [0] * 260)
    limits = {"sensitivity_drop": 0.05, "specificity_drop": 0.01}
    project.plan["gates"]["reader"] = {
        "check": "comparison",
        "against": "first",
        "rule": "half",
        "max": limits,
    }
    return project


def test_the_model_is_paired_with_a_reader_and_every_reader_is_drawn(study):
    add_reader(study, "second", [2] * 190 + [1] * 170 + [2] * 40)  # In the dataset's own grades.
    run = checked(study)
    drops = [run.entry("reader", f"{name}_drop") for name in ("sensitivity", "specificity")]
    assert [(drop["estimate"], drop["status"]) for drop in drops] == [
        (approx(-0.2), "PASS"),
        (approx(0.05), "FAIL"),
    ]
    table = run.table("reader", "The model and the readers")
    assert [counts({"counts": row}) for row in table.values()] == [
        (180, 10, 20, 190),
        (140, 0, 60, 200),
        (190, 40, 10, 160),
    ]
    (chart,) = experiment(run, "reader")["charts"]
    points = {series["name"]: series["x"] + series["y"] for series in chart["series"]}
    assert (points["first"], points["second"]) == (approx([0, 0.7]), approx([0.2, 0.95]))


def test_what_a_reader_cannot_grade_does_not_flatter_the_model(study):
    study.plan["datasets"]["eyes"]["ungradable"] = ["unclear"]
    add_reader(study, "first", [2] * 140 + ["unclear"] * 60 + [0] * 200)
    assert checked(study).entry("reader", "sensitivity_drop")["estimate"] == approx(0.1)


@pytest.mark.parametrize("figure", ["auc_drop", "max_score_diff", "box_iou", "map50_drop"])
def test_a_figure_of_scores_is_refused_for_a_reader(study, figure):
    study.plan["gates"]["reader"]["max"] = {figure: 0.1}
    assert f"{figure} needs scores" in refused(study)


def test_no_rule_applies_to_a_reader(study):
    study.plan["references"]["first"]["rule"] = "low"
    assert "no rule applies" in refused(study)


def test_a_reader_who_skipped_an_image_passes_nothing(study):
    add_reader(study, "first", [1] * 140 + [0] * 259)
    run = study.run()
    assert run.verdict["verdict"] == "INCOMPLETE"
    assert "first.csv has no answer for 1 of the 400 images" in run.output


def test_a_reader_is_not_needed_where_the_rule_is_calibrated(study):
    study.add_counts("tuning")
    study.plan["datasets"]["tuning"]["role"] = "calibration"
    study.plan["rules"]["half"] = {"calibrate": {"on": "tuning", "method": "youden"}}
    study.plan["gates"]["reader"]["dataset"] = "eyes"
    assert checked(study).entry("reader", "sensitivity_drop")["estimate"] == approx(-0.2)


def test_a_comparison_is_split_by_a_column(study):
    add_reader(study, "first", [1, 0] * 100 + [0] * 200)
    study.plan["gates"]["reader"] |= {"by": "site", "max": {"sensitivity_drop": 0.05, "flip_rate": 0.2}}
    run = checked(study)
    found = {key[1:]: run.entry(*key)["estimate"] for key in run.statuses()}
    assert found == approx(
        {
            ("sensitivity_drop", "north"): 0.1,
            ("sensitivity_drop", "south"): -0.9,
            ("flip_rate", "north"): 15 / 200,
            ("flip_rate", "south"): 95 / 200,
        }
    )
    assert run.table("reader", "By site")["north"]["positive images"] == 100


def test_a_reference_decides_by_its_own_rule(study):
    study.plan["references"] = {"first": {"predictions": "eyes-scores.csv"}}
    assert checked(study).entry("reader", "sensitivity_drop")["estimate"] == 0
    study.plan["references"]["first"]["rule"] = "low"
    assert checked(study).entry("reader", "sensitivity_drop")["estimate"] == approx(0.1)


def test_scores_are_compared_within_each_slice(study):
    rows = [
        (f"eyes-eye-{n}", score)
        for n, score in enumerate([0.9, 0.6] + [0.9] * 178 + [0.3] * 20 + [0.8] * 10 + [0.1] * 190)
    ]
    study.plan["references"] = {"first": {"predictions": study.write_csv("old.csv", ["id", "lesion"], rows)}}
    study.plan["gates"]["reader"] |= {"by": "site", "max": {"max_score_diff": 0.1}}
    assert {key[2]: status for key, status in checked(study).statuses().items()} == {
        "north": "PASS",
        "south": "FAIL",
    }


def test_a_reader_may_name_classes(project):
    names, truth = np.array(["rust", "blight", "healthy"]), np.arange(300) % 3
    project.add_scores("eyes", names[truth], dict(zip(names.tolist(), np.eye(3)[truth].T, strict=True)))
    project.plan["model"]["output"] = "probabilities"
    project.plan["datasets"]["eyes"] |= {"positive": [], "negative": []}
    add_reader(project, "first", ["healthy"] * 30 + names[truth[30:]].tolist())
    project.plan["gates"]["reader"] = {
        "check": "comparison",
        "against": "first",
        "max": {"recall_drop": 0.05},
    }
    run = checked(project)
    assert [run.entry("reader", "recall_drop", name)["estimate"] for name in names] == approx([-0.1, -0.1, 0])
    assert len(experiment(run, "reader")["charts"]) == 3


def test_each_finding_has_its_own_reader_and_graders_whatever_the_order_of_columns(project):
    truth = np.random.default_rng(0).integers(2, size=(200, 2))
    ids, blind = [f"film-{n}" for n in range(200)], truth * [1, 0]

    def table(name, cells, order=(0, 1)):
        header = ["id", *np.array(["mass", "fluid"])[list(order)]]
        return project.write_csv(name, header, zip(ids, *cells[:, order].T, strict=True))

    project.plan["model"] = {"task": "multi-label", "output": "probabilities", "classes": ["mass", "fluid"]}
    project.plan["datasets"]["films"] = {
        "labels": table("truth.csv", truth),
        "predictions": table("scores.csv", 0.1 + 0.8 * truth),
        "graders": ["truth.csv", table("blind.csv", blind, (1, 0))],
    }
    project.plan["references"] = {"blind": {"decisions": "blind.csv"}}
    project.plan["gates"] = {
        "reader": {"check": "comparison", "against": "blind", "max": {"sensitivity_drop": 0.1}},
        "standard": {"check": "data", "min": {"grader_kappa": 0.5}},
    }
    run = checked(project)
    assert [run.entry("reader", "sensitivity_drop", name)["estimate"] for name in ("mass", "fluid")] == [
        0,
        -1,
    ]
    assert [run.entry("standard", "grader_kappa", name)["status"] for name in ("mass", "fluid")] == [
        "PASS",
        "FAIL",
    ]


def test_a_reader_flags_a_patient_by_either_eye_and_need_not_read_an_excluded_one(project):
    patients = {"patient": np.arange(200) // 2}
    project.add_counts(tp=100, fp=0, fn=0, tn=100, columns=patients, group="patient", unit="group")
    project.plan["datasets"]["eyes"]["exclude"] = {"eyes-eye-0": "blurred", "eyes-eye-199": "blurred"}
    add_reader(project, "first", ["", 1] + [0, 1] * 39 + [0] * 119)
    gate = {"check": "comparison", "against": "first", "rule": "half", "max": {"sensitivity_drop": 0}}
    project.plan["gates"]["reader"] = gate
    assert checked(project).entry("reader", "sensitivity_drop")["estimate"] == approx(-0.2)


def test_a_reader_and_graders_of_image_folders(project):
    project.add_classifier(each=12)
    rows = [(f"{colour}/photo-{n}.png", colour if n else "red") for colour in COLOURS for n in range(12)]
    table = project.write_csv("reader.csv", ["file", "colour"], rows)
    project.plan["datasets"]["leaves"]["graders"] = [table, table]
    project.plan["references"] = {"first": {"decisions": table}}
    project.plan["gates"] = {
        "reader": {"check": "comparison", "against": "first", "max": {"flip_rate": 0.001}},
        "standard": {"check": "data", "report_only": True},
    }
    run = checked(project)
    assert run.entry("reader", "flip_rate")["estimate"] == approx(2 / 36)
    assert run.table("standard", "Agreement")["red"]["grader_kappa"]["estimate"] == approx(1)
    assert "duplicates" in run.table("standard", "Findings")
