import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, class_likelihood_ratios

from visado.stats.binary import count, redrawn
from visado.stats.estimate import Sampling
from visado.stats.flag_metrics import BRIER, Flags
from visado.stats.likelihood import likelihood_ratios


def ratios(tp, fp, fn, tn):
    truth, flagged = (np.repeat(np.array(x, bool), [tp, fp, fn, tn]) for x in ([1, 0, 1, 0], [1, 1, 0, 0]))
    return truth, flagged, likelihood_ratios(count(truth, flagged), redrawn(truth, flagged, Sampling()), 0.95)


def test_the_ratios_are_scikit_learns_with_bounds_just_outside_the_log_method():
    truth, flagged, found = ratios(396, 79, 193, 389)
    assert [x.value for x in found.values()] == pytest.approx(class_likelihood_ratios(truth, flagged))
    value, low, high = found["lr_positive"]
    factor = np.exp(1.96 * np.sqrt(1 / 396 - 1 / 589 + 1 / 79 - 1 / 468))  # Simel, Samsa and Matchar, 1991.
    assert (low, high) == pytest.approx((value / factor, value * factor), rel=0.03)


def test_no_false_alarm_leaves_a_finite_lower_bound():
    value, low, high = ratios(90, 0, 10, 100)[2]["lr_positive"]
    assert (value, high) == (180, np.inf)
    assert low == pytest.approx(0.9 / 0.0362, rel=0.1)  # Clopper-Pearson's bound on 0 of 100.


def test_a_ratio_of_no_cases_is_undefined():
    assert np.isnan(ratios(0, 0, 10, 10)[2]["lr_positive"].value)
    assert np.isnan([x.value for x in ratios(5, 0, 5, 0)[2].values()]).all()


def test_the_brier_score_and_its_drop_are_scikit_learns():
    random = np.random.default_rng(0)
    good = random.random(300)
    truth = random.random(300) < good
    before, after = (Flags(truth, x > 0.5, x, sampling=Sampling()) for x in (good, good**3))
    scores = [brier_score_loss(truth, own.score) for own in (before, after)]
    assert BRIER.estimate(before).value == pytest.approx(scores[0])
    assert BRIER.drop(before, after).value == pytest.approx(scores[1] - scores[0])
