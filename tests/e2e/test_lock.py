"""A run says whether it matches its lock, and cannot pass if it differs."""

import shutil
from pathlib import Path

import pytest
from checking import checked
from kit import save_colour_classifier

from visado.cli import main


@pytest.fixture
def locked(project):
    project.add_classifier()
    project.add_classifier("spare", each=1, seed=1)
    del project.plan["datasets"]["spare"]
    project.plan["gates"]["quality"] = {"min": {"accuracy": 0.8}, "endpoint": "primary"}
    project.save()
    assert main(["lock"]) == 0
    return project


def test_a_run_that_matches_says_so(locked):
    locked.plan["visado"]["title"] = "Words are free to change"
    run = checked(locked)
    assert (run.code, run.verdict["lock"]["same_model"]) == (0, True)
    assert run.verdict["experiments"][0]["endpoint"] == "primary"
    for text in (
        run.output,
        *((locked.reports / name).read_text() for name in ("report.html", "summary.md")),
    ):
        assert "The plan and its cases match their lock" in text
    text = (locked.path / "thresholds.lock").read_text()
    assert "photo-" not in text and str(locked.path) not in text


def test_another_export_is_judged_under_the_same_lock(locked):
    save_colour_classifier(locked.path / "model.onnx", [[9, 0, 0], [0, 9, 0], [0, 0, 9]])
    run = locked.run()
    assert (run.code, "The model file has changed since." in run.output) == (0, True)


CHANGES = {
    "gates.quality.min was changed": lambda p: p.plan["gates"]["quality"].update(min={"accuracy": 0.7}),
    '{"accuracy": 0.85}': lambda p: p.plan["gates"]["quality"].update(min={"accuracy": 0.85}),
    "endpoint was changed": lambda p: p.plan["gates"]["quality"].update(endpoint="secondary"),
    "visado.seed was changed": lambda p: p.plan["visado"].update(seed=1),
    "gates.more.check was changed": lambda p: p.plan["gates"].update(more={"min": {"mcc": 0.5}}),
    "lacks 1 of its locked images, and has 0": lambda p: (p.path / "leaves/red/photo-3.png").unlink(),
    "lacks 1 of its locked images, and has 1": lambda p: shutil.copy("spare/red/photo-0.png", "leaves/red"),
    "datasets.leaves.exclude has changed": lambda p: p.plan["datasets"]["leaves"].update(
        exclude={"red/photo-1.png": "blurred"}
    ),
}


@pytest.mark.parametrize("named", CHANGES)
def test_a_run_that_differs_cannot_pass(locked, named):
    CHANGES[named](locked)
    run = checked(locked)
    assert (run.code, run.verdict["verdict"]) == (1, "INCOMPLETE")
    assert named in run.output and named in " ".join(run.verdict["lock"]["differences"])


def test_labels_are_locked_but_not_their_line_ends_nor_the_candidates_scores(project):
    project.add_counts()
    project.plan["gates"]["screening"] = {"rule": "half", "min": {"sensitivity": 0.9}}
    project.save()
    assert main(["lock"]) == 0
    labels, scores = project.path / "eyes.csv", project.path / "eyes-scores.csv"
    labels.write_bytes(labels.read_bytes().replace(b"\r\n", b"\n"))
    scores.write_text(scores.read_text().replace("0.9", "0.95"))
    assert project.run().code == 0
    labels.write_text(labels.read_text().replace("eyes-eye-200,1", "eyes-eye-200,0"))
    run = project.run()
    assert (run.code, "The content of datasets.eyes.labels has changed." in run.output) == (1, True)


def test_a_lock_is_replaced_only_on_request_and_the_report_tells(locked, capsys):
    assert main(["lock"]) == 0
    locked.run()
    released = shutil.copy(locked.reports / "evidence.zip", locked.path / "released.zip")
    locked.plan["gates"]["quality"]["min"]["accuracy"] = 0.85
    locked.save()
    assert main(["lock"]) == 4
    assert "gates.quality.min was changed" in capsys.readouterr().err
    assert main(["lock", "--again"]) == 0
    run = locked.run(f"--visado-previous={released}")
    assert (run.code, "for the last of 2 times" in run.output) == (0, True)
    assert "The plan's lock was replaced." in run.verdict["history"]["weakened"]


def test_a_file_that_is_no_lock_stops_the_run_and_is_kept(locked):
    (locked.path / "thresholds.lock").write_text("mine")
    assert (locked.run().code, main(["lock", "--again"])) == (4, 4)
    assert (locked.path / "thresholds.lock").read_text() == "mine"


def test_the_keys_of_an_outside_check_are_locked_too(project):
    for name in ("conftest.py", "balance.py"):
        shutil.copy(Path(__file__).parents[2] / "examples" / "own-check" / name, project.path)
    project.add_counts(positive=[1])
    project.plan["gates"] = {
        "screening": {"rule": "half", "min": {"sensitivity": 0.9}},
        "enough": {"check": "balance", "count": "groups", "min": {"support": 3}},
    }
    project.save()
    assert main(["lock"]) == 0
    del project.plan["gates"]["enough"]["count"]
    assert project.run().verdict["lock"]["differences"] == [
        'gates.enough.count was changed from "groups" to "images".'
    ]
