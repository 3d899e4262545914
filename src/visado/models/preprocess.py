"""From RGB pixels to a model's input. Pure functions."""

from functools import lru_cache

import numpy as np

from visado.errors import DataError, refusal
from visado.images.depth import white_of
from visado.images.placement import frame
from visado.models.runtimes import Port
from visado.plan.model_spec import Filter, Preprocess

LETTERBOX_FILL = 114
MAX_SCALED_PIXELS = 100_000_000  # A centre crop scales the whole image first, and a sliver would fill memory.


def resize(pixels: np.ndarray, preprocess: Preprocess, input_size: tuple[int, int]) -> np.ndarray:
    """Three planes, even of a grey image, so that whatever draws or masks them need not ask."""
    import cv2

    if pixels.ndim == 3 and preprocess.channels == "grey":
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    (rows, columns), _, at, _ = frame(preprocess, input_size, (pixels.shape[1], pixels.shape[0]))
    if at.width * at.height > MAX_SCALED_PIXELS:
        raise DataError(
            f"An image of {pixels.shape[1]} x {pixels.shape[0]} is too thin to centre-crop. Exclude it.",
            public="An image is too thin to centre-crop.",
        )
    scaled = _scale(pixels, (at.width, at.height), preprocess.filter)
    if scaled.ndim == 2:
        scaled = cv2.cvtColor(scaled, cv2.COLOR_GRAY2RGB)
    if preprocess.resize != "letterbox":
        return np.ascontiguousarray(scaled[-at.top : rows - at.top, -at.left : columns - at.left])
    canvas = np.full((rows, columns, 3), LETTERBOX_FILL * (white_of(scaled) // 255), scaled.dtype)
    canvas[at.top : at.top + at.height, at.left : at.left + at.width] = scaled
    return canvas


def _scale(pixels: np.ndarray, size: tuple[int, int], interpolation: Filter) -> np.ndarray:
    library, method = interpolation.upper().split("-")
    if library == "PILLOW":
        from PIL import Image

        def scaled(values: np.ndarray) -> np.ndarray:
            return np.asarray(Image.fromarray(values).resize(size, Image.Resampling[method]))

        if pixels.dtype == np.uint8:
            return scaled(pixels)
        # Pillow has no deep colour, so each plane goes as floats.
        planes = [scaled(plane.astype(np.float32)) for plane in np.atleast_3d(pixels).transpose(2, 0, 1)]
        return np.rint(np.dstack(planes) if pixels.ndim == 3 else planes[0]).clip(0, 65535).astype(np.uint16)
    import cv2

    return cv2.resize(pixels, size, interpolation=getattr(cv2, f"INTER_{method}"))


def to_tensor(resized: np.ndarray, preprocess: Preprocess, port: Port) -> np.ndarray:
    """A batch of one. Each channel has few values, so a table replaces the arithmetic."""
    import cv2

    count = port.channels or (1 if preprocess.channels == "grey" else 3)
    if count == 1 and len({*zip(preprocess.mean, preprocess.std, strict=True)}) > 1:
        raise refusal("The model takes one channel, so `mean` and `std` must be one number each.")
    tables = _tables(preprocess.mean, preprocess.std, port, white_of(resized))[:count]
    if preprocess.channels == "grey":
        planes = [cv2.cvtColor(resized, cv2.COLOR_RGB2GRAY)] * count
    else:
        planes = list(cv2.split(resized)[:: -1 if preprocess.channels == "bgr" else 1])
    tensor = np.empty((count, *resized.shape[:2]), tables.dtype)
    for plane, table, target in zip(planes, tables, tensor, strict=True):
        if plane.dtype == np.uint8:
            cv2.LUT(plane, table, dst=target)
        else:
            table.take(plane, out=target)
    return (np.atleast_3d(cv2.merge(list(tensor))) if port.channels_last else tensor).view(port.dtype)[
        np.newaxis
    ]


@lru_cache(maxsize=32)
def _tables(mean: tuple[float, ...], std: tuple[float, ...], port: Port, white: int) -> np.ndarray:
    levels = np.arange(white + 1, dtype=np.float32)
    values = (levels / white - np.array(mean, np.float32)[:, None]) / np.array(std, np.float32)[:, None]
    if port.dtype == np.float16:
        return values.astype(np.float16).view(np.uint16)  # Every OpenCV can copy these bits.
    if port.dtype.kind == "f":
        return values.astype(port.dtype)
    if port.scale:
        limits = np.iinfo(port.dtype)
        steps = np.rint(values / np.float32(port.scale)) + port.zero_point
        return steps.clip(limits.min, limits.max).astype(port.dtype)
    if port.dtype != np.uint8:
        raise refusal(
            f"The model's input is {port.dtype} with no scale. Export it with a float or uint8 input."
        )
    if (mean, std) != ((0, 0, 0), (1, 1, 1)):
        raise refusal(
            "The model takes uint8 pixels as they are, so `mean` and `std` cannot be applied. "
            "Set mean = [0, 0, 0] and std = [1, 1, 1] in its `preprocess` table."
        )
    return np.tile(np.rint(levels * (255 / white)).astype(np.uint8), (3, 1))
