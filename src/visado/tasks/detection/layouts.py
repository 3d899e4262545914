"""From a detector's raw outputs to its boxes, for each layout."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from visado.errors import refusal
from visado.plan.model_spec import ModelSpec
from visado.tasks.raw import ROUNDING, Raw, Shape, finite, in_unit_range, offered, only_fitting, softmax

MAX_DETECTIONS = 300
MAX_NMS_CANDIDATES = 30_000
BOXES = {
    "yolo-end2end": ("xyxy", "pixels"),
    "yolo-v8": ("cxcywh", "pixels"),
    "yolo-v5": ("cxcywh", "pixels"),
    "rt-detr": ("cxcywh", "fraction"),
    "detr": ("cxcywh", "fraction"),
}


class Candidates(NamedTuple):
    """Every row of a detector's output, before any threshold."""

    box: np.ndarray  # As the model wrote it.
    score: np.ndarray
    label: np.ndarray


def select(spec: ModelSpec, raw: Raw) -> list[np.ndarray]:
    """The output that the layout reads; for detr, the logits and then the boxes."""
    names, count = offered(spec, raw), len(spec.classes)
    heads: dict[str, Shape] = {
        "yolo-v8": (1, 4 + count, None),
        "yolo-v5": (1, None, 5 + count),
        "detr": (1, None, count + 1),
    }
    shape = heads.get(str(spec.output), (1, None, 6))
    if spec.output != "detr":
        return finite(raw, [only_fitting(spec, raw, names, shape, by_class=spec.output in heads)])
    # With three classes the logits have the shape of the boxes, and only names tell them apart.
    logits = only_fitting(spec, raw, [n for n in names if spec.output_name or "box" not in n.lower()], shape)
    rest = [name for name in raw if name != logits]
    return finite(raw, [logits, only_fitting(spec, raw, rest, (1, raw[logits].shape[1], 4))])


def box_keys(spec: ModelSpec) -> dict[str, str]:
    """The box format and units, with the defaults of the layout spelled out."""
    layout, units = BOXES[str(spec.output)]
    return {"box_format": spec.box_format or layout, "box_units": spec.box_units or units}


def candidates(spec: ModelSpec, raw: Raw) -> Candidates:
    table, *rest = (values[0].astype(np.float32, copy=False) for values in select(spec, raw))
    if spec.output == "detr":
        box, by_class = rest[0], softmax(table)[:, :-1]
    elif spec.output == "yolo-v8":
        box, by_class = table[:4].T, _scores(spec, table[4:]).T
    elif spec.output == "yolo-v5":
        scores = _scores(spec, table[:, 4:])
        box, by_class = table[:, :4], scores[:, 1:] * scores[:, :1]
    else:
        return Candidates(table[:, :4], _scores(spec, table[:, 4]), _labels(spec, table[:, 5]))
    return Candidates(box, by_class.max(axis=1), by_class.argmax(axis=1))


def _scores(spec: ModelSpec, values: np.ndarray) -> np.ndarray:
    if not in_unit_range(values):
        raise refusal(
            f'output = "{spec.output}" needs scores in 0..1, but they run from {values.min():.4g} to '
            f"{values.max():.4g}. Check `output`, and that the export ends in its sigmoid."
        )
    return values.clip(0, 1)


def _labels(spec: ModelSpec, values: np.ndarray) -> np.ndarray:
    labels = np.rint(values)
    if (np.abs(values - labels) > ROUNDING).any():
        raise refusal(
            f'output = "{spec.output}" needs whole class indices in the last column, but it holds fractions. '
            "Check `output`, and that the output is not quantised."
        )
    outside = labels[(labels < 0) | (labels >= len(spec.classes))]
    if outside.size:
        raise refusal(
            f"The model gives class index {outside[0]:.0f}, but has {len(spec.classes)} classes, "
            "numbered from 0. Check `classes` and `output`."
        )
    return labels.astype(np.int64)


def detections(spec: ModelSpec, raw: Raw, input_size: tuple[int, int]) -> np.ndarray:
    """Rows of x1, y1, x2, y2 in input pixels, score and class, by descending score."""
    box, score, label = candidates(spec, raw)
    kept = np.flatnonzero((score.astype(np.float64) >= spec.min_score) & (score > 0))
    kept = kept[np.argsort(-score[kept], kind="stable")]
    rows = np.column_stack([corners(spec, box[kept], input_size), score[kept], label[kept]])
    if spec.output in ("yolo-v8", "yolo-v5"):
        return _suppress(rows[:MAX_NMS_CANDIDATES], spec.iou)[:MAX_DETECTIONS]
    return rows


def checked_rows(spec: ModelSpec, rows: np.ndarray) -> np.ndarray:
    """Rows as `detections` gives them, from a user's own."""
    rows = rows.astype(np.float64) if rows.size else np.zeros((0, 6))
    if rows.shape[1:] != (6,) or not in_unit_range(rows[:, 4]) or (rows[:, 2:4] < rows[:, :2]).any():
        raise refusal(
            "`predict` must return what `run` does: rows of x1, y1, x2, y2, a score in 0..1 and a class."
        )
    rows[:, 4], rows[:, 5] = rows[:, 4].clip(0, 1), _labels(spec, rows[:, 5])
    rows = rows[(rows[:, 4] >= spec.min_score) & (rows[:, 4] > 0)]
    return rows[np.argsort(-rows[:, 4], kind="stable")]


def corners(spec: ModelSpec, box: np.ndarray, input_size: tuple[int, int]) -> np.ndarray:
    """Boxes as x1, y1, x2, y2 in input pixels."""
    usual_format, usual_units = BOXES[str(spec.output)]
    first, second = box[:, :2].astype(np.float64), box[:, 2:].astype(np.float64)
    match spec.box_format or usual_format:
        case "yxyx":
            first, second = first[:, ::-1], second[:, ::-1]
        case "xywh":
            second = first + second
        case "cxcywh":
            first, second = first - second / 2, first + second / 2
    unit = input_size[::-1] if (spec.box_units or usual_units) == "fraction" else (1, 1)
    return np.hstack([first * unit, second * unit])


def _suppress(rows: np.ndarray, iou: float) -> np.ndarray:
    """NMS within each class, keeping the order of the rows."""
    import cv2

    rectangles = np.hstack([rows[:, :2], rows[:, 2:4] - rows[:, :2]])
    keep = np.zeros(len(rows), bool)
    for label in np.unique(rows[:, 5]):
        members = np.flatnonzero(rows[:, 5] == label)
        survivors = cv2.dnn.NMSBoxes(rectangles[members].tolist(), rows[members, 4].tolist(), 0, iou)
        keep[members[np.asarray(survivors, int)]] = True
    return rows[keep]


def require_declared_units(spec: ModelSpec, answers: Sequence[Raw]) -> None:
    found = [candidates(spec, raw) for raw in answers]
    boxes = np.abs(np.concatenate([each.box[each.score > 0] for each in found]))
    units = box_keys(spec)["box_units"]
    if not boxes.any():
        return
    typical = np.median(boxes[boxes > 0])  # Single boxes may reach far outside the image.
    seen = "fraction" if typical <= 1.5 else "pixels"
    if seen != units:
        raise refusal(
            f"The boxes are read as {units}, but their median value is {typical:.4g}. "
            f'Check `output`, or set box_units = "{seen}".'
        )
