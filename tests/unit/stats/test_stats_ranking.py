import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from visado.stats import ranking
from visado.stats.estimate import Sampling
from visado.stats.proportions import clopper_pearson

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def binormal(cases, separation, seed=0):
    random = np.random.RandomState(seed)
    truth = random.random_sample(cases) < 0.5
    return truth, (random.standard_normal(cases) + separation * truth).round(1)


def wins(truth, scores):
    return (np.sign(scores[truth, None] - scores[~truth]) + 1) / 2


def delong_error(table):
    return math.sqrt(sum(means.var(ddof=1) / len(means) for means in (table.mean(0), table.mean(1))))


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 6), st.integers(0, 9)), min_size=2, max_size=40))
def test_area_and_curve_match_scikit_learn(rows):
    truth, scores, clusters = map(np.array, zip(*rows, strict=True))
    assume(len(set(truth)) == 2 and len(set(scores)) > 1)
    found = ranking.auc(truth, scores, Sampling(clusters=clusters))
    assert (
        found.value == ranking.auc_value(truth, scores) == pytest.approx(metrics.roc_auc_score(truth, scores))
    )
    assert 0 <= found.low <= found.value <= found.high <= 1 and found.low < found.high
    curve = metrics.roc_curve(truth, scores, drop_intermediate=False)[:2]
    np.testing.assert_allclose(ranking.roc_points(truth, scores), curve)


def test_a_large_sample_gets_delongs_interval():
    truth, scores = binormal(3662, 2.3)
    table = wins(truth, scores)
    expected = stats.norm.interval(0.95, table.mean(), delong_error(table))
    found = ranking.auc(truth, scores, Sampling())
    assert found[1:] == pytest.approx(expected, abs=0.001)
    assert found == ranking.auc(truth, scores, Sampling(clusters=-np.arange(3662)))


def test_perfect_separation_is_bounded_by_the_scarcer_class():
    truth = np.arange(230) >= 200
    assert ranking.auc(truth, np.arange(230), Sampling()) == pytest.approx(clopper_pearson(30, 30, 0.95))
    assert ranking.auc(truth, -np.arange(230), Sampling()) == pytest.approx(clopper_pearson(0, 30, 0.95))


def test_identical_eyes_count_as_one():
    truth, scores = binormal(200, 1.5)
    other = scores + np.random.RandomState(1).standard_normal(200)
    eyes = np.repeat(np.arange(200), 2)
    paired = Sampling(clusters=eyes)
    assert ranking.auc(truth[eyes], scores[eyes], paired) == pytest.approx(
        ranking.auc(truth, scores, Sampling())
    )
    twice = ranking.auc_difference(truth[eyes], scores[eyes], other[eyes], paired)
    assert twice == pytest.approx(ranking.auc_difference(truth, scores, other, Sampling()))


def test_the_difference_has_delongs_paired_variance():
    truth, first = binormal(2000, 1.0)
    second = first + 0.4 * np.random.RandomState(1).standard_normal(2000)
    table = wins(truth, first) - wins(truth, second)
    found = ranking.auc_difference(truth, first, second, Sampling())
    assert found.value == pytest.approx(table.mean())
    assert found[1:] == pytest.approx(
        stats.norm.interval(0.95, table.mean(), delong_error(table)), abs=0.0025
    )


def test_equal_rankings_still_have_a_margin():
    truth, scores = binormal(100, 2.0)
    found = ranking.auc_difference(truth, scores, 2 * scores, Sampling())
    assert found.value == 0
    assert found.high > clopper_pearson(0, 50, 0.95).high


@pytest.mark.parametrize(
    ("truth", "scores"),
    [
        ([1, 1], [0.1, 0.2]),
        ([0, 0], [0.1, 0.2]),
        ([0, 1], [0.3, 0.3]),
        ([0, 0, 1], [0, 1, math.nan]),
        ([], []),
    ],
)
def test_nothing_to_rank_is_undefined(truth, scores):
    truth, scores = np.array(truth, dtype=bool), np.array(scores)
    difference = ranking.auc_difference(truth, np.arange(len(truth)), scores, Sampling())
    assert np.isnan(
        [ranking.auc_value(truth, scores), *ranking.auc(truth, scores, Sampling()), *difference]
    ).all()
    assert len(ranking.roc_points(truth, scores)[0]) == 0


def test_a_thinned_curve_keeps_its_ends_and_its_area():
    truth, scores = binormal(20_000, 1.5)
    scores = np.maximum(0.5, scores + np.random.RandomState(1).random_sample(20_000) / 10)
    fpr, tpr = ranking.roc_points(truth, scores, limit=60)
    assert len(fpr) <= 60 and (fpr[0], tpr[0], fpr[-1], tpr[-1]) == (0, 0, 1, 1)
    assert metrics.auc(fpr, tpr) == pytest.approx(metrics.roc_auc_score(truth, scores), abs=0.001)
