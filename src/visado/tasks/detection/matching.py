"""How far a detector's boxes are from another's, or from the true ones, image by image."""

from collections.abc import Iterator

import numpy as np

from visado.datasets.cases import TrueBoxes
from visado.errors import UndefinedError
from visado.tasks.detection.detections import Detections

SAME_BOX_IOU = 0.5
FULL_LIST = 300  # The boxes of an image that NMS keeps, here and in most exports.
FAINT = 0.1  # Within this of the lowest score kept, a box may be listed by one model and not by the other.
HAIR = 1e-3


def score_differences(first: Detections, second: Detections, min_score: float) -> np.ndarray:
    """The largest score difference in each image.

    Boxes are matched first. One without a partner differs by its height above the lowest score that
    the other model could have listed.
    """
    return np.array([_difference(*both, min_score) for both in _by_image(first, second)])


def paired_overlaps(first: Detections, second: Detections, min_score: float) -> np.ndarray:
    """The mean IoU of each image's paired boxes, or NaN where it has no pair.

    Boxes of a class are paired however little they overlap, or the worst moves would not count.
    """
    if first.box is None or second.box is None:
        raise UndefinedError("the stored predictions need the columns x1,y1,x2,y2")
    return np.array([_overlap(*both, min_score) for both in _by_image(first, second)])


def _by_image(first: Detections, second: Detections) -> Iterator[tuple[Detections, Detections]]:
    starts = [np.searchsorted(found.case, np.arange(found.cases + 1)) for found in (first, second)]
    for a0, a1, b0, b1 in zip(starts[0], starts[0][1:], starts[1], starts[1][1:], strict=False):
        yield first.where(np.arange(a0, a1)), second.where(np.arange(b0, b1))


def _lowest_listed(found: Detections, min_score: float) -> float:
    return found.score.min() if len(found.score) >= FULL_LIST else max(min_score, found.cut)


def _overlap(first: Detections, second: Detections, min_score: float) -> float:
    from scipy.optimize import linear_sum_assignment

    assert first.box is not None and second.box is not None
    iou = box_iou(first.box.astype(float), second.box.astype(float), HAIR)
    sure = FAINT + max(_lowest_listed(found, min_score) for found in (first, second))
    is_clear = np.minimum.outer(first.score, second.score) >= sure
    may_pair = (first.label[:, None] == second.label) & (is_clear | (iou >= SAME_BOX_IOU))
    # Scores settle which of two boxes on one spot is the partner.
    likeness = (iou + HAIR) * (1 + HAIR - np.abs(first.score[:, None] - second.score))
    pairs = linear_sum_assignment(likeness * may_pair, maximize=True)
    overlaps = iou[pairs][may_pair[pairs]]
    return float(overlaps.mean().clip(max=1)) if len(overlaps) else np.nan


def _difference(first: Detections, second: Detections, min_score: float) -> float:
    from scipy.optimize import linear_sum_assignment

    alone = [
        (own.score - _lowest_listed(other, min_score)).clip(min=0)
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


def box_iou(first: np.ndarray, second: np.ndarray, margin: float = 1) -> np.ndarray:
    # The margin is added to each side, so that a box clipped to a line still matches itself.
    def area(x1: np.ndarray, y1: np.ndarray, x2: np.ndarray, y2: np.ndarray) -> np.ndarray:
        return (x2 - x1 + margin).clip(min=0) * (y2 - y1 + margin).clip(min=0)

    a, b = first.T[:, :, None], second.T[:, None, :]
    shared = area(*np.maximum(a[:2], b[:2]), *np.minimum(a[2:], b[2:]))
    return shared / (area(*a) + area(*b) - shared).clip(min=margin**2)


def known_overlaps(
    found: Detections, reference: Detections | None, true: TrueBoxes | None
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """By image: the IoU of each known box with the best detections, and the classes of both.

    The known boxes are the reference's, or else the true ones.
    """
    assert found.box is not None and found.sizes is not None
    for case, size in enumerate(found.sizes):
        if reference is not None and reference.box is not None:
            boxes, labels = reference.box[reference.case == case], reference.label[reference.case == case]
        elif true is not None:
            own = true.case == case
            boxes, labels = true.box[own] * (np.tile(size, 2) if true.relative else 1), true.label[own]
        else:
            return
        best = np.flatnonzero(found.case == case)[: 2 * len(boxes)]
        yield box_iou(boxes, found.box[best]), labels, found.label[best]
