import math

import numpy as np
import pytest
from scipy import signal, stats

from visado.stats.timings import TimingSeries, timings_needed

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def series(values, images=24, by_image=False):
    return TimingSeries(np.asarray(values, dtype=float), images, by_image)


@pytest.mark.parametrize("q", [0.5, 0.95, 0.99])
def test_a_percentile_is_never_tighter_than_for_independent_timings(q):
    for seed in range(20):
        values = np.random.RandomState(seed).lognormal(size=736)
        found, exact = series(values).quantile(q, 0.95), stats.quantile_test(values, p=q)
        assert found.value == np.quantile(values, q)
        assert found.low <= exact.confidence_interval().low
        assert found.high >= exact.confidence_interval().high


@pytest.mark.parametrize("memory", [0.5, 0.9])
def test_the_effective_size_is_under_that_of_an_autoregression(memory):
    values = signal.lfilter([1], [1, -memory], np.random.RandomState(0).standard_normal(20_000))
    assert 0.1 < series(values).size / (20_000 * (1 - memory) / (1 + memory)) < 1


@pytest.mark.parametrize(("q", "needed"), [(0.5, 6), (0.95, 72), (0.99, 368)])
def test_timings_needed_are_just_enough(q, needed):
    assert timings_needed(q, 0.95) == needed
    assert series(np.arange(needed)).quantile(q, 0.95).high >= needed - 1
    assert math.isnan(series(np.arange(needed - 1)).quantile(q, 0.95).high)


def test_end_to_end_an_image_counts_once_however_often_it_is_timed():
    values = np.random.RandomState(0).lognormal(2, 0.1, 144)
    assert math.isnan(series(values, 24, by_image=True).quantile(0.95, 0.95).high)
    assert series(values, 24, by_image=True).mean(0.95).effective_size <= 24
    assert series(values, 144, by_image=True).quantile(0.95, 0.95).high < 12


def test_the_rate_is_the_mean_turned_over():
    timings = series(np.random.RandomState(0).lognormal(2, 0.1, 144))
    value, low, high = timings.mean(0.95)
    assert timings.rate(0.95) == pytest.approx((1000 / value, 1000 / high, 1000 / low))


@pytest.mark.parametrize("values", [[], [1.0, math.nan, 2.0], [1.0, math.inf]])
def test_missing_timings_are_undefined(values):
    timings = series(values)
    assert np.isnan([*timings.mean(0.95), *timings.rate(0.95), *timings.quantile(0.5, 0.95)]).all()


@pytest.mark.parametrize("values", [[5], [5, 6], [5] * 10])
def test_few_or_equal_timings_have_a_value(values):
    assert series(values).quantile(0.5, 0.95).value == series(values).mean(0.95).value


def test_a_slowdown_survives_drift_and_spikes():
    random = np.random.RandomState(0)
    reference, candidate = np.linspace(10, 30, 144) * random.lognormal(0, 0.02, (2, 144)) * [[1], [1.2]]
    candidate[::10] *= 20
    reference[3::20] *= 20
    found = series(candidate / reference).quantile(0.5, 0.95)
    assert 1.16 < found.low < 1.2 < found.high < 1.24
