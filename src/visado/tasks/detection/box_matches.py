"""Which detections found a true box, by COCO's rule, for all images, classes and thresholds at once.

In order of score, each detection takes the free true box of its class that it overlaps most.
The libraries that do this hand out their matches one Python object at a time, which takes far longer.
"""

from dataclasses import replace

import numpy as np

from visado.datasets.cases import TrueBoxes
from visado.errors import DataError, refusal
from visado.stats.average_precision import Matches
from visado.tasks.detection.detections import Detections
from visado.tasks.ranked_question import MOST_DETECTIONS

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
ANY_AREA = (0, 1e10)
PAIRS_AT_ONCE = 250_000


def in_pixels(truth: TrueBoxes, found: Detections) -> TrueBoxes:
    if found.box is None or (truth.relative and found.sizes is None):
        raise refusal(
            "figures of boxes need stored predictions with x1,y1,x2,y2, and img_w,img_h for YOLO labels",
            DataError,
        )
    if not truth.relative or found.sizes is None:
        return truth
    return replace(truth, box=truth.box * np.tile(found.sizes[truth.case], 2), relative=False)


class Matcher:
    """It takes the `most` best detections of a class in an image, or all of them."""

    def __init__(
        self, found: Detections, truth: TrueBoxes, classes: int, most: int | None = MOST_DETECTIONS
    ) -> None:
        self._found, self._truth, self._classes = found, in_pixels(truth, found), classes
        assert found.box is not None
        ranked = np.lexsort((-found.score, found.label))  # Tied scores stay in the order of the images.
        contest = found.case.astype(np.int64) * classes + found.label  # One class in one image.
        by_contest = ranked[np.argsort(contest[ranked], kind="stable")]
        is_listed = np.empty(len(ranked), bool)
        is_listed[by_contest] = _places(contest[by_contest]) < (most or len(ranked))
        self._ranked, listed = ranked[is_listed[ranked]], by_contest[is_listed[by_contest]]
        true_contest = truth.case.astype(np.int64) * classes + truth.label
        at, self._true, self._iou = _overlaps(found.box[listed], contest[listed], self._truth, true_contest)
        # A pair is a contender and a true box. Only the contenders of one contest need to take turns.
        at, self._contender = np.unique(at, return_inverse=True)
        self.contenders = listed[at]  # The rows of `found` that overlap some true box enough.
        self._turn = _places(contest[self.contenders])[self._contender]

    def partners(self, is_sought: np.ndarray) -> np.ndarray:
        """By contender and threshold: its true box, or -1. A sought box is preferred to any other."""
        order = np.lexsort((-self._true, -self._iou, ~is_sought[self._true], self._contender, self._turn))
        partners = np.full((len(self.contenders), len(IOU_THRESHOLDS)), -1, np.int32)
        is_free = np.ones((len(is_sought), len(IOU_THRESHOLDS)), bool)
        for pairs in np.split(order, np.flatnonzero(np.diff(self._turn[order])) + 1):
            is_open = is_free[self._true[pairs]] & (self._iou[pairs, None] >= IOU_THRESHOLDS)
            threshold, at = np.nonzero(is_open.T)
            contender, true = self._contender[pairs[at]], self._true[pairs[at]]
            best = (np.diff(contender, prepend=-1) != 0) | (np.diff(threshold, prepend=-1) != 0)
            partners[contender[best], threshold[best]] = true[best]
            is_free[true[best], threshold[best]] = self._truth.crowd[true[best]]
        return partners

    def matches(self, areas: tuple[float, float] = ANY_AREA) -> list[Matches]:
        """A true box outside `areas` counts neither way, and nor does a stray detection outside them."""
        found, truth = self._found, self._truth
        assert found.box is not None
        is_sought, is_inside = ~truth.crowd & _is_within(truth.box, areas), _is_within(found.box, areas)
        partners = self.partners(is_sought).T
        hit, ignored = np.zeros((2, len(partners), len(is_inside)), bool)
        hit[:, self.contenders] = np.append(is_sought, False)[partners]
        ignored[:, self.contenders] = partners >= 0
        ignored = (ignored | ~is_inside) & ~hit
        rows = self._ranked[(is_inside | hit.any(axis=0))[self._ranked]]
        starts = np.searchsorted(found.label[rows], np.arange(1, self._classes))
        return [
            Matches(
                image=found.case[own],
                hits=list(map(np.flatnonzero, hit.take(own, axis=1))),
                ignored=list(map(np.flatnonzero, ignored.take(own, axis=1))),
                true_image=truth.case[(truth.label == label) & is_sought],
                score=found.score[own],
            )
            for label, own in enumerate(np.split(rows, starts))
        ]


def _places(ordered: np.ndarray) -> np.ndarray:
    """How many equal values stand before each."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)


def _overlaps(
    boxes: np.ndarray, contest: np.ndarray, truth: TrueBoxes, true_contest: np.ndarray
) -> list[np.ndarray]:
    """The box, the true box and the IoU of each pair in a contest that reaches the lowest threshold."""
    order = np.argsort(true_contest, kind="stable")
    first, end = (np.searchsorted(true_contest[order], contest, side) for side in ("left", "right"))
    parts, share = [], np.cumsum(end - first) // PAIRS_AT_ONCE
    for some in np.split(np.arange(len(boxes)), np.flatnonzero(np.diff(share)) + 1):
        at = np.repeat(some, end[some] - first[some])
        true = order[first[at] + _places(at)]
        own, other = boxes[at].astype(float), truth.box[true].astype(float)
        sides = np.minimum(own[:, 2:], other[:, 2:]) - np.maximum(own[:, :2], other[:, :2])
        shared = _area(sides.clip(min=0))
        own_area, other_area = (_area(box[:, 2:] - box[:, :2]) for box in (own, other))
        whole = np.where(truth.crowd[true], own_area, own_area + other_area - shared)
        iou = np.divide(shared, whole, out=np.zeros(len(at)), where=shared > 0)
        parts.append([column[iou >= IOU_THRESHOLDS[0]] for column in (at, true, iou)])
    return list(map(np.concatenate, zip(*parts, strict=True)))


def _area(sides: np.ndarray) -> np.ndarray:
    return sides[:, 0] * sides[:, 1]


def _is_within(boxes: np.ndarray, areas: tuple[float, float]) -> np.ndarray:
    area = _area(np.subtract(boxes[:, 2:], boxes[:, :2], dtype=float))
    return (areas[0] <= area) & (area <= areas[1])
