"""Does it put its boxes in the right places?"""

from visado.experiments.limits import Limit
from visado.experiments.marks import judges
from visado.stats.box_metrics import MatchedBoxes
from visado.stats.metric import Metric


@judges()
def test_boxes_are_found(
    visado_sample: MatchedBoxes, visado_metric: Metric[MatchedBoxes], visado_limit: Limit
) -> None:
    """Detections are matched to the true boxes as COCO does it."""
    interval = visado_metric.estimate(visado_sample, visado_limit.class_name)
    assert visado_limit.met_by(interval)
