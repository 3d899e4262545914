"""The keys of [model] and of a reference."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from visado.plan.class_names import ClassNames
from visado.plan.fields import REDACTED, Count, Fraction, Label, Location, Number, Section
from visado.plan.functions import Function, ModelLocation, function_name

NOT_SUPPORTED = "Instance masks, pose and oriented boxes are not supported."

Layout = Literal[
    "yolo-end2end",
    "yolo-v8",
    "yolo-v5",
    "rt-detr",
    "detr",
    "detr-sigmoid",
    "yolox",
    "detections",
    "logits",
    "probabilities",
    "labels",
    "value",
]
RAW_HEADS = ("yolo-v8", "yolo-v5", "yolox")
TaskName = Literal["classification", "detection", "multi-label", "regression", "segmentation"]
Resize = Literal["stretch", "letterbox", "center-crop", "squash", "short-side"]
Filter = Literal["opencv-linear", "opencv-area", "opencv-cubic", "pillow-bilinear", "pillow-bicubic"]
BoxFormat = Literal["xyxy", "yxyx", "xywh", "cxcywh"]
FieldName = Literal["x1", "y1", "x2", "y2", "cx", "cy", "w", "h", "score", "class", "scores", "count", "_"]
BOX_FIELDS = {
    "xyxy": ("x1", "y1", "x2", "y2"),
    "cxcywh": ("cx", "cy", "w", "h"),
    "xywh": ("x1", "y1", "w", "h"),
}
Deviation = Annotated[Number, Field(gt=0)]
Fed = Literal["height-width", "width-height"] | Number | tuple[Number, ...]
TextRedacted = PlainSerializer(lambda value: REDACTED if isinstance(value, str) else value, when_used="json")
ProviderOptions = dict[
    str, dict[str, Annotated[str | bool | int | float, TextRedacted]]
]  # Text may be a path.


def _thrice(value: Any) -> Any:
    values = value if isinstance(value, list | tuple) else [value]
    return values * 3 if len(values) == 1 else values


def _supported(task: Any) -> Any:
    if isinstance(task, str) and re.search(
        "instance|panoptic|pose|keypoint|obb|oriented|rotated", task.lower()
    ):
        raise ValueError(f"{NOT_SUPPORTED} For one class at each pixel, the task is 'segmentation'")
    return task


def _one_or_three(kind: Any) -> BeforeValidator:
    return BeforeValidator(_thrice, json_schema_input_type=kind | tuple[kind] | tuple[kind, kind, kind])


class Preprocess(Section):
    function: Function = None
    """Your own "file.py:name": it takes the decoded RGB image and returns an image, before `resize`."""
    resize: Resize
    """How an image is fitted to the model's input."""
    filter: Filter = "opencv-linear"
    """The interpolation. OpenCV and Pillow give different pixels."""
    channels: Literal["rgb", "bgr", "grey"] = "rgb"
    """The channels that the model takes. Default: rgb, or grey where it takes one."""
    mean: Annotated[tuple[Number, Number, Number], _one_or_three(Number)] = (0, 0, 0)
    """Subtracted after scaling to 0..1, in the order of `channels`. One number stands for all."""
    std: Annotated[tuple[Deviation, Deviation, Deviation], _one_or_three(Deviation)] = (1, 1, 1)
    """Divides after the mean is subtracted."""
    size: tuple[Count, Count] | None = None
    """Height and width, for a model whose input size is dynamic. For short-side: the short and long side."""
    crop_fraction: Annotated[Number, Field(ge=0.1, le=1)] = 1.0
    """For center-crop and squash: the share of the short side that is kept (0.875 for 224 of 256)."""
    align: Literal["center", "top-left"] | None = None
    """Where letterbox puts the image. Default: center."""

    @model_validator(mode="after")
    def _align_is_used(self) -> Self:
        if self.align == "top-left" and self.resize != "letterbox":
            raise ValueError('align = "top-left" is for resize = "letterbox"; remove it, or make it "center"')
        return self


def _check_columns(named: list[str]) -> None:
    box = set(named) - {"score", "class", "scores", "count"}
    if len(set(named)) < len(named):
        raise ValueError('`fields` names a column twice; write "_" for one to skip')
    if box not in map(set, BOX_FIELDS.values()):
        raise ValueError("`fields` needs one box: x1 y1 x2 y2, cx cy w h, or x1 y1 w h")
    if not {"score", "scores"} & set(named) or {"class", "scores"} <= set(named):
        raise ValueError("`fields` needs `score` and `class`, or else `scores`, which has a column a class")


