"""Is it fast enough? pytest-benchmark takes the timings, once for each gate."""

import numpy as np

from visado.checks.latency import QUANTILES, LatencyCheck, Timings
from visado.evidence import views
from visado.evidence.store import Store
from visado.experiments.limits import Limit
from visado.experiments.marks import judges
from visado.stats import samples
from visado.stats.estimate import Estimate


@judges(*QUANTILES)
def test_percentile_budget(visado_store: Store, visado_gate: LatencyCheck, visado_limit: Limit) -> None:
    """So many of the images are done in time."""
    ms, confidence = visado_store.observed(Timings, visado_gate.name).ms, visado_store.plan.visado.confidence
    assert visado_limit.met_by(samples.quantile(np.array(ms), QUANTILES[visado_limit.metric], confidence))


@judges("mean_ms", "fps")
def test_mean_budget(visado_store: Store, visado_gate: LatencyCheck, visado_limit: Limit) -> None:
    """The mean time of an image, or the images a second that follow from it."""
    ms = visado_store.observed(Timings, visado_gate.name).ms
    mean = samples.mean(np.array(ms), views.sampling(visado_store))
    fps = Estimate(1000 / mean.value, 1000 / mean.high, 1000 / mean.low if mean.low > 0 else np.nan)
    assert visado_limit.met_by(fps if visado_limit.metric == "fps" else mean)


@judges("slowdown")
def test_no_slower_than_reference(
    visado_store: Store, visado_gate: LatencyCheck, visado_limit: Limit
) -> None:
    """The two models are timed in alternation, so that a busy machine slows both."""
    taken, confidence = visado_store.observed(Timings, visado_gate.name), visado_store.plan.visado.confidence
    assert visado_limit.met_by(
        samples.paired_ratio(np.array(taken.ms), np.array(taken.reference_ms), confidence)
    )
