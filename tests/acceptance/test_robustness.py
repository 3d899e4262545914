"""Do the decisions survive small changes to the image?"""

from typing import Any

from visado.checks.robustness.perturbing import Breaking, RobustnessCheck, worst_of
from visado.evidence.store import Store
from visado.experiments.limits import Limit
from visado.experiments.marks import judges
from visado.stats.metric import Metric
from visado.stats.proportions import proportion


@judges("contract_faults")
def test_no_input_breaks_it(visado_store: Store, visado_gate: RobustnessCheck, visado_limit: Limit) -> None:
    """Hypothesis finds no blank, tiny, wide or perturbed image on which the outputs are unusable."""
    found = visado_store.observed(Breaking, visado_gate.name).input
    assert visado_limit.met_by(0 if found is None else 1)


@judges("flip_rate")
def test_decisions_hold(visado_store: Store, visado_gate: RobustnessCheck, visado_limit: Limit) -> None:
    """A perturbation seldom changes a decision, at its worst strength."""
    by_strength = visado_gate.pairings(visado_store, visado_limit.part)
    assert visado_limit.met_by(worst_of([proportion(both.flipped, both.sampling) for both in by_strength]))


@judges()
def test_accuracy_holds(
    visado_store: Store, visado_gate: RobustnessCheck, visado_metric: Metric[Any], visado_limit: Limit
) -> None:
    """A perturbation costs little of the figure, at its worst strength."""
    by_strength = visado_gate.pairings(visado_store, visado_limit.part, visado_limit.metric)
    drops = [visado_metric.drop(*both.samples, visado_limit.class_name) for both in by_strength]
    assert visado_limit.met_by(worst_of(drops))
