"""From a detector's raw outputs to its boxes, for each layout."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from visado.errors import refusal
from visado.plan.model_spec import BOX_FIELDS, ModelSpec
from visado.tasks.detection import heads, listed_boxes
from visado.tasks.detection.matching import FULL_LIST
from visado.tasks.raw import (
    ROUNDING,
    Probes,
    Raw,
    Shape,
    ending_of,
    finite,
    in_unit_range,
    offered,
    only_fitting,
)

MAX_NMS_CANDIDATES = 30_000
BOXES = {
    "yolo-end2end": ("xyxy", "pixels"),
    "yolo-v8": ("cxcywh", "pixels"),
    "yolo-v5": ("cxcywh", "pixels"),
    "rt-detr": ("cxcywh", "fraction"),
    "detr": ("cxcywh", "fraction"),
    "detr-sigmoid": ("cxcywh", "fraction"),
    "yolox": ("cxcywh", "pixels"),
    "detections": ("xyxy", "pixels"),
}
LARGEST_FRACTION = 1.5  # Of a median, since single boxes may reach far outside the image.


class Candidates(NamedTuple):
    """Every row of a detector's output, before any threshold."""

    box: np.ndarray  # As the model wrote it.
    score: np.ndarray
    label: np.ndarray
    by_class: np.ndarray | None = None  # Every class's score, where the head has them.


def select(spec: ModelSpec, raw: Raw) -> list[np.ndarray]:
    """The outputs that the layout reads; for a DETR, the logits and then the boxes."""
    if spec.output == "detections":
        return finite(raw, list(listed_boxes.stated(spec, raw)))
    names, count, advice = offered(spec, raw), len(spec.classes), partial(_other_layout, spec, raw)
    by_layout: dict[str, Shape] = {
        "yolo-v8": (1, 4 + count, None),
        "yolo-v5": (1, None, 5 + count),
        "yolox": (1, None, 5 + count),
        "detr": (1, None, count + 1),
        "detr-sigmoid": (1, None, count),
    }
    shape = by_layout.get(str(spec.output), (1, None, 6))
    if spec.output not in ("detr", "detr-sigmoid"):
        return finite(raw, [only_fitting(spec, raw, names, shape, None, spec.output in by_layout, advice)])

    def has_spare_column(values: np.ndarray) -> bool:
        return values.ndim == 3 and values.shape[::2] in ((1, count), (1, count + 1))

    # With four columns the logits have the shape of the boxes, and only names tell them apart.
    scored = [name for name in names if spec.output_name or not names_boxes(name)]
    scored = [name for name in scored if name in ("logits", "pred_logits")] or scored
    fits = has_spare_column if spec.output == "detr-sigmoid" else None
    logits = only_fitting(spec, raw, scored, shape, fits, advice=advice)
    rest = [name for name in raw if name != logits]
    rest = ["pred_boxes"] if "pred_boxes" in rest else list(filter(names_boxes, rest)) or rest
    return finite(raw, [logits, only_fitting(spec, raw, rest, (1, raw[logits].shape[1], 4), advice=advice)])


def names_boxes(output: str) -> bool:
    return "box" in output.lower() or output == "dets"


def _other_layout(spec: ModelSpec, raw: Raw) -> str:
    shapes = {name: values.shape for name, values in raw.items()}
    if usual := listed_boxes.usual_fields(shapes):
        return f'Set output = "detections" and {listed_boxes.as_toml(usual)}.'
    scored = [shape[-1] for name, shape in shapes.items() if len(shape) == 3 and not names_boxes(name)]
    if spec.output == "detr" and len(spec.classes) in scored:
        return 'It has no column for "no object": set output = "detr-sigmoid", or check `classes`.'
    return (
        "Check `output`, `classes` and `output_name`. For a list of boxes in another form, set output = "
        '"detections" and name its columns in `fields`. Any other head needs a `decode` function.'
    )


def box_keys(spec: ModelSpec) -> dict[str, str]:
    """The box format and units, with the defaults of the layout spelled out."""
    usual, units = BOXES[str(spec.output)]
    box_format = listed_boxes.box_format(spec) if spec.output == "detections" else usual
    return {"box_format": spec.box_format or box_format, "box_units": spec.box_units or units}


def candidates(spec: ModelSpec, raw: Raw) -> Candidates:
    if spec.output == "detections":
        return _listed(spec, listed_boxes.columns(spec, raw))
    selected = select(spec, raw)
    table, *rest = (values[0].astype(np.float32, copy=False) for values in selected)
    if rest and (ending := ending_of(raw, selected[0])) in ("sigmoid", "softmax"):
        raise refusal(
            f'output = "{spec.output}" reads logits, but the graph already applies a {ending}. Export it '
            'without, or set output = "detections", box_units = "fraction" and `fields` with "scores".'
        )
    if spec.output == "detr-sigmoid":
        query, score, label = heads.best_pairs(spec, table)
        return Candidates(rest[0][query], score, label)
    if spec.output == "detr":
        heads.require_softmax_head(table)
        box, by_class = rest[0], softmax(table, axis=-1)[:, :-1]
    elif spec.output == "yolo-v8":
        box, by_class = table[:4].T, _scores(spec, table[4:]).T
    elif spec.output in ("yolo-v5", "yolox"):
        scores = _scores(spec, table[:, 4:])
        box, by_class = table[:, :4], scores[:, 1:] * scores[:, :1]
        if spec.output == "yolo-v5":
            heads.require_decoded(box)
    else:
        return Candidates(table[:, :4], _scores(spec, table[:, 4]), _labels(spec, table[:, 5]))
    return Candidates(box, by_class.max(axis=1), by_class.argmax(axis=1), by_class)