class ModelSpec(Section):
    path: ModelLocation | None = None
    """An .onnx, .ort, .tflite or .pt2 file, or "file.py:name". Left out when datasets bring predictions."""
    task: Annotated[TaskName, BeforeValidator(_supported)] | None = None
    """What the model is for. Default: what `output` says."""
    output: Layout | None = None
    """The layout of the output. Default: what the file's metadata says."""
    output_name: str | None = None
    """Which output to read, where several would fit."""
    fields: dict[str, Annotated[tuple[FieldName, ...], Field(min_length=1)]] | None = None
    """For detections: what the last axis of each output holds, in order."""
    strides: tuple[Count, ...] | None = None
    """For yolox: the cell size of each level. Default: the usual ones that fit."""
    classes: ClassNames = ()
    """Class names in the model's order, or a file that lists them. Default: the file's metadata."""
    grades: tuple[Label, ...] | None = None
    """A classifier's classes from lowest to highest. Default: by their names, if those are numbers."""
    cuts: tuple[Number, ...] | None = None
    """For a value: where each of `classes` after the first begins."""
    ignore: tuple[Label, ...] = ()
    """A detector's landmarks, which never make an image positive, or classes that count in no mean."""
    abstain: Label | None = None
    """A classifier's class for an image that it cannot grade. Choosing it counts as an error."""
    min_score: Fraction = 0.05
    """Detections below this are not kept."""
    iou: Fraction = 0.7
    """Overlap above which NMS drops a box, for raw heads."""
    box_format: BoxFormat | None = None
    """Default: that of `output`."""
    box_units: Literal["pixels", "fraction"] | None = None
    """Default: that of `output`."""
    providers: Annotated[tuple[str, ...], Field(min_length=1)] = ("CPUExecutionProvider",)
    """onnxruntime execution providers. Falling back from the first is an error."""
    provider_options: ProviderOptions | None = None
    """For each of `providers`, a table of its options."""
    inputs: dict[str, Fed] | None = None
    """What each input besides the image gets: numbers, or the size of the resized image."""
    decode: Function = None
    """Your own "file.py:name": it takes the model's raw outputs and returns what `output` describes."""
    predict: Function = None
    """Your own "file.py:name": it takes the image and `run(image)`, for tiles, flips and ensembles."""
    preprocess: Preprocess | None = None

    @model_validator(mode="after")
    def _layout_keys_are_used(self) -> Self:
        owners = (("fields", "detections", "{}"), ("strides", "yolox", "[]"), ("cuts", "value", "[]"))
        for key, layout, empty in owners:
            if getattr(self, key) and self.output != layout:
                raise ValueError(
                    f'`{key}` is for output = "{layout}"; remove it, or in a reference write {key} = {empty}'
                )
        if self.fields:
            _check_columns([name for names in self.fields.values() for name in names if name != "_"])
            if self.output_name:
                raise ValueError("`fields` already names the outputs to read; remove `output_name`")
        return self

    @property
    def counted_classes(self) -> tuple[str, ...]:
        """Those that are not in `ignore`."""
        return tuple(name for name in self.classes if name not in self.ignore)

    @property
    def is_counted(self) -> np.ndarray:
        """The same, as a mask of `classes`."""
        return np.isin(self.classes, self.ignore, invert=True)

    @property
    def box_keys(self) -> list[str]:
        """The keys about boxes that are set. An archived plan spells out every default, so those are not."""
        keys = ("min_score", "iou", "box_format", "box_units")
        return [key for key in keys if getattr(self, key) != ModelSpec.model_fields[key].default]

    @property
    def needs_nms(self) -> bool:
        return self.output in RAW_HEADS or any("scores" in named for named in (self.fields or {}).values())

    @property
    def code(self) -> dict[str, Path]:
        """The user's own functions, by key. What they import or read is unknown, so nothing is cached."""
        named = {
            "path": self.path if self.path and function_name(self.path) else None,
            "preprocess.function": self.preprocess and self.preprocess.function,
            "decode": self.decode,
            "predict": self.predict,
        }
        return {key: function for key, function in named.items() if isinstance(function, Path)}

    def __hash__(self) -> int:
        return hash((self.path, self.output, self.preprocess))  # Some keys are tables, which have no hash.


class Reference(ModelSpec):
    predictions: Location | dict[str, Location] | None = None
    """Stored outputs in place of `path`: one file, or one per dataset."""
    decisions: Location | None = None
    """In place of `path`: a table of a reader's answers, as 0 and 1 or as labels. No rule applies to it."""
    rule: str | None = None
    """Its own rule. Default: that of the gate."""
