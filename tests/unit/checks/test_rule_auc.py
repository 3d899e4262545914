"""rule_auc, and the columns of sweeps and folds, against scikit-learn on synthetic scores."""

import itertools

import numpy as np
import pytest
from checking import add_synthetic, checked, cohort_of, scores_of, synthetic_scores
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from visado.datasets.folds import Folds, assign_folds
from visado.plan.rule_spec import Rule
from visado.stats.estimate import Sampling
from visado.stats.flag_metrics import RULE_AUC
from visado.tasks.flagging import Screen
from visado.tasks.question import Material

TAU = {"spot": 0.7, "bleed": 0.35}


def area(truth, top, tau):
    return metrics.roc_auc_score(truth, (top / tau).max(axis=1))


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**16), st.lists(st.floats(0.05, 1), min_size=3, max_size=3))
def test_it_is_the_auc_of_the_highest_score_over_its_tau(seed, tau):
    truth, top = synthetic_scores(60, classes=3, seed=seed, decimals=9)
    given = screen_of(truth, top).answers(Rule(tau=0.5), np.array(tau))
    assert RULE_AUC.estimate(given.sample(np.ones(60, bool))).value == pytest.approx(area(truth, top, tau))


def screen_of(truth, top):
    cohort = cohort_of(truth)
    return Screen(Material("d", None, None, None, cohort, Sampling(), None), scores_of(top))


def test_out_of_fold_each_image_is_ranked_by_the_tau_of_its_fold():
    truth, top = synthetic_scores(decimals=9)
    screen, rule = screen_of(truth, top), Rule(calibrate={"on": "d", "method": "fpr", "max_fpr": 0.05})
    folds = Folds(fold := assign_folds(screen.material.cohort, 3, 0))
    fitted = screen.calibrate(rule, folds.training)
    found = RULE_AUC.estimate(screen.out_of_fold(rule, fitted, folds).sample(np.ones(len(truth), bool)))
    assert found.value == pytest.approx(area(truth, top, fitted.tau[fold]))
    assert found.value != pytest.approx(area(truth, top, fitted.tau[0]))


def test_it_cannot_pass_on_the_images_that_tau_was_fitted_on(project):
    truth, top = add_synthetic(project)
    project.plan["rules"] = {
        "fixed": {"tau": TAU},
        "fitted": {"calibrate": {"on": "eyes", "method": "fpr", "max_fpr": 0.05}},
    }
    project.plan["gates"] = {name: {"rule": name, "min": {"rule_auc": 0.5}} for name in ("fixed", "fitted")}
    run = checked(project)
    fixed, fitted = (run.entry(name, "rule_auc") for name in ("fixed", "fitted"))
    assert fixed["estimate"] == pytest.approx(area(truth, top, list(TAU.values())))
    assert (fixed["basis"], fixed["status"]) == ("held-out", "PASS")
    assert (fitted["basis"], fitted["status"]) == ("apparent", "INCONCLUSIVE")
    assert run.table("fixed", "Metrics")["rule_auc"]["held-out"]["estimate"] == fixed["estimate"]


def test_ungradable_images_take_the_truths_that_are_worst_for_it(project):
    truth, top = synthetic_scores(40, decimals=6)
    top[:3] = [[0.8, 0], [0, 0.45], [0.6, 0.1]]
    project.add_scores("eyes", [9] * 3 + [*truth[3:] * 1], dict(zip(TAU, top.T, strict=True)), ungradable=[9])
    project.plan["rules"]["fixed"] = {"tau": TAU}
    project.plan["gates"]["ranks"] = {"rule": "fixed", "min": {"rule_auc": 0.5}}
    truths = itertools.product([False, True], repeat=3)
    worst = min(area([*own, *truth[3:]], top, list(TAU.values())) for own in truths)
    assert checked(project).entry("ranks", "rule_auc")["estimate"] == pytest.approx(worst)


def test_a_sweep_and_the_folds_show_the_studys_columns(project):
    truth, top = add_synthetic(project)
    project.plan["rules"]["fitted"] = {"calibrate": {"on": "eyes", "method": "fpr", "max_fpr": 0.05}}
    project.plan["gates"] = {
        "tried": {"check": "sweep", "rule": "fitted", "vary": {"tau": [0.5, TAU]}, "report_only": True},
        "folds": {"check": "cross_validation", "rule": "fitted", "min": {"youden_j": 0}},
    }
    run = checked(project)
    for row, tau in zip(run.table("tried", "Every point").values(), [0.5, list(TAU.values())], strict=True):
        flagged = (top >= tau).any(axis=1)
        expected = {
            "ppv": metrics.precision_score(truth, flagged),
            "npv": metrics.precision_score(~truth, ~flagged),
            "youden_j": metrics.balanced_accuracy_score(truth, flagged, adjusted=True),
            "auc": area(truth, top, 1),
            "rule_auc": area(truth, top, tau),
        }
        assert {name: row[name] for name in expected} == pytest.approx(expected)
    *folds, mean, spread = (row["youden_j"] for row in run.table("folds", "Each fold").values())
    assert (mean, spread) == pytest.approx((np.mean(folds), np.std(folds, ddof=1)))
    spot = run.table("folds", "tau in each fold")["spot"]
    taus = [spot[f"fold {n}"] for n in range(1, 6)]
    assert (spot["mean"], spot["SD"]) == pytest.approx((np.mean(taus), np.std(taus, ddof=1)))
