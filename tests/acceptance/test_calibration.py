"""What does each class contribute, and where does its threshold lie?"""

from visado.checks.calibration import CalibrationCheck
from visado.evidence.store import Store
from visado.experiments.limits import Limit
from visado.experiments.marks import judges
from visado.stats.ranking import auc
from visado.tasks.flagging import Screen


@judges("class_auc")
def test_per_class_thresholds_have_signal(visado_screen: Screen, visado_limit: Limit) -> None:
    """A class's highest score alone ranks positives above negatives, so it deserves a tau of its own."""
    own = visado_screen.class_samples[str(visado_limit.class_name)]
    assert visado_limit.met_by(auc(own.truth, own.score, own.sampling))


@judges("tau_shift")
def test_per_class_thresholds_carry_over(
    visado_store: Store, visado_gate: CalibrationCheck, visado_limit: Limit
) -> None:
    """A class's tau is near the one that it has in the fixed rule."""
    fitted, fixed = visado_gate.taus(visado_store, visado_limit.class_name)
    assert visado_limit.met_by(abs(fitted - fixed))
