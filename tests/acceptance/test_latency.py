"""Is it fast enough? pytest-benchmark runs the rounds, once for each gate."""

from visado.checks.latency import QUANTILES, LatencyCheck, Timings
from visado.evidence.store import Store
from visado.experiments.limits import Limit
from visado.experiments.marks import judges
from visado.stats.estimate import ratio


@judges(*QUANTILES)
def test_percentile_budget(visado_store: Store, visado_gate: LatencyCheck, visado_limit: Limit) -> None:
    """So many of the images are done in time."""
    timings, confidence = visado_gate.series(visado_store), visado_store.plan.visado.confidence
    assert visado_limit.met_by(timings.quantile(QUANTILES[visado_limit.metric], confidence))


@judges("mean_ms", "fps")
def test_mean_budget(visado_store: Store, visado_gate: LatencyCheck, visado_limit: Limit) -> None:
    """The mean time of an image, or the images a second that follow from it."""
    timings, confidence = visado_gate.series(visado_store), visado_store.plan.visado.confidence
    figure = timings.rate if visado_limit.metric == "fps" else timings.mean
    assert visado_limit.met_by(figure(confidence))


@judges("slowdown")
def test_no_slower_than_reference(
    visado_store: Store, visado_gate: LatencyCheck, visado_limit: Limit
) -> None:
    """The two models are timed in alternation, so that a busy machine slows both. Spikes are outvoted."""
    taken, confidence = visado_store.observed(Timings, visado_gate.name), visado_store.plan.visado.confidence
    ratios = visado_gate.series(visado_store, ratio(taken.ms, taken.reference_ms))
    assert visado_limit.met_by(ratios.quantile(0.5, confidence))
