"""What a reviewer reads first, from real runs on synthetic stored predictions."""

import html
import re
import tomllib
import zipfile

import pytest
from checking import add_synthetic, checked, experiment, refused
from scipy.stats import binomtest

from visado.evidence.archive import Archive
from visado.report.document import render_page


def text_of(project, start="<main", end="</main>"):
    page = (project.reports / "report.html").read_text()
    part = page[page.index(start) :].split(end)[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", part)).split())


def section(project, name):
    return text_of(project, f'<section id="{name}"', "</section>")


@pytest.fixture
def screening(project):
    """Rule half misses 4 of 200 positives and flags 10 of 200 negatives. Rule strict flags no negative."""
    scores = {"lesion": [0.9] * 150 + [0.7] * 46 + [0.1] * 4 + [0.8] * 10 + [0.1] * 190}
    patients = {"PatientID": [f"p{n // 2}" for n in range(400)]}
    project.add_scores("eyes", [1] * 200 + [0] * 200, scores, patients, group="PatientID")
    project.plan["rules"] = {"strict": {"tau": 0.85}, "half": {"tau": 0.5}}
    project.plan["gates"] = {
        "tried": {"rule": "strict", "report_only": True},
        "release": {
            "rule": "half",
            "min": {"sensitivity": 0.9},
            "endpoint": "primary",
            "requirement": "REQ-1: Find them.",
        },
    }
    return project


def test_the_first_screen_and_the_signature_name_the_released_rule_alone(screening):
    assert checked(screening).verdict["verdict"] == "PASS"
    first = text_of(screening, end="</header>")
    for text in (first, section(screening, "signature")):
        assert "half. Flags an image when" in text and "Threshold: 0.500" in text and "strict" not in text
    for words in ("What is released", "400 images from 200 patients", "primary endpoint", "has no lock"):
        assert words in first
    assert "Sensitivity0.980" in first and "Specificity0.950" in first


def test_a_failure_releases_nothing_and_gives_its_requirement_and_distance(screening):
    screening.plan["gates"]["release"]["min"] = {"specificity": 0.99}
    run = checked(screening)
    first = text_of(screening, end="</header>")
    assert "What was judged" in first and "released" not in text_of(screening)
    assert "It is 0.040 below the floor of 0.99." in first
    assert "REQ-1: Find them." in first and "REQ-1: Find them." in run.output
    assert experiment(run, "release")["conclusion"] == "No. Outside the limit: Specificity."


def test_an_unproven_figure_gives_the_distance_of_its_bound(project):
    project.add_counts(tp=48, fn=2)
    project.plan["gates"]["g"] = {"rule": "half", "min": {"sensitivity": 0.9}}
    gap = 0.9 - binomtest(48, 50).proportion_ci().low
    shortfall = checked(project).entry("g", "sensitivity")["shortfall"]
    assert shortfall.startswith(f"Its interval reaches {gap:.3f} below the floor of 0.9; about")


def test_each_mode_has_its_costs_per_thousand(screening):
    modes = {mode["rule"]: mode for mode in checked(screening).verdict["modes"]}
    costs = {n: [m[key]["estimate"] for key in ("missed", "falsely_flagged")] for n, m in modes.items()}
    assert costs == {"strict": pytest.approx([250, 0]), "half": pytest.approx([20, 50])}
    assert modes["half"]["missed"]["low"] < 20 < modes["half"]["missed"]["high"]
    assert "half released 20 (" in section(screening, "modes")


def test_the_glossary_holds_the_terms_that_are_used(screening):
    glossary = checked(screening).verdict["glossary"]
    assert glossary["mcc"]["label"] == "Matthews correlation coefficient"
    assert "tau" in glossary and not {"flip_rate", "p95_ms", "macro_f1"} & glossary.keys()


def test_a_slice_is_named_by_its_column(screening):
    screening.plan["gates"]["release"] |= {"by": "grade", "min": {"sensitivity": 0.99}}
    assert "release: for grade 1, sensitivity 0.980 (95% CI" in checked(screening).output
    assert "Sensitivity for grade 1" in text_of(screening, end="</header>")


def test_counts_agree_with_the_labels_when_images_are_ungradable(project):
    labels, scores = [1] * 60 + [0] * 50 + [9] * 8, [0.9] * 57 + [0.1] * 53 + [0.9] * 3 + [0.1] * 5
    project.add_scores("eyes", labels, {"lesion": scores}, ungradable=[9])
    project.plan["rules"]["half"] = {"tau": 0.5}
    project.plan["gates"]["g"] = {"rule": "half", "min": {"sensitivity": 0.5}}
    run = checked(project)
    found = experiment(run, "g")
    assert found["answer"].startswith("It finds 57 of 60 positives and clears 50 of 50 negatives. With the 8")
    assert f"sensitivity is {57 / 65:.3f}" in found["answer"]
    rows = [list(row.values())[1:] for row in run.table("g", "Confusion matrix").values()]
    assert rows == [[57, 3], [0, 50], [3, 5]]
    roc, histogram = found["charts"][:2]
    assert (roc["series"][1]["x"], roc["series"][1]["y"]) == ([0], [0.95]) and "gradable" in roc["alt"]
    assert histogram["marks"] == {"threshold 0.500": 0.5}


@pytest.mark.parametrize(
    ("rule", "answer"),
    [("half", "Another threshold does not help."), ("strict", "Another threshold helps on these images.")],
)
def test_a_sweep_says_whether_it_helps(screening, rule, answer):
    screening.plan["gates"]["tried"] |= {"check": "sweep", "rule": rule, "vary": {"tau": [0.5, 0.85]}}
    assert experiment(checked(screening), "tried")["conclusion"].startswith(answer)


def test_the_archive_holds_the_operating_points_without_what_derives_from_ids(project):
    add_synthetic(project)
    project.plan["rules"]["fitted"] = {"calibrate": {"on": "eyes", "method": "youden"}}
    project.plan["gates"]["g"] = {"check": "cross_validation", "rule": "fitted", "min": {"mcc": 0.1}}
    checked(project)
    beside = tomllib.loads((project.reports / "operating_points.toml").read_text())["rules"]["fitted"]
    with zipfile.ZipFile(project.reports / "evidence.zip") as archive:
        archived = tomllib.loads(archive.read("operating_points.toml").decode())["rules"]["fitted"]
    assert archived == beside | {"fitted_on": "withheld"} != beside
    project.plan["rules"]["pasted"] = archived  # It would be taken for a rule that never saw these images.
    assert "rules.pasted.fitted_on" in refused(project)


def test_no_column_is_dropped_with_fourteen_classes(project):
    scores = {f"finding_{n}": [0.9] * 40 + [0.1] * 40 for n in range(14)}
    project.add_scores("eyes", [1] * 40 + [0] * 40, scores)
    project.plan["rules"]["half"] = {"tau": 0.5}
    project.plan["gates"]["g"] = {"rule": "half", "min": {"sensitivity": 0.5}}
    checked(project)
    assert re.findall(r"finding_\d+", section(project, "overview")) == list(scores)


def test_the_verdicts_of_earlier_releases_still_draw(request):
    paths = list((request.config.rootpath / "tests" / "e2e" / "stored").glob("*.zip"))
    assert paths
    for path in paths:
        with Archive(path) as archive:
            evidence = archive.evidence()
        page = html.unescape(render_page(evidence))
        assert all(part.answer in page for part in evidence.experiments)
        assert all(result.message in page for result in evidence.gates if result.status != "PASS")
