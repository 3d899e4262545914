"""The user's `preprocess.function`, and which part of the original its image shows."""

from pathlib import Path

import numpy as np

from visado.errors import refusal
from visado.images.placement import Region
from visado.models import user_code

KEY = "preprocess.function"


def prepared(function: Path, pixels: np.ndarray) -> tuple[np.ndarray, Region | None]:
    own = pixels.copy()  # It may write on it, and other models share the pixels.
    returned = user_code.call(function, KEY, own)
    is_pair = isinstance(returned, tuple) and len(returned) == 2
    image = as_image(returned[0] if is_pair else returned, f"`{KEY}` must return", pixels)
    return image, _stated(returned[1]) if is_pair else _evident(image, own)


def as_image(value: object, demand: str, given: np.ndarray) -> np.ndarray:
    """Grey or RGB pixels, of 8 bits or as deep as those `given`. `demand` starts any refusal."""
    image = np.asarray(value if hasattr(value, "__array_interface__") else None)
    image = image[..., 0] if image.shape[2:] == (1,) else image
    if (
        image.dtype not in (np.uint8, given.dtype)
        or image.ndim < 2
        or image.shape[2:] not in ((), (3,))
        or not image.size
    ):
        found = f"{image.dtype} {list(image.shape)}" if image.ndim else type(value).__name__
        raise refusal(
            f"{demand} {given.dtype} pixels, as [height, width, 3] or [height, width], not {found}. "
            "Leave scaling to `mean` and `std`."
        )
    return image


def _stated(region: object) -> Region:
    corners = user_code.as_numbers(region, KEY).astype(float)
    if corners.shape != (4,) or not np.isfinite(corners).all() or (corners[2:] <= corners[:2]).any():
        raise refusal(f"After its image, `{KEY}` may return only x1, y1, x2, y2, with x1 < x2 and y1 < y2.")
    x1, y1, x2, y2 = corners.tolist()
    return x1, y1, x2, y2


def _evident(image: np.ndarray, original: np.ndarray) -> Region | None:
    """A slice shows where it was cut. A new image of the same size is taken to show all of the original."""
    height, width = image.shape[:2]
    if not np.may_share_memory(image, original):
        return (0, 0, width, height) if (height, width) == original.shape[:2] else None
    if image.strides[:2] != original.strides[:2]:  # Flipped, turned or thinned out.
        return None
    top, rest = divmod(image.ctypes.data - original.ctypes.data, original.strides[0])
    left = rest // original.strides[1]
    return left, top, left + width, top + height
