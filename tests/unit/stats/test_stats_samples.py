import math

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from visado.stats import samples
from visado.stats.estimate import Sampling

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@given(st.lists(st.integers(1, 1000), min_size=2, max_size=50, unique=True).map(np.array))
def test_mean_and_variation_match_scipy(values):
    expected = values.mean(), *stats.ttest_1samp(values, 0).confidence_interval(0.9)
    assert samples.mean(values, Sampling(0.9)) == pytest.approx(expected)
    assert samples.variation(values) == pytest.approx(stats.variation(values, ddof=1))


def test_a_clustered_mean_matches_statsmodels():
    random = np.random.RandomState(0)
    clusters = random.randint(20, size=100)
    values = random.standard_normal(20)[clusters] + random.standard_normal(100)
    fit = sm.OLS(values, np.ones(100)).fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True)
    assert samples.mean(values, Sampling(clusters=clusters))[1:] == pytest.approx(fit.conf_int()[0])


def test_one_value_or_one_cluster_has_no_bounds():
    for values, sampling in (([3.0], Sampling()), ([2.0, 4.0], Sampling(clusters=np.array([7, 7])))):
        assert samples.mean(np.array(values), sampling) == pytest.approx((3, math.nan, math.nan), nan_ok=True)


def test_equal_values_still_have_a_margin():
    assert samples.mean(np.ones(10), Sampling()).low == pytest.approx(
        stats.binomtest(10, 10).proportion_ci().low
    )


@pytest.mark.parametrize("values", [[], [1.0, math.nan, 2.0], [1.0, math.inf]])
def test_missing_values_are_undefined(values):
    values = np.array(values)
    found = [
        *samples.mean(values, Sampling()),
        *samples.quantile(values, 0.5, 0.95),
        samples.variation(values),
    ]
    assert np.isnan(found).all()


def test_variation_needs_two_values_and_a_mean():
    assert np.isnan([samples.variation(np.array([0.4])), samples.variation(np.zeros(3))]).all()


@given(st.integers(2, 500), st.sampled_from([0.05, 0.5, 0.95, 0.99]))
def test_quantile_bounds_match_scipy(size, q):
    values = np.random.RandomState(size).lognormal(size=size)
    expected = np.quantile(values, q), *stats.quantile_test(values, p=q).confidence_interval(0.95)
    assert samples.quantile(values, q, 0.95) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(("q", "needed"), [(0.5, 6), (0.95, 72), (0.99, 368)])
def test_timings_needed_are_just_enough(q, needed):
    assert samples.timings_needed(q, 0.95) == needed
    assert samples.quantile(np.arange(needed), q, 0.95).high == needed - 1
    assert math.isnan(samples.quantile(np.arange(needed - 1), q, 0.95).high)


def test_a_slowdown_survives_drift_and_spikes():
    random = np.random.RandomState(0)
    reference, candidate = np.linspace(10, 30, 80) * random.lognormal(0, 0.02, (2, 80)) * [[1], [1.2]]
    candidate[::10] *= 20
    reference[3::20] *= 20
    found = samples.paired_ratio(candidate, reference, 0.95)
    assert 1.17 < found.low < 1.2 < found.high < 1.23
