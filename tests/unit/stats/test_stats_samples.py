import math

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from visado.stats import samples
from visado.stats.estimate import Sampling

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("size", [20, 50, 200])
def test_a_bounded_mean_has_gaffkes_bounds(size):
    random = np.random.RandomState(size)
    values = random.beta(8, 1, size)
    weights = random.dirichlet(np.ones(size + 1), 40_000)
    low, high = (np.quantile(weights @ np.append(values, end), q) for end, q in ((0, 0.025), (1, 0.975)))
    found = samples.mean(values, Sampling(), (0, 1))
    assert found[:2] == pytest.approx((values.mean(), low), abs=0.004)
    assert high - 0.001 < found.high < high + 0.02


@pytest.mark.parametrize(("hits", "size"), [(20, 20), (18, 20), (171, 195)])
def test_a_mean_of_noughts_and_ones_is_near_clopper_pearson(hits, size):
    found = samples.mean(np.arange(size) < hits, Sampling(), (0, 1))
    assert found.low == pytest.approx(stats.binomtest(hits, size).proportion_ci().low, abs=0.003)


def test_a_large_clustered_mean_is_a_little_wider_than_statsmodels():
    random = np.random.RandomState(0)
    clusters = random.randint(5000, size=20_000)
    values = random.standard_normal(5000)[clusters] + random.standard_normal(20_000)
    fit = sm.OLS(values, np.ones(20_000)).fit(cov_type="cluster", cov_kwds={"groups": clusters})
    found = samples.mean(values, Sampling(clusters=clusters))
    assert 1 < (found.high - found.low) / np.diff(fit.conf_int()[0]).item() < 1.2


def test_copies_within_a_cluster_add_nothing():
    values = np.random.RandomState(0).lognormal(size=30)
    copied = samples.mean(values.repeat(4), Sampling(clusters=np.arange(120) // 4), (0, math.inf))
    assert copied == pytest.approx(samples.mean(values, Sampling(), (0, math.inf)))
    assert copied.effective_size == 30


def test_an_unbounded_mean_allows_for_a_long_tail():
    random, true = np.random.RandomState(0), math.exp(1.25**2 / 2)
    studies = random.lognormal(0, 1.25, (1000, 20))
    assert np.mean([samples.mean(x, Sampling(), (0, math.inf)).high <= true for x in studies]) < 0.025
    assert np.mean(stats.ttest_1samp(studies, 0, axis=1).confidence_interval().high <= true) > 0.1


def test_one_cluster_gives_no_bound_towards_an_open_end():
    for values, sampling in (([3.0], Sampling()), ([2.0, 4.0], Sampling(clusters=np.array([7, 7])))):
        assert samples.mean(np.array(values), sampling) == pytest.approx((3, math.nan, math.nan), nan_ok=True)


@pytest.mark.parametrize("value", [0, 0.1, 7])
def test_equal_values_still_have_a_margin(value):
    assert samples.mean(np.full(10, value), Sampling(), (0, math.inf)).high > 1.2 * value


@pytest.mark.parametrize("values", [[], [1.0, math.nan, 2.0], [1.0, math.inf]])
def test_missing_values_are_undefined(values):
    assert np.isnan([*samples.mean(np.array(values), Sampling()), samples.variation(np.array(values))]).all()


def test_variation_matches_scipy_and_needs_two_values_and_a_mean():
    assert samples.variation(np.array([1, 4, 9])) == pytest.approx(stats.variation([1, 4, 9], ddof=1))
    assert np.isnan([samples.variation(np.array([0.4])), samples.variation(np.zeros(3))]).all()
