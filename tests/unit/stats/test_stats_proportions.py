import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from statsmodels.stats.proportion import proportion_confint

from visado.stats.estimate import UNDEFINED, Estimate, Sampling
from visado.stats.proportions import clopper_pearson, paired_drop, proportion
from visado.stats.sample_size import cases_to_settle

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def hits_of(hits, total):
    return np.arange(total) < hits


def pairs_of(lost, gained, total):
    sizes = [lost, gained, total - lost - gained]
    return np.repeat([True, False, True], sizes), np.repeat([False, True, True], sizes)


def eyes(total):
    return Sampling(clusters=np.arange(total) // 2 * -7)


@pytest.mark.parametrize(
    ("hits", "total", "bounds"), [(171, 195, (0.8224, 0.9195)), (1817, 1857, (0.9708, 0.9846))]
)
def test_published_proportions(hits, total, bounds):
    assert clopper_pearson(hits, total, 0.95)[1:] == pytest.approx(bounds, abs=5e-5)


@given(st.integers(0, 300), st.integers(0, 300), st.sampled_from([0.8, 0.95, 0.999]))
def test_independent_cases_get_exactly_clopper_pearson(hits, misses, confidence):
    total = hits + misses or 1
    found = proportion(hits_of(hits, total), Sampling(confidence))
    assert found == clopper_pearson(hits, total, confidence)
    assert found == proportion(hits_of(hits, total), Sampling(confidence, clusters=-np.arange(total)))
    assert found[1:] == pytest.approx(proportion_confint(hits, total, 1 - confidence, method="beta"))


@given(st.lists(st.tuples(st.booleans(), st.integers(-3, 8)), min_size=1, max_size=60))
def test_clusters_never_narrow_a_proportion(rows):
    hits, clusters = map(np.array, zip(*rows, strict=True))
    plain, clustered = proportion(hits, Sampling()), proportion(hits, Sampling(clusters=clusters))
    assert clustered.value == plain.value
    assert clustered.low <= plain.low + 1e-12 and clustered.high >= plain.high - 1e-12


@pytest.mark.parametrize("patients_found", [0, 30, 49, 50])
def test_two_identical_eyes_count_as_one(patients_found):
    found = proportion(hits_of(2 * patients_found, 100), eyes(100))
    assert found == pytest.approx(clopper_pearson(patients_found, 50, 0.95))


def test_uncorrelated_eyes_cost_little_in_a_large_sample():
    hits = np.random.RandomState(0).random_sample(4000) < 0.8
    assert proportion(hits, eyes(4000)) == pytest.approx(proportion(hits, Sampling()), abs=5e-4)


def test_no_cases_is_undefined():
    none = np.array([], dtype=bool)
    for found in (clopper_pearson(0, 0, 0.95), proportion(none, eyes(0)), paired_drop(none, none, eyes(0))):
        assert np.isnan(found).all()


def test_published_paired_drop():
    assert paired_drop(*pairs_of(9, 3, 32), Sampling()) == pytest.approx((0.1875, -0.027, 0.390), abs=5e-4)


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 200))
def test_tango_bounds_are_where_the_score_test_turns(lost, gained, same):
    total = lost + gained + same
    for drop in paired_drop(*pairs_of(lost, gained, total), Sampling())[1:]:
        gains = optimize.brentq(
            lambda g, d=drop: lost / (g + d) + gained / g - 2 * same / (1 - 2 * g - d),
            max(0, -drop) + 1e-12,
            (1 - drop) / 2 - 1e-12,
        )
        z = (lost - gained - total * drop) / math.sqrt(total * (2 * gains + drop * (1 - drop)))
        assert abs(z) == pytest.approx(stats.norm.ppf(0.975), abs=1e-6)


def test_models_that_agree_get_wilsons_bound():
    wilson = proportion_confint(0, 100, method="wilson")[1]
    assert paired_drop(*pairs_of(0, 0, 100), Sampling()) == pytest.approx((0, -wilson, wilson))


def test_losing_every_case_is_a_drop_of_one():
    found = paired_drop(*pairs_of(10, 0, 10), Sampling())
    assert 0 < found.low < found.value == found.high == 1


@pytest.mark.parametrize(("lost", "gained"), [(0, 0), (9, 3)])
def test_identical_eyes_count_as_one_in_a_drop(lost, gained):
    found = paired_drop(*pairs_of(2 * lost, 2 * gained, 64), eyes(64))
    assert found == pytest.approx(paired_drop(*pairs_of(lost, gained, 32), Sampling()))


@pytest.mark.parametrize(
    ("hits", "total", "limit", "needed"),
    [(50, 50, 0.96, 91), (489, 500, 0.96, 828), (0, 50, 0.04, 91), (11, 500, 0.04, 828)],
)
def test_published_cases_needed(hits, total, limit, needed):
    assert cases_to_settle(clopper_pearson(hits, total, 0.95), limit, total, 0.95, True) == needed


@pytest.mark.parametrize(("hits", "limit"), [(95, 0.96), (70, 0.65), (91, 0.905), (3, 0.02), (50, 0.49)])
def test_the_cases_needed_give_about_80_percent_power(hits, limit):
    needed = cases_to_settle(clopper_pearson(hits, 100, 0.95), limit, 100, 0.95, True)
    counts = np.arange(needed + 1)
    low, high = proportion_confint(counts, needed, method="beta")
    settled = low > limit if hits / 100 > limit else high < limit
    assert 0.795 < stats.binom.pmf(counts, needed, hits / 100)[settled].sum() < 0.85


def test_correlated_eyes_double_the_cases_needed():
    assert cases_to_settle(proportion(hits_of(50, 50), eyes(50)), 0.96, 50, 0.95, True) == 182


def test_other_figures_scale_with_the_square_root():
    assert cases_to_settle(Estimate(0.75, 0.5, 0.875), 0.625, 100, 0.95, False) == 400
    assert cases_to_settle(Estimate(0.5, 0.375, 0.875), 0.625, 100, 0.95, False) == 900
    assert cases_to_settle(Estimate(0.9, 0.89, 0.91), 0.5, 100, 0.95, False) == 101


@pytest.mark.parametrize("found", [UNDEFINED, Estimate(0.96, 0.9, 1), Estimate(0.97, math.nan, math.nan)])
@pytest.mark.parametrize("is_proportion", [True, False])
def test_no_number_settles_it(found, is_proportion):
    assert cases_to_settle(found, 0.96, 100, 0.95, is_proportion) is None


def test_the_exact_false_pass_rate_of_a_paired_drop():
    total, lost, gained = 1000, 0.0285, 0.005
    outcomes = [(b, c, total - b - c) for b in range(60) for c in range(20)]
    passed = [paired_drop(*pairs_of(b, c, total), Sampling()).high <= lost - gained for b, c, _ in outcomes]
    rate = stats.multinomial.pmf(outcomes, total, [lost, gained, 1 - lost - gained])[passed].sum()
    assert rate == pytest.approx(0.021, abs=5e-4)
