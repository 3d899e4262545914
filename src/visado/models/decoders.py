"""From one image's raw outputs to detections or probabilities. Pure functions.

Everything is checked before any threshold, because NaN >= tau is false and would read as a healthy image.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from visado.errors import ModelError, some, unknown
from visado.plan.schema import ModelSpec

Raw = Mapping[str, np.ndarray]  # By output name, with a batch of one.

MAX_DETECTIONS = 300
MAX_NMS_CANDIDATES = 30_000
ROUNDING = 1e-3  # How far float arithmetic may push a score out of 0..1, or a class off its integer.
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


def refusal(cause: str) -> ModelError:
    """A fault whose cause names no file, so the report may print it whole."""
    return ModelError(cause, public=cause)


def select(spec: ModelSpec, raw: Raw) -> list[np.ndarray]:
    """The finite output that the layout reads; for detr, the logits and then the boxes."""
    if spec.output is None or not spec.classes:
        key = "output" if spec.output is None else "classes"
        raise refusal(f"The model's metadata does not give `{key}`. State it in the plan.")
    if spec.output_name is not None and spec.output_name not in raw:
        raise refusal(f"`output_name`: {unknown('output', spec.output_name, raw)}")
    shape = _shape(spec)
    if spec.output == "detr":
        # With three classes the logits have the shape of the boxes, and only names tell them apart.
        others = [name for name in raw if "box" not in name.lower()]
        logits = _only(spec, raw, [spec.output_name] if spec.output_name else others, shape)
        rest = [name for name in raw if name != logits]
        names = [logits, _only(spec, raw, rest, (1, raw[logits].shape[1], 4))]
    else:
        names = [_only(spec, raw, [spec.output_name] if spec.output_name else list(raw), shape)]
    for name in names:
        if not np.isfinite(raw[name]).all():
            raise refusal(
                f"The model's output {name!r} holds NaN or infinity. "
                "In an fp16 export this is usually an overflow: keep that layer in fp32."
            )
    return [raw[name] for name in names]


def _shape(spec: ModelSpec) -> tuple[int | None, ...]:
    count = len(spec.classes)
    if spec.is_classifier:
        return 1, count
    raw_heads = {
        "yolo-v8": (1, 4 + count, None),
        "yolo-v5": (1, None, 5 + count),
        "detr": (1, None, count + 1),
    }
    return raw_heads.get(str(spec.output), (1, None, 6))


def _fits(spec: ModelSpec, values: np.ndarray, shape: tuple[int | None, ...]) -> bool:
    if values.dtype.kind != "f":
        return False
    if spec.is_classifier:
        return values.squeeze().shape == shape[1:] or (values.size == 1 and shape[1] == 2)
    sides = zip(shape, values.shape, strict=False)
    return values.ndim == len(shape) and all(wanted in (None, found) for wanted, found in sides)


def _only(spec: ModelSpec, raw: Raw, names: list[str], shape: tuple[int | None, ...]) -> str:
    fitting = [name for name in names if _fits(spec, raw[name], shape)]
    if len(fitting) > 1:
        raise refusal(f"Several outputs fit {spec.output!r}: {some(fitting)}. Choose one with `output_name`.")
    if not fitting:
        wanted = ", ".join(str(side or "N") for side in shape)
        found = some(f"{name} {values.dtype} {list(values.shape)}" for name, values in raw.items())
        counted = "" if spec.output in ("yolo-end2end", "rt-detr") else f" with {len(spec.classes)} classes"
        raise refusal(
            f'output = "{spec.output}"{counted} needs a float output of shape '
            f"[{wanted}], but the model gives {found}. Check `output`, `classes` and `output_name`."
        )
    return fitting[0]


def probabilities(spec: ModelSpec, raw: Raw) -> np.ndarray:
    values = select(spec, raw)[0].astype(np.float64).ravel()
    if spec.output == "logits":
        return _softmax(np.append(0, values) if values.size == 1 else values)
    if values.size == 1:
        values = np.append(1 - values, values)
    if not is_distribution(values):
        fix = (
            "Quantisation may have collapsed it."
            if not values.any()
            else 'For logits, set output = "logits".'
        )
        raise refusal(
            'output = "probabilities" needs values in 0..1 that sum to 1, but the output runs from '
            f"{values.min():.4g} to {values.max():.4g} and sums to {values.sum():.4g}. {fix}"
        )
    values = values.clip(0, 1)
    return values / values.sum()


def is_distribution(values: np.ndarray) -> bool:
    """In 0..1 and summing to 1, as nearly as fp16 or int8 can."""
    values = values.astype(np.float64)
    if not _in_unit_range(values):
        return False
    is_8_bit = any(np.abs(values * steps - np.rint(values * steps)).max() < ROUNDING for steps in (255, 256))
    rounded_away = min(values.size / 510, 0.5) if is_8_bit else 0
    return bool(abs(values.sum() - 1) <= 0.01 + rounded_away)


def _in_unit_range(values: np.ndarray) -> bool:
    return bool(values.min(initial=0) >= -ROUNDING and values.max(initial=0) <= 1 + ROUNDING)


def _softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def undo_softmax(rows: np.ndarray) -> np.ndarray:
    """What each row was before its softmax, if it summed to 1: a softmax loses only a constant."""
    logs = np.log(rows.clip(1e-300))
    return logs - logs.mean(axis=1, keepdims=True) + 1 / rows.shape[1]


def candidates(spec: ModelSpec, raw: Raw) -> Candidates:
    table, *rest = (values[0].astype(np.float32, copy=False) for values in select(spec, raw))
    if spec.output == "detr":
        box, by_class = rest[0], _softmax(table)[:, :-1]
    elif spec.output == "yolo-v8":
        box, by_class = table[:4].T, _scores(spec, table[4:]).T
    elif spec.output == "yolo-v5":
        scores = _scores(spec, table[:, 4:])
        box, by_class = table[:, :4], scores[:, 1:] * scores[:, :1]
    else:
        return Candidates(table[:, :4], _scores(spec, table[:, 4]), _labels(spec, table[:, 5]))
    return Candidates(box, by_class.max(axis=1), by_class.argmax(axis=1))


def _scores(spec: ModelSpec, values: np.ndarray) -> np.ndarray:
    if not _in_unit_range(values):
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
