"""Where an image lands in a model's input, and the way back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from visado.plan.model_spec import Preprocess


@dataclass(frozen=True)
class Placement:
    """An image's scaled size, and where its corner lands in the input (negative when cropped)."""

    width: int
    height: int
    left: int = 0
    top: int = 0


class Framing(NamedTuple):
    """How one image was shown to a model."""

    input_size: tuple[int, int]  # Height and width.
    original_size: tuple[int, int]  # Width and height.
    placement: Placement


def place(preprocess: Preprocess, input_size: tuple[int, int], original_size: tuple[int, int]) -> Placement:
    """`input_size` is height and width, as tensors have it; `original_size` is width and height."""
    rows, columns = input_size
    width, height = map(int, original_size)
    if preprocess.resize == "stretch":
        return Placement(columns, rows)
    if preprocess.resize == "letterbox":
        ratio = min(columns / width, rows / height)
        width, height = max(round(width * ratio), 1), max(round(height * ratio), 1)
        return Placement(width, height, (columns - width) // 2, (rows - height) // 2)
    # Sizes round down and offsets to even, as in torchvision and timm.
    least_height, least_width = (int(side / preprocess.crop_fraction + 1e-6) for side in input_size)
    if least_width * height >= least_height * width:
        width, height = least_width, least_width * height // width
    else:
        width, height = least_height * width // height, least_height
    return Placement(width, height, -round((width - columns) / 2), -round((height - rows) / 2))


def to_original(corners: np.ndarray, at: Placement, original_size: tuple[int, int]) -> np.ndarray:
    """Boxes in input pixels as boxes in the original image, cut at its edges."""
    width, height = original_size
    boxes = (corners - (at.left, at.top) * 2) * ((width / at.width, height / at.height) * 2)
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2])  # A negative area would slip under `min_area = 0`.
    return boxes.clip(0, (width, height) * 2)
