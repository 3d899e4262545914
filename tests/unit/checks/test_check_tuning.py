"""The sweep, calibration and cross_validation checks, against plain loops on synthetic scores."""

import itertools

import numpy as np
import pytest
from checking import add_synthetic, checked, count, counts, lowest_within, synthetic_scores
from sklearn.metrics import matthews_corrcoef, roc_auc_score
from sklearn.model_selection import StratifiedKFold

FPR = {"calibrate": {"on": "eyes", "method": "fpr", "max_fpr": 0.1}}


def splits(truth):
    return list(StratifiedKFold(5, shuffle=True, random_state=42).split(truth, truth))


def fitted(truth, top):
    return np.array([lowest_within(truth, own, 0.1) for own in top.T])


def nested(truth, deciders):
    """A decider gives every image's decision from the images that it may be fitted on."""
    predicted = np.zeros(len(truth), bool)
    for train, test in splits(truth):
        decisions = [decide(train) for decide in deciders]
        predicted[test] = max(decisions, key=lambda own: matthews_corrcoef(truth[train], own[train]))[test]
    return count(truth, predicted)


def test_cross_validation_and_calibration_equal_plain_loops(project):
    truth, top = add_synthetic(project)
    project.plan["rules"] = {"fitted": FPR, "half": {"tau": 0.5}}
    project.plan["gates"] = {
        "folds": {
            "check": "cross_validation",
            "rule": "fitted",
            "min": {"mcc": 0.3},
            "max": {"tau_cv": 0.1, "mcc_sd": 0.3},
        },
        "classes": {
            "check": "calibration",
            "rule": "fitted",
            "against": "half",
            "min": {"class_auc": 0.6},
            "max": {"tau_shift": 0.2},
        },
    }
    run = checked(project)
    predicted, taus, mccs = np.zeros(len(truth), bool), [], []
    for train, test in splits(truth):
        taus.append(fitted(truth[train], top[train]))
        predicted[test] = (top[test] >= taus[-1]).any(axis=1)
        mccs.append(matthews_corrcoef(truth[test], predicted[test]))
    assert run.verdict["verdict"] == "PASS"
    assert counts(run.entry("folds", "mcc")) == count(truth, predicted)
    assert run.entry("folds", "mcc")["basis"] == "cross-validated"
    assert run.entry("folds", "mcc_sd")["estimate"] == pytest.approx(np.std(mccs, ddof=1))
    fired = top >= (tau := fitted(truth, top))
    for at, name in enumerate(["spot", "bleed"]):
        own, row = np.array(taus)[:, at], run.table("classes", "Per class")[name]
        assert run.entry("folds", "tau_cv", name)["estimate"] == pytest.approx(own.std(ddof=1) / own.mean())
        assert run.entry("classes", "class_auc", name)["estimate"] == pytest.approx(
            roc_auc_score(truth, top[:, at])
        )
        assert run.entry("classes", "tau_shift", name)["estimate"] == pytest.approx(abs(tau[at] - 0.5))
        assert row["tau"]["low"] < row["tau"]["estimate"] == tau[at] < row["tau"]["high"]
        assert row["false positives at 0.25"] == (top[~truth, at] >= 0.25).sum()
        assert row["positives lost without it"] == (truth & fired[:, at] & ~fired[:, 1 - at]).sum()
    joint = run.table("classes", "The whole rule")["fitted"]["joint false positive rate"]["estimate"]
    assert joint == fired[~truth].any(axis=1).mean() > 0.1


