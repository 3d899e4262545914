"""From RGB pixels to a model's input, and from its boxes back to the pixels. Pure functions."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from visado.errors import DataError, ModelError
from visado.models.runtimes import Port
from visado.plan.schema import Filter, Preprocess

LETTERBOX_FILL = 114
MAX_SCALED_PIXELS = 100_000_000  # A centre crop scales the whole image first, and a sliver would fill memory.


@dataclass(frozen=True)
class Placement:
    """An image's scaled size, and where its corner lands in the input (negative when cropped)."""

    width: int
    height: int
    left: int = 0
    top: int = 0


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


def resize(pixels: np.ndarray, preprocess: Preprocess, input_size: tuple[int, int]) -> np.ndarray:
    rows, columns = input_size
    at = place(preprocess, input_size, (pixels.shape[1], pixels.shape[0]))
    if at.width * at.height > MAX_SCALED_PIXELS:
        raise DataError(
            f"An image of {pixels.shape[1]} x {pixels.shape[0]} is too thin to centre-crop. Exclude it.",
            public="An image is too thin to centre-crop.",
        )
    scaled = _scale(pixels, (at.width, at.height), preprocess.filter)
    if preprocess.resize != "letterbox":
        return np.ascontiguousarray(scaled[-at.top : rows - at.top, -at.left : columns - at.left])
    canvas = np.full((rows, columns, 3), LETTERBOX_FILL, np.uint8)
    canvas[at.top : at.top + at.height, at.left : at.left + at.width] = scaled
    return canvas


def _scale(pixels: np.ndarray, size: tuple[int, int], interpolation: Filter) -> np.ndarray:
    library, method = interpolation.upper().split("-")
    if library == "PILLOW":
        from PIL import Image

        return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling[method]))
    import cv2

    return cv2.resize(pixels, size, interpolation=getattr(cv2, f"INTER_{method}"))


def to_tensor(resized: np.ndarray, preprocess: Preprocess, port: Port) -> np.ndarray:
    """A batch of one. Each channel has only 256 values, so a table replaces the arithmetic."""
    import cv2

    tables = _tables(preprocess.mean, preprocess.std, port)
    planes = cv2.split(resized)[:: -1 if preprocess.channels == "bgr" else 1]
    tensor = np.empty((3, *resized.shape[:2]), tables.dtype)
    for plane, table, target in zip(planes, tables, tensor, strict=True):
        cv2.LUT(plane, table, dst=target)
    return (cv2.merge(list(tensor)) if port.channels_last else tensor).view(port.dtype)[np.newaxis]


@lru_cache(maxsize=32)
def _tables(mean: tuple[float, ...], std: tuple[float, ...], port: Port) -> np.ndarray:
    levels = np.arange(256, dtype=np.float32)
    values = (levels / 255 - np.array(mean, np.float32)[:, None]) / np.array(std, np.float32)[:, None]
    if port.dtype == np.float16:
        return values.astype(np.float16).view(np.uint16)  # Every OpenCV can copy these bits.
    if port.dtype.kind == "f":
        return values.astype(port.dtype)
    if port.scale:
        limits = np.iinfo(port.dtype)
        steps = np.rint(values / np.float32(port.scale)) + port.zero_point
        return steps.clip(limits.min, limits.max).astype(port.dtype)
    if port.dtype != np.uint8:
        message = f"The model's input is {port.dtype} with no scale. Export it with a float or uint8 input."
        raise ModelError(message, public=message)
    if (mean, std) != ((0, 0, 0), (1, 1, 1)):
        message = (
            "The model takes uint8 pixels as they are, so `mean` and `std` cannot be applied. "
            "Set mean = [0, 0, 0] and std = [1, 1, 1] in its `preprocess` table."
        )
        raise ModelError(message, public=message)
    return np.tile(levels.astype(np.uint8), (3, 1))


def to_original(corners: np.ndarray, at: Placement, original_size: tuple[int, int]) -> np.ndarray:
    """Boxes in input pixels as boxes in the original image, cut at its edges."""
    width, height = original_size
    boxes = (corners - (at.left, at.top) * 2) * ((width / at.width, height / at.height) * 2)
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2])  # A negative area would slip under `min_area = 0`.
    return boxes.clip(0, (width, height) * 2)
