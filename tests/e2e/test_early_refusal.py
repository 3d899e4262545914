"""Under -x, a pass stops once a gate fails even if every remaining image is right."""

import shutil

import graphs
import numpy as np
import pytest
from kit import save_colour_classifier

from visado.cli import main
from visado.evidence.store import CUT_SHORT
from visado.inference import engine, jobs

IMAGES = 300


@pytest.fixture(params=["classifier", "detector"])
def release(request, project, monkeypatch):
    """A passing model, and in blind.onnx one that never sees red."""
    project.add_classifier(each=IMAGES // 3)
    project.plan["visado"]["diagnose"] = False
    if request.param == "classifier":
        save_colour_classifier(project.path / "blind.onnx", np.diag([-1, 12, 12]))
        project.plan["gates"]["right"] = {"min": {"macro_f1": 0.9, "accuracy": 0.95}}
    else:
        graphs.red_detector(project.path / "model.onnx", (1, 1, 6, 6))
        graphs.red_detector(project.path / "blind.onnx", (1, 1, 6, 6), strength=0)
        project.plan["model"] |= {"output": "yolo-end2end", "classes": ["spot"]}
        project.plan["datasets"]["leaves"] |= {"positive": ["red"], "negative": ["green", "blue"]}
        project.plan["rules"]["half"] = {"tau": 0.5}
        project.plan["gates"]["right"] = {"rule": "half", "min": {"specificity": 0.9, "sensitivity": 0.95}}
    project.inferred, compute = [], jobs.Predict.compute
    monkeypatch.setattr(jobs.Predict, "compute", lambda *a: (project.inferred.append(1), compute(*a))[1])
    monkeypatch.setattr(engine, "usable_cores", lambda: 2)  # With many, the look-ahead would cover them all.
    return project


def test_a_hopeless_model_is_refused_early(release):
    early = release.run("-x", "--visado-model", "blind.onnx")
    assert (early.code, early.verdict["verdict"]) == (1, "FAIL"), early.output
    assert len(release.inferred) < IMAGES / 2
    assert "PASS" not in early.statuses().values()
    assert CUT_SHORT in early.verdict["problems"]
    assert "cut short" in early.output
    assert "cut short" in (release.reports / "report.html").read_text()
    assert main(["verify"]) == 0

    whole = release.run("--visado-model", "blind.onnx")
    assert len(release.inferred) == IMAGES
    for entry, status in early.statuses().items():
        if status == "FAIL":
            assert whole.statuses()[entry] == "FAIL"
            assert whole.entry(*entry)["estimate"] <= early.entry(*entry)["estimate"]


def test_a_passing_model_gets_the_same_figures(release):
    early = release.run("-x")
    assert (early.code, len(release.inferred)) == (0, IMAGES), early.output
    shutil.rmtree(release.path / ".visado")
    assert release.run().verdict["gates"] == early.verdict["gates"]


def test_a_floor_that_is_only_in_doubt_stops_nothing(release):
    floors = release.plan["gates"]["right"]["min"]
    floors |= dict.fromkeys(floors, 0.9999)
    run = release.run("-x")
    assert len(release.inferred) == IMAGES
    assert "cut short" not in run.output
    assert "FAIL" not in run.statuses().values()


def test_a_cheap_check_that_fails_spares_the_pass(release):
    release.plan["gates"]["small"] = {"check": "model", "max": {"size_mb": 1e-6}}
    run = release.run("-x")
    assert (run.verdict["verdict"], len(release.inferred)) == ("FAIL", 0)


def test_no_gate_passes_on_a_pass_that_was_cut_short(release):
    release.plan["gates"] = {"own": {"check": "custom", "min": {"rows": 1}}} | release.plan["gates"]
    release.pytester.makepyfile(
        test_user="""
        def test_mine(gate, visado_predictions):
            gate.record("own", "rows", len(visado_predictions("leaves")))
        """
    )
    run = release.run("-x", "--visado-model", "blind.onnx", "test_user.py", "thresholds.toml")
    assert (run.verdict["verdict"], run.entry("own", "rows")["status"]) == ("FAIL", "INCOMPLETE")
    assert main(["verify"]) == 0
