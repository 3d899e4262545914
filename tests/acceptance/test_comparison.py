"""Does the model decide as its reference does, and is it no worse?"""

from typing import Any

from visado.checks.comparison import ComparisonCheck
from visado.evidence.store import Store
from visado.experiments.limits import Limit
from visado.experiments.marks import judges
from visado.stats.metric import Metric
from visado.stats.proportions import proportion
from visado.stats.samples import mean


@judges("flip_rate")
def test_decisions_agree(visado_store: Store, visado_gate: ComparisonCheck, visado_limit: Limit) -> None:
    """The two models seldom decide an image differently."""
    both = visado_gate.both(visado_store, part=visado_limit.part)
    assert visado_limit.met_by(proportion(*both.flips))


@judges("max_score_diff")
def test_scores_agree(visado_store: Store, visado_gate: ComparisonCheck, visado_limit: Limit) -> None:
    """No score moves far, on any image."""
    assert visado_limit.met_by(visado_gate.differences(visado_store, visado_limit.part).max())


@judges("box_iou")
def test_boxes_agree(visado_store: Store, visado_gate: ComparisonCheck, visado_limit: Limit) -> None:
    """The boxes that both detectors give lie in the same places."""
    overlaps, sampling = visado_gate.overlaps(visado_store, visado_limit.part)
    assert visado_limit.met_by(mean(overlaps, sampling, bounds=(0, 1)))


@judges()
def test_candidate_is_no_worse(
    visado_store: Store, visado_gate: ComparisonCheck, visado_metric: Metric[Any], visado_limit: Limit
) -> None:
    """What the candidate loses of the reference's figure, paired image by image."""
    reference, candidate = visado_gate.both(visado_store, visado_limit.metric, visado_limit.part).samples
    assert visado_limit.met_by(visado_metric.drop(reference, candidate, visado_limit.class_name))
