import numpy as np
import pytest
from checking import checked, counts, refused
from pytest import approx

CLASSES = ["unsure", "healthy", "sick"]
TRUTH = ["sick"] * 100 + ["healthy"] * 100


def scores(answers):
    chosen = np.eye(3)[[CLASSES.index(answer) for answer in answers]]
    return dict(zip(CLASSES, (0.1 + 0.7 * chosen).T, strict=True))


@pytest.fixture
def camera(project):
    """It abstains on 20 sick eyes and 10 healthy ones, and is right on the rest."""
    answers = ["unsure"] * 20 + TRUTH[20:190] + ["unsure"] * 10
    sites = {"site": ["north"] * 100 + ["south"] * 100}
    project.add_scores("eyes", TRUTH, scores(answers), sites, positive=["sick"], negative=["healthy"])
    project.plan["model"] |= {"output": "probabilities", "abstain": "unsure"}
    return project


@pytest.mark.parametrize("tau", [None, 0.05, 0.5])
def test_an_abstention_is_wrong_at_any_threshold(camera, tau):
    rule = {} if tau is None else {"rule": "fixed"}
    camera.plan["rules"] = {} if tau is None else {"fixed": {"tau": tau}}
    camera.plan["gates"]["screening"] = rule | {"min": {"sensitivity": 0.9, "auc": 0.95}}
    run = checked(camera)
    assert counts(run.entry("screening", "sensitivity")) == (
        (80, 100, 20, 0) if tau == 0.05 else (80, 10, 20, 90)
    )
    assert run.entry("screening", "auc")["estimate"] == approx(0.8 * 0.9)
    assert run.table("screening", "Abstentions")["sensitivity"]["answered only"]["estimate"] == 1


def test_the_rate_is_gated_in_each_slice(camera):
    camera.plan["gates"]["answers"] = {"by": "site", "max": {"abstention_rate": 0.19}}
    run = checked(camera)
    found = [run.entry("answers", "abstention_rate", site) for site in ("north", "south")]
    assert [(x["estimate"], x["status"]) for x in found] == [(0.2, "INCONCLUSIVE"), (0.1, "PASS")]


def test_among_classes_it_is_an_error_and_has_no_entry(camera):
    camera.plan["gates"]["classes"] = {"min": {"recall": 0.5, "balanced_accuracy": 0.5}}
    run = checked(camera)
    found = {key[2]: run.entry(*key)["estimate"] for key in run.statuses()}
    assert found == approx({"sick": 0.8, "healthy": 0.9, None: 0.85})


@pytest.mark.parametrize("figure", ["sensitivity_drop", "balanced_accuracy_drop"])
def test_a_reference_that_abstains_does_not_flatter_the_model(camera, figure):
    old = scores(["unsure"] * 10 + ["sick"] * 10 + ["unsure"] * 50 + TRUTH[70:190] + ["healthy"] * 10)
    rows = zip((f"eyes-eye-{n}" for n in range(200)), *old.values(), strict=True)
    camera.plan["references"] = {"old": {"predictions": camera.write_csv("old.csv", ["id", *CLASSES], rows)}}
    camera.plan["gates"]["update"] = {
        "check": "comparison",
        "against": "old",
        "max": {figure: 0, "flip_rate": 0.5},
    }
    run = checked(camera)
    assert run.entry("update", figure)["estimate"] == approx(0.1)
    assert run.entry("update", "flip_rate")["estimate"] == approx(70 / 200)
    assert "cleared" not in str(run.verdict["experiments"][0]["worst"]["rows"][0])


def test_the_class_cannot_be_called_healthy_or_be_missing(camera):
    camera.plan["gates"]["answers"] = {"max": {"abstention_rate": 0.2}}
    camera.plan["datasets"]["eyes"]["negative"].append("unsure")
    assert "neither positive nor negative" in refused(camera)
    del camera.plan["model"]["abstain"]
    assert "abstention_rate needs `abstain`" in refused(camera)