def test_sweeps_equal_plain_loops_and_cannot_release_alone(project):
    truth, top = add_synthetic(project)
    side = np.random.default_rng(1).integers(1, 12, top.shape) + 3 * truth[:, None]
    rows = [
        [f"eyes-eye-{n}", at if top[n, at] else -1, top[n, at], 0, 0, side[n, at], side[n, at]]
        for n, at in np.ndindex(top.shape)
        if top[n, at] or (at == 0 and not top[n].any())
    ]
    project.write_csv("eyes-scores.csv", ["id", "class", "score", "x1", "y1", "x2", "y2"], rows)
    levels, areas = [0.4, 0.45, 0.5, 0.55], [16, 0, 9, 4]
    project.plan["rules"] = {"fitted": FPR, "low": {"tau": 0.25}}
    limits = {"check": "sweep", "min": {"best_mcc": 0.1, "mcc_gain": 0}}
    project.plan["gates"] = {
        "uniform": limits | {"rule": "low", "vary": {"tau": levels, "min_detections": [1, 2]}},
        "area": limits | {"rule": "fitted", "against": "low", "vary": {"min_area": [*areas, 999]}},
        "classes": {"check": "calibration", "rule": "fitted", "min": {"class_auc": 0.6}},
        "untuned": {"rule": "low", "report_only": True},
    }
    run = checked(project)
    assert set(run.statuses().values()) == {"PASS"} and run.verdict["verdict"] == "INCONCLUSIVE"
    assert "Sweeps and calibrations alone" in run.output

    def uniform(tau, least):
        return lambda _: (top >= tau).sum(axis=1) >= least

    def recalibrated(area):
        kept = top * (side**2 >= area)
        return lambda train: (kept >= fitted(truth[train], kept[train])).any(axis=1)

    untuned = matthews_corrcoef(truth, (top >= 0.25).any(axis=1))
    for gate, deciders in {
        "uniform": list(itertools.starmap(uniform, itertools.product(levels, [1, 2]))),
        "area": list(map(recalibrated, areas)),
    }.items():
        best = max(matthews_corrcoef(truth, decide(slice(None))) for decide in deciders)
        assert run.entry(gate, "best_mcc")["estimate"] == pytest.approx(best)
        assert run.entry(gate, "mcc_gain")["estimate"] == pytest.approx(best - untuned)
        row = run.table(gate, "Best point")["best point (nested cross-validated)"]
        assert counts({"counts": row}) == nested(truth, deciders)
    assert run.table("area", "Detections removed")["16"]["spot"] == ((top > 0) & (side < 4))[:, 0].sum()
    by_count = run.table("uniform", "AUC by")["count at the tau of rule low"]["auc"]["estimate"]
    assert by_count == pytest.approx(roc_auc_score(truth, (top >= 0.25).sum(axis=1)))
    assert any("at min_area 999, in calibration on eyes, the data" in x for x in run.verdict["limitations"])


def test_a_tau_at_floor_is_left_out_and_all_at_floor_proves_nothing(project):
    truth, top = synthetic_scores()
    project.add_scores("eyes", truth.astype(int), {"spot": top[:, 0], "rare": top[:, 1] * truth})
    project.plan["rules"] = {"fitted": FPR, "lax": {"calibrate": FPR["calibrate"] | {"max_fpr": 1}}}
    stable = {"check": "cross_validation", "max": {"tau_cv": 0.2}}
    project.plan["gates"] = {"folds": stable | {"rule": "fitted"}}
    run = checked(project)
    assert run.statuses() == {("folds", "tau_cv", "spot"): "PASS"} and run.verdict["verdict"] == "PASS"
    assert [(entry["slice"], entry["at_floor"]) for entry in run.verdict["left_out"]] == [("rare", True)]
    assert run.table("folds", "tau in each fold")["rare"]["tau_cv"] == "at floor"

    project.plan["gates"]["folds"]["rule"] = "lax"
    run = checked(project)
    assert run.verdict["verdict"] == "INCONCLUSIVE" and "no evidence of stability" in run.output


def test_an_undetected_class_and_too_few_positives_are_named(project):
    truth, top = synthetic_scores()
    project.add_scores("eyes", truth.astype(int), {"spot": top[:, 0], "never": top[:, 1] * 0})
    project.add_scores("few", [1] * 3 + [0] * 30, {"spot": [0.9] * 3 + [0.2] * 30, "never": [0] * 33})
    project.plan["rules"] = {"fitted": FPR}
    stable = {"check": "cross_validation", "rule": "fitted", "max": {"tau_cv": 0.2}}
    project.plan["gates"] = {name: stable | {"dataset": name} for name in ("eyes", "few")}
    project.plan["gates"]["sweep"] = {
        "check": "sweep",
        "dataset": "few",
        "rule": "fitted",
        "vary": {"tau": [0.5]},
        "report_only": True,
    }
    run = checked(project)
    assert list(run.statuses().values()) == ["PASS", *["INCONCLUSIVE"] * 3]
    assert "supports no threshold for never" in run.entry("eyes", "tau_cv", "never")["detail"]
    assert "5 folds need at least 5" in run.entry("few", "tau_cv", "spot")["detail"]
    assert run.table("sweep", "Best point")["best point (nested cross-validated)"]["mcc"] is None
