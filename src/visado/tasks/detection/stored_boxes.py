"""A detector's stored predictions: a row a detection, or a row an image with each class's top score."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from visado.datasets.cases import CORNERS, Cases
from visado.datasets.predictions import NO_CLASS, PredictionTable, Rows
from visado.datasets.repeats import count_repeats
from visado.datasets.sheets import Sheet
from visado.errors import DataError, some
from visado.plan.model_spec import ModelSpec
from visado.tasks.detection.coco_results import read_results
from visado.tasks.detection.detections import Detections

SIZE = ("img_w", "img_h")
_NEEDS_ROW = "An image with no detection needs a row too, with {}."


def read_detections(path: Path, cases: Cases, model: ModelSpec, excluded: Collection[str] = ()) -> Detections:
    if path.suffix.lower() == ".json":
        return _long(*read_results(path, cases), CORNERS, cases, model)
    table = PredictionTable(path, cases, excluded, model.classes, optional=model.ignore)
    if table.is_long:
        extras = [*_all_or_none(table.sheet, CORNERS), *_all_or_none(table.sheet, SIZE)]
        rows, label = table.long(extras, no_class=True, hint=_NEEDS_ROW.format("class -1"))
        return _long(rows, label, extras, cases, model)
    columns = table.class_columns()
    rows = table.wide(columns.values(), hint=_NEEDS_ROW.format("scores of 0"))
    scores = rows.numbers
    _check_scores(rows, scores, rows.case >= 0)
    case, column = np.nonzero((scores >= model.min_score) & (scores > 0))
    label = np.array(list(columns), np.int32)[column]
    return Detections(len(cases), case.astype(np.int32), label, scores[case, column], top_only=True)


def _all_or_none(sheet: Sheet, names: Sequence[str]) -> Sequence[str]:
    absent = [name for name in names if sheet.find(name) is None]
    if 0 < len(absent) < len(names):
        raise DataError(f"{sheet.path} lacks the column {some(absent)}: give all of {some(names)}, or none.")
    return () if absent else names


def _check_scores(rows: Rows, scores: np.ndarray, counted: np.ndarray) -> None:
    missing = "a score is empty or not a number, or the row is truncated. Write the predictions again."
    rows.refuse(counted & np.isnan(scores).any(axis=1), missing)
    outside = (
        "a score is outside 0 to 1. Save fractions; for a classifier's logits, set the model's `output`."
    )
    rows.refuse(counted & ((scores < 0) | (scores > 1)).any(axis=1), outside)


def _long(rows: Rows, label: np.ndarray, extras: Sequence[str], cases: Cases, model: ModelSpec) -> Detections:
    cases.note("stored detections that repeat another, all kept", count_repeats(rows, label))
    detected = (label != NO_CLASS) & (rows.case >= 0)
    score = rows.numbers[:, 0]
    _check_scores(rows, rows.numbers[:, :1], detected)
    kept = np.flatnonzero(detected & (score >= model.min_score))
    kept = kept[np.argsort(rows.case[kept], kind="stable")]
    box = _boxes(rows, detected)[kept] if CORNERS[0] in extras else None
    sizes = _sizes(rows, detected, len(cases)) if SIZE[0] in extras else None
    return Detections(len(cases), rows.case[kept], label[kept], score[kept], box, sizes)


def _boxes(rows: Rows, detected: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        box = rows.numbers[:, 1:5].astype(np.float32)
    missing = "a corner of the box is empty or not a plain number, or the row is truncated."
    rows.refuse(detected & ~np.isfinite(box).all(axis=1), missing)
    inverted = "the box is inverted. x1,y1 is its top left corner and x2,y2 its bottom right, not its size."
    rows.refuse(detected & (box[:, 2:] < box[:, :2]).any(axis=1), inverted)
    if box.max(where=detected[:, None], initial=0) <= 1 and (box[detected] % 1).any():
        raise DataError(
            f"{rows.path}: every box lies within 0 to 1. Give x1,y1,x2,y2 in the image's own pixels."
        )
    return box


def _sizes(rows: Rows, detected: np.ndarray, cases: int) -> np.ndarray | None:
    """None if an image with no detection leaves its size out."""
    size = rows.numbers[:, -2:]
    given = ((size >= 1) & (size < 2**31) & (np.floor(size) == size)).all(axis=1) & (rows.case >= 0)
    rows.refuse(detected & ~given, "img_w or img_h is not a whole number of pixels, or the row is truncated.")
    sizes = np.zeros((cases, 2), np.int32)
    for side in (0, 1):
        sizes[rows.case[given], side] = size[given, side]
        differing = rows.case[given & (sizes[rows.case, side] != size[:, side])]
        rows.refuse(np.isin(rows.case, differing), "img_w or img_h differs between the rows of one image.")
    return sizes if sizes.all() else None
