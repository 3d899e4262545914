"""How far apart two models' scores are, image by image."""

import numpy as np

from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.detection.detections import Detections
from visado.tasks.outputs import Outputs

SAME_BOX_IOU = 0.5
FULL_LIST = 300


def score_differences(first: Outputs, second: Outputs, min_score: float) -> np.ndarray:
    """The largest score difference in each image.

    Boxes are matched first. One without a partner differs by its height above the lowest score that
    the other model could have listed.
    """
    if isinstance(first, Probabilities):
        assert isinstance(second, Probabilities)
        return np.abs(first.values - second.values).max(axis=1)
    assert isinstance(second, Detections)
    starts = [np.searchsorted(found.case, np.arange(found.cases + 1)) for found in (first, second)]
    return np.array(
        [
            _difference(first.where(np.arange(a0, a1)), second.where(np.arange(b0, b1)), min_score)
            for a0, a1, b0, b1 in zip(starts[0], starts[0][1:], starts[1], starts[1][1:], strict=False)
        ]
    )


def _difference(first: Detections, second: Detections, min_score: float) -> float:
    from scipy.optimize import linear_sum_assignment

    alone = [
        (own.score - (other.score.min() if len(other.score) >= FULL_LIST else min_score)).clip(min=0)
        for own, other in ((first, second), (second, first))
    ]
    if first.top_only or second.top_only:
        alone = [rest * _is_top(own) for rest, own in zip(alone, (first, second), strict=True)]
    may_pair = first.label[:, None] == second.label
    if first.box is not None and second.box is not None:
        may_pair &= box_iou(first.box, second.box) >= SAME_BOX_IOU
    gap = np.abs(first.score[:, None] - second.score)
    saving = np.where(may_pair, alone[0][:, None] ** 2 + alone[1] ** 2 - gap**2, 0).clip(min=0)
    rows, columns = linear_sum_assignment(saving, maximize=True)
    paired = saving[rows, columns] > 0
    rows, columns = rows[paired], columns[paired]
    gaps = [gap[rows, columns], np.delete(alone[0], rows), np.delete(alone[1], columns)]
    return float(np.concatenate(gaps).max(initial=0))


def _is_top(found: Detections) -> np.ndarray:
    return ~((found.label[:, None] == found.label) & (found.score[:, None] < found.score)).any(axis=1)


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    # A pixel is added to each side, so that a box clipped to a line still matches itself.
    def area(x1: np.ndarray, y1: np.ndarray, x2: np.ndarray, y2: np.ndarray) -> np.ndarray:
        return (x2 - x1 + 1).clip(min=0) * (y2 - y1 + 1).clip(min=0)

    a, b = first.T[:, :, None], second.T[:, None, :]
    shared = area(*np.maximum(a[:2], b[:2]), *np.minimum(a[2:], b[2:]))
    return shared / (area(*a) + area(*b) - shared).clip(min=1)
