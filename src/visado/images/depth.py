"""How many levels pixels have. They are uint8 or uint16, and white is the highest value of the type."""

import numpy as np

from visado.errors import DataError


class DepthUnknown(DataError):
    """A 16-bit file was met before its dataset's depth was settled."""


def white_of(pixels: np.ndarray) -> int:
    return int(np.iinfo(pixels.dtype).max)


def to_8_bits(pixels: np.ndarray) -> np.ndarray:
    import cv2

    return pixels if pixels.dtype == np.uint8 else cv2.convertScaleAbs(pixels, alpha=255 / 65535)


def looked_up(pixels: np.ndarray, table: np.ndarray) -> np.ndarray:
    import cv2

    return cv2.LUT(pixels, table) if pixels.dtype == np.uint8 else table[pixels]


def from_brightness(brightness: np.ndarray, deep: bool) -> np.ndarray:
    """From floats, with 0 for black and 1 for white."""
    kind = np.uint16 if deep else np.uint8
    return np.rint(brightness.clip(0, 1) * np.iinfo(kind).max).astype(kind)


def from_depth(samples: np.ndarray, bits: int | None) -> np.ndarray:
    """From the samples of a 16-bit file, of which a camera may fill only the lower `bits`."""
    if bits is None:
        raise DepthUnknown("it is a 16-bit file, and its dataset's `bit_depth` is not known")
    if bits == 16:
        return samples
    if (brightest := int(samples.max())) >= 2**bits:
        raise DataError(f"it holds the value {brightest}, which is too high for bit_depth = {bits}")
    return from_brightness(np.arange(2**bits) / (2**bits - 1), deep=bits > 8)[samples]


def evident_depth(brightest: int) -> int | None:
    """The depth that the brightest value in all of a dataset's 16-bit files shows, if it shows one."""
    bits = brightest.bit_length()
    if bits > 14:
        return 16
    saturates = bits in (8, 10, 14) and brightest == 2**bits - 1
    return bits if saturates or bits == 12 else None
