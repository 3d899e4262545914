"""Do the calibrated thresholds hold on images they were not fitted on?"""

import numpy as np

from visado.checks.common.asking import judged_units
from visado.datasets.folds import Folds
from visado.evidence.store import Store
from visado.experiments.limits import Limit
from visado.experiments.marks import judges
from visado.plan.rule_spec import Rule
from visado.stats.flag_metrics import Flags
from visado.stats.metric import Metric
from visado.stats.samples import variation
from visado.tasks.flagging import Screen


@judges("tau_cv")
def test_tau_is_stable(
    visado_screen: Screen, visado_rule: Rule, visado_folds: Folds, visado_limit: Limit
) -> None:
    """Tau does not hang on a few patients. One that could not go lower proves nothing."""
    fitted = visado_screen.calibrate(visado_rule, visado_folds.training)
    own = visado_screen.classes.index(str(visado_limit.class_name))
    at_floor = fitted.at_floor[:, own].all()
    assert visado_limit.met_by(None if at_floor else variation(fitted.tau[:, own]), at_floor=at_floor)


@judges("mcc_sd")
def test_folds_agree(
    visado_store: Store, visado_screen: Screen, visado_rule: Rule, visado_folds: Folds, visado_limit: Limit
) -> None:
    """The MCC is much the same in every fold."""
    fitted = visado_screen.calibrate(visado_rule, visado_folds.training)
    answers = visado_screen.out_of_fold(visado_rule, fitted, visado_folds).of(visado_limit.class_name)
    judged = judged_units(visado_store, answers.material.name, answers.material.cohort)
    mcc = [answers.tally(judged & fold)["mcc"] for fold in visado_folds.held_out]
    assert visado_limit.met_by(float(np.std(mcc, ddof=1)))


@judges()
def test_cross_validated_accuracy(
    visado_sample: Flags, visado_metric: Metric[Flags], visado_limit: Limit
) -> None:
    """Each case is decided by thresholds that were fitted without its fold, and the decisions are pooled."""
    out_of_fold = visado_metric.estimate(visado_sample, visado_limit.class_name)
    assert visado_limit.met_by(out_of_fold)
