"""Fitting tau, against scikit-learn, plain loops and simulation. All data is synthetic."""

import numpy as np
import pytest
from checking import cohort_of, lowest_within, scores_of, screened, synthetic_scores
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.metrics import roc_curve

from visado.errors import UndefinedError
from visado.plan.model_spec import ModelSpec
from visado.plan.rule_spec import Rule
from visado.screening.fitting import Calibrator, errors_allowed
from visado.screening.rules import shipped
from visado.tasks.detection.detections import Detections


def calibrator(truth, top, groups=None, min_classes=1, **target):
    rule = Rule(calibrate={"on": "eyes", **target}, min_classes=min_classes)
    return Calibrator(rule, scores_of(top), cohort_of(truth, groups), 42)


def fit(truth, top, **keys):
    fitted = calibrator(truth, top, **keys).fit(np.ones((1, len(truth)), bool))
    return fitted.tau[0], fitted.at_floor[0]


@given(st.integers(0, 1000), st.sampled_from([1, 2, 6]), st.sampled_from([0.1, 0.3, 1]))
def test_fpr_and_youden_agree_with_scikit_learn_in_any_fold(seed, decimals, max_fpr):
    truth, top = synthetic_scores(150, 3, seed, decimals)
    use = np.arange(150) % 3 != np.arange(3)[:, None]
    by_fpr = calibrator(truth, top, method="fpr", max_fpr=max_fpr).fit(use)
    by_youden = calibrator(truth, top, method="youden").fit(use)
    for fold, at in np.ndindex(3, 3):
        fpr, tpr, levels = roc_curve(truth[use[fold]], top[use[fold], at], drop_intermediate=False)
        observed = np.isfinite(levels) & (levels > 0)
        lowest = levels[observed & (fpr <= max_fpr + 1e-12)].min()
        assert by_fpr.tau[fold, at] == lowest
        assert by_fpr.at_floor[fold, at] == (lowest == levels[observed].min())
        assert by_youden.tau[fold, at] == levels[np.argmax((tpr - fpr).round(12))]


@pytest.mark.parametrize("target", [{"method": "youden"}, {"method": "fpr", "max_fpr": 0.1}])
def test_a_class_never_detected_has_no_tau_and_is_not_at_floor(target):
    truth, top = synthetic_scores()
    tau, at_floor = fit(truth, top * [1, 0], **target)
    assert np.isnan(tau).tolist() == [False, True] and not at_floor.any()


@pytest.mark.parametrize(
    ("truth", "level", "target", "reason"),
    [
        ([1] * 9, np.arange(1, 10) / 10, {"method": "youden"}, "9 positives and 0 negatives"),
        ([0, 1] * 9, [0.5] * 18, {"method": "youden"}, "no observed score"),
        ([0, 1] * 9, [0.5] * 18, {"method": "joint_fpr", "max_fpr": 0.1}, "no observed score"),
        ([0, 1] * 9, [0.1, 0] * 9, {"method": "sensitivity", "min_sensitivity": 0.9}, "no observed score"),
        ([0, 1] * 9, [0.1, 0.9] * 9, {"method": "fpr", "max_fpr": 0.1, "confidence": 0.95}, "too few"),
    ],
)
def test_data_that_supports_no_threshold_says_why(truth, level, target, reason):
    with pytest.raises(UndefinedError, match=reason):
        fit(np.array(truth, bool), np.array(level)[:, None], **target)


def test_a_guarantee_allows_26_false_positives_of_1805_and_not_36():
    assert (errors_allowed(1805, 0.02, 0.95), errors_allowed(1805, 0.02, None)) == (26, 36)
    truth, top = np.arange(1905) >= 1805, np.linspace(0.1, 0.9, 1905)[:, None]
    tau, _ = fit(truth, top, method="fpr", max_fpr=0.02, confidence=0.95)
    assert (top[~truth] >= tau).sum() == 26


@pytest.mark.parametrize("min_classes", [1, 2])
@pytest.mark.parametrize("seed", range(4))
def test_whole_rule_methods_stop_at_the_last_step_that_meets_their_target(seed, min_classes):
    truth, top = synthetic_scores(60, 3, seed)
    negatives = (~truth).sum()
    steps = [[lowest_within(truth, own, k / negatives) for own in top.T] for k in range(negatives + 1)]
    flagged = [(top >= shipped(np.array(tau))).sum(axis=1) >= min_classes for tau in steps]
    lowest = max(k for k, own in enumerate(flagged) if own[~truth].mean() <= 0.2)
    highest = min(k for k, own in enumerate(flagged) if own[truth].mean() >= 0.7)
    for k, target in (
        (lowest, {"method": "joint_fpr", "max_fpr": 0.2}),
        (highest, {"method": "sensitivity", "min_sensitivity": 0.7}),
    ):
        np.testing.assert_array_equal(fit(truth, top, min_classes=min_classes, **target)[0], steps[k])


@pytest.mark.parametrize("eyes", [1, 2], ids=["independent", "correlated eyes"])
@pytest.mark.parametrize(
    ("classes", "target"),
    [
        (1, {"method": "fpr", "max_fpr": 0.1}),
        (3, {"method": "joint_fpr", "max_fpr": 0.1}),
        (3, {"method": "sensitivity", "min_sensitivity": 0.9}),
    ],
)
def test_a_guarantee_holds_for_the_population(classes, target, eyes):
    """Scores are the logistic of a standard normal, which lies 1 higher in positives."""
    random, trials = np.random.default_rng(0), 120
    groups = np.repeat(np.arange(300), eyes)
    truth = groups % 2 == 1
    broken = {0.9: 0, None: 0}
    for _ in range(trials):
        shared, own = random.normal(size=(300, classes))[groups], random.normal(size=(len(groups), classes))
        top = special.expit(np.sqrt(0.9) * shared + np.sqrt(0.1) * own + truth[:, None])
        for confidence in broken:
            cut = special.logit(shipped(fit(truth, top, groups=groups, confidence=confidence, **target)[0]))
            broken[confidence] += (
                special.ndtr(cut - 1).prod() > 0.1
                if target["method"] == "sensitivity"
                else special.ndtr(cut).prod() < 0.9
            )
    assert broken[0.9] <= stats.binom.ppf(0.99, trials, 0.1) < broken[None]


def test_the_bootstrap_of_tau_equals_a_plain_loop_over_patients():
    truth, top = synthetic_scores(80)
    members, random, draws = np.arange(80).reshape(40, 2), np.random.RandomState(42), []
    for _ in range(1000):
        drawn = members[random.randint(40, size=40)].ravel()
        draws.append(lowest_within(truth[drawn], top[drawn, 0], 0.2))
    bounds = calibrator(truth, top, groups=np.arange(80) // 2, method="fpr", max_fpr=0.2).bootstrap(0.95)
    assert bounds[:, 0].tolist() == np.quantile(draws, [0.025, 0.975], method="nearest").tolist()


@pytest.mark.parametrize("depth", [1, 2, 5])
def test_the_leading_detections_decide_as_all_of_them_do(depth):
    random = np.random.default_rng(depth)
    case, label = np.sort(random.integers(0, 100, 1500)), random.integers(0, 2, 1500)
    scores = screened(Detections(100, case, label, random.random(1500)), ModelSpec(classes=["a", "b"]), (), 0)
    images, rule = random.random(100) < 0.5, Rule(tau=0.5, min_detections=depth)
    leading = scores.leading(depth, images)
    assert len(leading.found.case) <= 2 * depth * images.sum()
    for tau in random.random((50, 2)):
        assert (leading.decide(tau, rule) == scores.decide(tau, rule))[images].all()
