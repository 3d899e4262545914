"""The keys of [model] and of a reference."""

from typing import Annotated, Literal

from pydantic import Field

from visado.plan.fields import Count, Fraction, Label, Location, Number, Section

Output = Literal["yolo-end2end", "yolo-v8", "yolo-v5", "rt-detr", "detr", "logits", "probabilities"]
Resize = Literal["stretch", "letterbox", "center-crop"]
Filter = Literal["opencv-linear", "opencv-area", "opencv-cubic", "pillow-bilinear", "pillow-bicubic"]
BoxFormat = Literal["xyxy", "yxyx", "xywh", "cxcywh"]
Spread = Annotated[Number, Field(gt=0)]


class Preprocess(Section):
    resize: Resize
    """How an image is fitted to the model's input."""
    filter: Filter = "opencv-linear"
    """The interpolation. OpenCV and Pillow give different pixels."""
    channels: Literal["rgb", "bgr"] = "rgb"
    """The channel order that the model takes."""
    mean: tuple[Number, Number, Number] = (0, 0, 0)
    """Subtracted after scaling to 0..1, in the order of `channels`."""
    std: tuple[Spread, Spread, Spread] = (1, 1, 1)
    """Divides after the mean is subtracted."""
    size: tuple[Count, Count] | None = None
    """Height and width, for a model whose input size is dynamic."""
    crop_fraction: Annotated[Number, Field(ge=0.1, le=1)] = 1.0
    """For center-crop: the share of the short side that is kept (0.875 for 224 of 256)."""


class ModelSpec(Section):
    path: Location | None = None
    """An ONNX or TFLite file. Left out when every dataset brings predictions."""
    output: Output | None = None
    """The layout of the output. Default: what the file's metadata says."""
    output_name: str | None = None
    """Which output to read, where several would fit."""
    classes: tuple[Label, ...] = ()
    """Class names in the model's order. Default: the file's metadata."""
    ignore: tuple[Label, ...] = ()
    """Landmarks: they never make an image positive."""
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
    preprocess: Preprocess | None = None


class Reference(ModelSpec):
    predictions: Location | dict[str, Location] | None = None
    """Stored outputs in place of `path`: one file, or one per dataset."""