def _listed(spec: ModelSpec, columns: dict[str, np.ndarray]) -> Candidates:
    box = np.column_stack([columns[name] for name in BOX_FIELDS[listed_boxes.box_format(spec)]])
    score = columns.get("score", np.ones(len(box), np.float32))
    if "scores" in columns:
        by_class = _scores(spec, columns["scores"]) * _scores(spec, score)[:, None]
        return Candidates(box, by_class.max(axis=1), by_class.argmax(axis=1))
    if "class" not in columns and len(spec.classes) > 1:
        raise refusal(f"`fields` names no `class`, but there are {len(spec.classes)} `classes`. Add it.")
    label = columns.get("class", np.zeros(len(box)))
    real = (label != -1) | (score > 0)  # Some exporters pad their list with the class -1.
    return Candidates(box[real], _scores(spec, score[real]), _labels(spec, label[real]))


def _keys_to_check(spec: ModelSpec) -> str:
    return "`fields`" if spec.output == "detections" else "`output`"


def _scores(spec: ModelSpec, values: np.ndarray) -> np.ndarray:
    if not in_unit_range(values):
        raise refusal(
            f'output = "{spec.output}" needs scores in 0..1, but they run from {values.min():.4g} to '
            f"{values.max():.4g}. Check {_keys_to_check(spec)}, and that the export ends in its sigmoid."
        )
    return values.clip(0, 1)


def _labels(spec: ModelSpec, values: np.ndarray) -> np.ndarray:
    labels = np.rint(values)
    if (np.abs(values - labels) > ROUNDING).any():
        raise refusal(
            f'output = "{spec.output}" needs whole class indices, but it holds fractions. '
            f"Check {_keys_to_check(spec)}, and that the output is not quantised."
        )
    outside = labels[(labels < 0) | (labels >= len(spec.classes))]
    if outside.size:
        raise refusal(
            f"The model gives class index {outside[0]:.0f}, but has {len(spec.classes)} classes, "
            f"numbered from 0. Check `classes` and {_keys_to_check(spec)}. If the model counts from 1, "
            'put "background" first, and list it under `ignore`.'
        )
    return labels.astype(np.int64)


def detections(
    spec: ModelSpec,
    raw: Raw,
    input_size: tuple[int, int],
    every_class: bool = False,
    probes: Probes = tuple,
    faint: bool = False,
) -> np.ndarray:
    """Rows of x1, y1, x2, y2 in input pixels, score and class, by descending score.

    With `faint`, the best box of each class that does not reach min_score follows them. AUC ranks by it.
    """
    box, score, label, by_class = candidates(spec, raw)
    if every_class and by_class is not None and spec.output in ("yolo-v8", "yolo-v5"):
        row, label = np.nonzero(by_class >= spec.min_score)
        box, score = box[row], by_class[row, label]
    if spec.output == "yolox":
        box = heads.yolox_boxes(spec, box, input_size)
    kept = np.flatnonzero((score.astype(np.float64) >= spec.min_score) & (score > 0))
    kept = kept[np.argsort(-score[kept], kind="stable")]
    # The faintest boxes may be anywhere, and one odd box proves nothing, so other pictures have a say.
    if not every_class and _units_fault(spec, box[kept]):
        require_declared_units(spec, [raw, *probes()])
    rows = np.column_stack([corners(spec, box[kept], input_size), score[kept], label[kept]])
    if spec.needs_nms:
        rows = _suppress(rows[:MAX_NMS_CANDIDATES], spec.iou)[:FULL_LIST]
    if not faint:
        return rows
    best = _faint(score, label, spec.min_score)
    return np.vstack(
        [rows, np.column_stack([corners(spec, box[best], input_size), score[best], label[best]])]
    )


def _faint(score: np.ndarray, label: np.ndarray, min_score: float) -> np.ndarray:
    """The best row of each class whose scores are all below `min_score`, by descending score."""
    np.maximum.at(top := np.zeros(label.max(initial=0) + 1), label, score.astype(np.float64))
    tied = np.flatnonzero((score == top[label]) & (score > 0) & (top < min_score)[label])
    best = tied[np.unique(label[tied], return_index=True)[1]]
    return best[np.argsort(-score[best], kind="stable")]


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
    keys = box_keys(spec)
    first, second = box[:, :2].astype(np.float64), box[:, 2:].astype(np.float64)
    match keys["box_format"]:
        case "yxyx":
            first, second = first[:, ::-1], second[:, ::-1]
        case "xywh":
            second = first + second
        case "cxcywh":
            first, second = first - second / 2, first + second / 2
    unit = input_size[::-1] if keys["box_units"] == "fraction" else (1, 1)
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
    if spec.output == "yolox":
        return  # Its boxes are in cells.
    found = [candidates(spec, raw) for raw in answers]
    if fault := _units_fault(spec, np.concatenate([each.box[each.score > 0] for each in found])):
        raise refusal(fault)


def _units_fault(spec: ModelSpec, box: np.ndarray) -> str | None:
    if not (values := np.abs(box[box != 0])).size:
        return None
    typical, units = np.median(values), box_keys(spec)["box_units"]
    seen = "fraction" if typical <= LARGEST_FRACTION else "pixels"
    if seen == units or (values == 1).all():  # The first pixel and the whole image are written alike.
        return None
    other = ' For a YOLOX head, set output = "yolox".' * (spec.output == "yolo-v5" and seen == "fraction")
    return (
        f"The boxes are read as {units}, but their median value is {typical:.4g}. "
        f'Check `output`, or set box_units = "{seen}".{other}'
    )
