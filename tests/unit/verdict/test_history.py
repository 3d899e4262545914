"""What a run says has changed since the last release. The data is synthetic."""

import pytest
from checking import checked

from visado.checks.planning import parse_plan
from visado.checks.shipped import SHIPPED
from visado.evidence.migrations import plan_of_any_format
from visado.plan.terms import terms


def add_eyes(project, positives=60):
    labels = [2] * 20 + [1] * (positives - 20) + [0] * 60
    scores = {"lesion": [0.9] * positives + [0.1] * 60}
    project.add_scores("eyes", labels, scores, {"patient": range(len(labels))}, group="patient")


@pytest.fixture
def changes(project):
    add_eyes(project)
    project.add_counts("seen", role="training")
    project.plan["gates"]["g"] = {"dataset": "eyes", "rule": "half", "min": {"sensitivity": 0.5}}
    project.run()
    released = (project.reports / "evidence.zip").rename(project.path / "released.zip")
    return lambda: checked(project, f"--visado-previous={released}").verdict["history"]["weakened"]


def test_every_term_that_changed_is_named(project, changes):
    project.plan["datasets"]["eyes"] |= {"positive": [2], "negative": [0, 1], "unit": "group"}
    project.plan["datasets"]["seen"]["role"] = "calibration"
    project.plan["rules"]["half"]["tau"] = 0.4
    project.plan["visado"]["seed"] = 1
    project.plan["model"]["min_score"] = 0.2
    assert {line.split()[0] for line in changes()} == {
        *(f"datasets.eyes.{key}" for key in ("positive", "negative", "unit")),
        *("datasets.seen.role", "rules.half.tau", "visado.seed", "model.min_score"),
    }


def test_dropped_cases_groups_and_datasets_are_named(project, changes):
    add_eyes(project, positives=50)
    del project.plan["datasets"]["seen"], project.plan["datasets"]["eyes"]["group"]
    assert changes() == [
        'datasets.eyes.group was changed from "patient" to nothing.',
        "Dataset seen was removed.",
        "Dataset eyes lists 110 images, and listed 120.",
        "Dataset eyes has 30 images labelled 1, and had 40.",
    ]


def test_harmless_and_stricter_changes_are_not(project, changes):
    add_eyes(project, positives=70)
    project.plan["visado"] |= {"title": "Another", "confidence": 0.99, "diagnose": False}
    project.plan["gates"]["g"] |= {"min": {"sensitivity": 0.6, "mcc": 0.1}, "rationale": "Why."}
    project.plan["gates"]["more"] = {"rule": "half", "min": {"auc": 0.5}}
    assert changes() == []


def test_a_key_is_a_term_unless_it_is_listed_as_harmless():
    plan = parse_plan({"visado": {}, "gates": {"g": {"check": "latency", "rationale": "Why."}}}, SHIPPED)
    assert {("gates", "g", "scope"), ("visado", "seed")} <= terms(plan).keys()
    assert not {("gates", "g", "rationale"), ("visado", "title")} & terms(plan).keys()


def test_an_archived_floor_on_coverage_still_leaves_ungradable_cases_out():
    unsure = {"ungradable": ["U"]}
    datasets = {"old": dict(unsure), "ungated": dict(unsure), "new": unsure | {"leave_out_ungradable": False}}
    gates = {name: {"check": "metrics", "dataset": name, "min": {"coverage": 0.9}} for name in ("old", "new")}
    migrated = plan_of_any_format({"datasets": datasets, "gates": gates})["datasets"]
    assert [keys["leave_out_ungradable"] for keys in migrated.values()] == [True, False, False]


def test_an_image_swapped_for_another_of_its_label_is_named(project):
    project.add_classifier(each=5)
    project.plan["gates"]["quality"] = {"min": {"accuracy": 0.1}}
    project.run()
    released = (project.reports / "evidence.zip").rename(project.path / "released.zip")
    red = project.path / "leaves" / "red"
    (red / "photo-0.png").write_bytes((red / "photo-1.png").read_bytes())
    assert project.run(f"--visado-previous={released}").verdict["history"]["weakened"] == [
        "Dataset leaves no longer has 1 of the image files that it had."
    ]
