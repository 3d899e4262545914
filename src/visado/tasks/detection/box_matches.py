"""Which detections found a true box, as the COCO evaluator hotcoco decides it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from visado.datasets.cases import TrueBoxes
from visado.errors import DataError
from visado.stats.average_precision import Matches
from visado.tasks.detection.detections import Detections
from visado.tasks.ranked_question import MOST_DETECTIONS

IOU_THRESHOLDS = 10  # COCO's 0.50, 0.55, ... 0.95.
ANY_AREA = (0, 1e10)
BOXES_AT_ONCE = 100_000  # The evaluator takes about a kilobyte for each.


class _Matched(NamedTuple):
    """Per detection."""

    image: np.ndarray
    label: np.ndarray
    score: np.ndarray
    hit: np.ndarray  # A column for each IoU threshold.
    ignored: np.ndarray


def in_pixels(truth: TrueBoxes, found: Detections) -> TrueBoxes:
    if found.box is None or (truth.relative and found.sizes is None):
        reason = "figures of boxes need stored predictions with x1,y1,x2,y2, and img_w,img_h for YOLO labels"
        raise DataError(reason, reason)
    if not truth.relative or found.sizes is None:
        return truth
    return replace(truth, box=truth.box * np.tile(found.sizes[truth.case], 2), relative=False)


def match_boxes(
    found: Detections,
    truth: TrueBoxes,
    classes: int,
    most: int = MOST_DETECTIONS,
    areas: tuple[float, float] = ANY_AREA,
) -> list[Matches]:
    """A true box outside `areas` counts neither way, and nor does a stray detection outside them."""
    true_xywh = _xywh(in_pixels(truth, found).box)
    area = true_xywh[:, 2] * true_xywh[:, 3]
    is_sought = ~truth.crowd & (areas[0] <= area) & (area <= areas[1])
    if areas != ANY_AREA:  # A class with no box of this size is in no mean.
        found = found.where(np.isin(found.label, truth.label[is_sought]))
    parts = [
        _as_arrays(_entries(some, truth, true_xywh, classes, most, areas)) for some in _by_whole_images(found)
    ]
    matched = _Matched(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.lexsort((matched.image, -matched.score, matched.label))
    starts = np.searchsorted(matched.label[order], np.arange(1, classes))
    return [
        Matches(
            image=matched.image[own],
            hits=[np.flatnonzero(column) for column in (matched.hit[own] & ~matched.ignored[own]).T],
            ignored=[np.flatnonzero(column) for column in matched.ignored[own].T],
            true_image=truth.case[(truth.label == label) & is_sought],
            score=matched.score[own],
        )
        for label, own in enumerate(np.split(order, starts))
    ]


def pairings(
    found: Detections, truth: TrueBoxes, classes: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Rows of `found`, and by IoU threshold: the true box that each found or -1, and if it is a crowd."""
    true_xywh, before = _xywh(in_pixels(truth, found).box), 0
    for some in _by_whole_images(found):
        entries = _entries(some, truth, true_xywh, classes, max(len(some.case), 1), ANY_AREA)
        rows = np.array([number - 1 for entry in entries for number in entry["dtIds"]], int)
        yield before + rows, _joined(entries, "dtMatches", int).T - 1, _joined(entries, "dtIgnore", bool).T
        before += len(some.case)


def _by_whole_images(found: Detections) -> Iterator[Detections]:
    cuts = np.unique(np.searchsorted(found.case, found.case[BOXES_AT_ONCE::BOXES_AT_ONCE]))
    return map(found.where, np.split(np.arange(len(found.case)), cuts))


def _entries(
    found: Detections,
    truth: TrueBoxes,
    true_xywh: np.ndarray,
    classes: int,
    most: int,
    areas: tuple[float, float],
) -> list[dict[str, Any]]:
    from hotcoco import COCO, COCOeval

    assert found.box is not None
    images = np.unique(found.case)
    own = np.flatnonzero(np.isin(truth.case, images))
    columns = (column[own].tolist() for column in (truth.case, truth.label, true_xywh, truth.crowd))
    annotations = [
        {
            "id": number,
            "image_id": case,
            "category_id": label,
            "bbox": box,
            "area": box[2] * box[3],
            "iscrowd": int(crowd),
        }
        for number, case, label, box, crowd in zip((own + 1).tolist(), *columns, strict=True)
    ]
    labelled = COCO(
        {
            "images": [{"id": case, "width": 1, "height": 1} for case in images.tolist()],
            "categories": [{"id": label, "name": str(label)} for label in range(classes)],
            "annotations": annotations,
        }
    )
    detected = labelled.load_res(np.column_stack([found.case, _xywh(found.box), found.score, found.label]))
    evaluator = COCOeval(labelled, detected, "bbox")
    params = evaluator.params
    params.max_dets, params.area_rng, params.area_rng_lbl = [most], [list(areas)], ["all"]
    evaluator.params = params
    evaluator.evaluate()
    return [entry for entry in evaluator.eval_imgs if entry and entry["dtScores"]]


def _as_arrays(entries: list[dict[str, Any]]) -> _Matched:
    """The evaluator has one entry for each image and class."""
    sizes = np.array([len(entry["dtScores"]) for entry in entries], int)

    def repeated(key: str) -> np.ndarray:
        return np.repeat(np.array([entry[key] for entry in entries], np.int32), sizes)

    scores = np.array([score for entry in entries for score in entry["dtScores"]])
    hit, ignored = (_joined(entries, key, bool) for key in ("dtMatched", "dtIgnore"))
    return _Matched(repeated("image_id"), repeated("category_id"), scores, hit, ignored)


def _joined(entries: list[dict[str, Any]], key: str, kind: type) -> np.ndarray:
    """Detections by IoU thresholds."""
    parts: list[np.ndarray] = [np.array(entry[key], kind).T for entry in entries]
    return np.concatenate([np.empty((0, IOU_THRESHOLDS), kind), *parts])


def _xywh(corners: np.ndarray) -> np.ndarray:
    corners = corners.astype(float)
    return np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
