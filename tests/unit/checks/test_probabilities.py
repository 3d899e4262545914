import numpy as np
import pytest
from checking import checked, experiment, refused
from pytest import approx
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss


@pytest.fixture
def risks(project):
    random = np.random.default_rng(0)
    risk = random.random(400).round(4)
    truth = (random.random(400) < risk).astype(int)
    patients = {"patient": np.arange(400) // 2}
    project.add_scores("eyes", truth, {"0": 1 - risk, "1": risk}, patients, positive=[1], group="patient")
    project.plan["model"]["output"] = "probabilities"
    project.plan["gates"]["risk"] = {"max": {"brier": 0.25, "lr_negative": 0.6}, "min": {"lr_positive": 1.5}}
    return truth, risk


def test_a_probability_has_a_brier_score_and_a_calibration_curve(project, risks):
    run = checked(project)
    assert run.verdict["verdict"] == "PASS"
    assert run.entry("risk", "brier")["estimate"] == approx(brier_score_loss(*risks))
    (curve,) = next(x for x in experiment(run, "risk")["charts"] if x["title"] == "Calibration")["series"]
    assert np.array([curve["y"], curve["x"]]) == approx(np.array(calibration_curve(*risks, n_bins=10)))


def test_an_ungradable_image_has_the_truth_that_is_furthest_from_its_probability(project):
    risk = np.array([1, 0, 0.4, 0.9] * 10)
    project.add_scores("eyes", [1, 0, 9, 9] * 10, {"0": 1 - risk, "1": risk}, positive=[1], ungradable=[9])
    project.plan["model"]["output"] = "probabilities"
    project.plan["rules"]["low"] = {"tau": 0.2}
    project.plan["gates"]["risk"] = {"rule": "low", "max": {"brier": 0.25}}
    assert checked(project).entry("risk", "brier")["estimate"] == approx((0.6**2 + 0.9**2) / 4)


def test_a_groups_highest_score_is_no_probability(project, risks):
    project.plan["datasets"]["eyes"]["unit"] = "group"
    assert "brier needs the probability" in refused(project)


def test_a_detectors_highest_score_is_no_probability(project):
    project.add_counts()
    project.plan["gates"]["risk"] = {"rule": "half", "max": {"brier": 0.25}}
    assert "brier needs the probability" in refused(project)
