"""Would another setting of the rule do better?"""

from visado.checks.sweep.points import best_of
from visado.checks.sweep.sweeping import SweepCheck
from visado.evidence.store import Store
from visado.experiments.limits import Limit
from visado.experiments.marks import judges


def best_point(store: Store, gate: SweepCheck, limit: Limit) -> float:
    """The highest MCC among the settings tried, and what that gains on the rule as it is."""
    best = best_of(gate.points(store, limit.class_name))
    return {"best_mcc": best.mcc, "mcc_gain": best.mcc - gate.baseline(store, limit.class_name).mcc}[
        limit.metric
    ]


@judges(when=lambda gate, plan: "min_area" not in gate.varied)
def test_best_uniform_rule(visado_store: Store, visado_gate: SweepCheck, visado_limit: Limit) -> None:
    """Which threshold and which count do best."""
    assert visado_limit.met_by(best_point(visado_store, visado_gate, visado_limit))


@judges(when=lambda gate, plan: not plan.rules[gate.rule].calibrate)
def test_area_filter(visado_store: Store, visado_gate: SweepCheck, visado_limit: Limit) -> None:
    """Whether small boxes cause the false positives of a fixed threshold."""
    assert visado_limit.met_by(best_point(visado_store, visado_gate, visado_limit))


@judges()
def test_area_filter_with_per_class_thresholds(
    visado_store: Store, visado_gate: SweepCheck, visado_limit: Limit
) -> None:
    """Whether area adds anything when each class's tau is fitted again on the boxes that are left."""
    assert visado_limit.met_by(best_point(visado_store, visado_gate, visado_limit))
