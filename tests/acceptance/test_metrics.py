"""Is the model accurate enough?"""

from typing import Any

from visado.checks.metrics import MetricsCheck
from visado.evidence.store import Store
from visado.experiments.limits import Limit
from visado.experiments.marks import judges
from visado.stats.metric import Metric, Sample
from visado.stats.proportions import proportion


@judges("coverage")
def test_coverage(visado_store: Store, visado_gate: MetricsCheck, visado_limit: Limit) -> None:
    """Few of the listed images are excluded or ungradable."""
    is_analysed, sampling = visado_gate.analysed(visado_store, visado_limit.part)
    assert visado_limit.met_by(proportion(is_analysed, sampling))


@judges("abstention_rate")
def test_abstentions(visado_store: Store, visado_gate: MetricsCheck, visado_limit: Limit) -> None:
    """The model seldom says that it cannot grade an image."""
    abstained, sampling = visado_gate.abstentions(visado_store, visado_limit.part)
    assert visado_limit.met_by(proportion(abstained, sampling))


@judges(when=lambda gate, plan: gate.report_only and gate.rule and not plan.rules[gate.rule].calibrate)
def test_untuned_baseline(visado_sample: Sample, visado_metric: Metric[Any], visado_limit: Limit) -> None:
    """How good a fixed threshold is, before anything is tuned."""
    assert visado_limit.met_by(visado_metric.estimate(visado_sample, visado_limit.class_name))


@judges()
def test_accuracy(visado_sample: Sample, visado_metric: Metric[Any], visado_limit: Limit) -> None:
    """The figure's whole confidence interval is inside its limit."""
    interval = visado_metric.estimate(visado_sample, visado_limit.class_name)
    assert visado_limit.met_by(interval)
