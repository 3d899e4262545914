"""Detectors that list their boxes, in the outputs and columns that the plan's `fields` names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from visado.datasets.cases import CORNERS
from visado.errors import refusal, unknown
from visado.plan.model_spec import BOX_FIELDS, ModelSpec
from visado.tasks.raw import Raw, Shape, described, finite, offered

Fields = Mapping[str, Sequence[str]]

PLAIN = (*CORNERS, "score", "class")
# By the output names that exporters use.
USUAL_FIELDS: list[Fields] = [
    {"dets": (*CORNERS, "score"), "labels": ("class",)},
    {"boxes": tuple(CORNERS), "labels": ("class",), "scores": ("score",)},
    {
        "num_dets": ("count",),
        "det_boxes": tuple(CORNERS),
        "det_scores": ("score",),
        "det_classes": ("class",),
    },
    {
        "num_detections": ("count",),
        "detection_boxes": ("y1", "x1", "y2", "x2"),
        "detection_scores": ("score",),
        "detection_classes": ("class",),
    },
]


def usual_fields(shapes: Mapping[str, Shape]) -> Fields | None:
    def fits(name: str, columns: Sequence[str]) -> bool:
        return name in shapes and (len(columns) == 1 or shapes[name][-1:] in ((len(columns),), (None,)))

    return next((fields for fields in USUAL_FIELDS if all(fits(*field) for field in fields.items())), None)


def evident_keys(shapes: Mapping[str, Shape], inputs: Sequence[str]) -> dict[str, Any]:
    """Only names tell: a last axis of 6 fits several layouts."""
    rows = [name for name, shape in shapes.items() if len(shape) == 2 and shape[1] == 6]
    fields = usual_fields(shapes)
    if "scale_factor" in inputs and len(rows) == 1:  # PaddleDetection
        fields = {rows[0]: ("class", "score", *CORNERS)}
    units = {"box_units": "fraction"} if "detection_boxes" in shapes else {}
    return {"output": "detections", "fields": fields, **units} if fields else {}


def as_toml(fields: Fields) -> str:
    tables = (f"{name} = {list(columns)}".replace("'", '"') for name, columns in fields.items())
    return f"fields = {{ {', '.join(tables)} }}"


def box_format(spec: ModelSpec) -> str:
    named = {column for columns in spec.fields.values() for column in columns} if spec.fields else {*PLAIN}
    return next(name for name, columns in BOX_FIELDS.items() if named >= set(columns))


def stated(spec: ModelSpec, raw: Raw) -> Fields:
    names = offered(spec, raw)
    if spec.fields:
        for name in spec.fields.keys() - raw.keys():
            raise refusal(f"`fields`: {unknown('output', name, raw)}")
        return spec.fields
    if len(names) == 1 and (raw[names[0]].shape[-1:] == (6,) or not raw[names[0]].size):
        return {names[0]: PLAIN}
    usual = usual_fields({name: values.shape for name, values in raw.items()})
    raise refusal(
        f'output = "detections" needs `fields`, which names the columns of {described(raw)}. '
        f"{'These look like' if usual else 'For example'}: {as_toml(usual or USUAL_FIELDS[0])}"
    )


def columns(spec: ModelSpec, raw: Raw) -> dict[str, np.ndarray]:
    """Each named column, with a value for each real row. `scores` has one for each class."""
    fields = stated(spec, raw)
    found: dict[str, np.ndarray] = {}
    for (name, named), values in zip(fields.items(), finite(raw, list(fields)), strict=True):
        widths = [len(spec.classes) if column == "scores" else 1 for column in named]
        parts = np.split(_table(name, values, sum(widths)), np.cumsum(widths)[:-1], axis=1)
        found |= {
            key: part if key == "scores" else part[:, 0] for key, part in zip(named, parts, strict=True)
        }
    found.pop("_", None)
    count, rows = found.pop("count", None), {len(values) for values in found.values()}
    if len(rows) > 1:
        raise refusal(f"The outputs under `fields` differ in their number of rows: {described(raw)}.")
    if count is None:
        return found
    if count.shape != (1,) or count[0] % 1 or not 0 <= count[0] <= min(rows):
        raise refusal(f"The `count` of `fields` must be one whole number, up to the {min(rows)} rows.")
    return {key: values[: int(count[0])] for key, values in found.items()}


def _table(name: str, values: np.ndarray, width: int) -> np.ndarray:
    """Rows of this width. A batch axis is optional, and so is a last axis of one."""
    rows = values.shape[:-1] if values.shape[-1:] == (width,) else values.shape
    fits = (width == 1 or values.shape[-1:] == (width,)) and all(side == 1 for side in rows[:-1])
    if values.size and not fits:
        raise refusal(
            f"`fields` names {width} columns for {name!r}, whose shape is {list(values.shape)}. "
            'Name each entry of its last axis, with "_" for those to skip. `scores` stands for one a class.'
        )
    return values.reshape(-1, width).astype(np.float32)
