"""Small changes to an image that should not change a model's decision. See docs/images.md."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from visado.images.decoding import decode
from visado.images.depth import looked_up, to_8_bits, white_of

Perturbation = tuple[str, float]  # Name and strength.

_WARP_SIDE = 32_766  # the longest side that OpenCV 4 can rotate
_JPEG_BLOCK = 65_488  # the longest side a JPEG can have, cut to whole 16-pixel blocks


def _cv2() -> ModuleType:
    """OpenCV, imported late: the plan reads this module's tables and needs none of it."""
    import cv2

    return cv2


def _flip_horizontal(pixels: np.ndarray, _strength: float, _seed: int) -> np.ndarray:
    return _cv2().flip(pixels, 1)


def _flip_vertical(pixels: np.ndarray, _strength: float, _seed: int) -> np.ndarray:
    return _cv2().flip(pixels, 0)


def _turn(degrees: float) -> np.ndarray:
    return _cv2().getRotationMatrix2D((0, 0), degrees, 1)[:, :2]


def _turning(pixels: np.ndarray, degrees: float) -> np.ndarray:
    height, width = pixels.shape[:2]
    return _cv2().getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)


def _undoing(linear: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The affine map that takes a `motion` back, for scipy, in which rows come before columns."""
    back, centre = np.linalg.inv(linear)[::-1, ::-1], (np.array(pixels.shape[:2]) - 1) / 2
    return np.column_stack([back, centre - back @ centre])


def _rotation(pixels: np.ndarray, degrees: float, _seed: int) -> np.ndarray:
    cv2 = _cv2()
    height, width = pixels.shape[:2]
    matrix = _turning(pixels, degrees)
    # Repeating the edge keeps a black surround black, and gives a full frame no black corners.
    if max(height, width) <= _WARP_SIDE:
        return cv2.warpAffine(pixels, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
    from scipy.ndimage import affine_transform

    back = _undoing(_turn(degrees), pixels)
    return cv2.merge([affine_transform(plane, back, order=1, mode="nearest") for plane in cv2.split(pixels)])


def _scaled(pixels: np.ndarray, factor: float, pivot: float) -> np.ndarray:
    """Move every value away from `pivot` by `factor`."""
    white = white_of(pixels)
    table = np.rint(pivot + (np.arange(white + 1) - pivot) * factor).clip(0, white).astype(pixels.dtype)
    if factor <= 1:
        return looked_up(pixels, table)
    # Clipping channels one by one would turn orange into yellow. Clip each pixel's highest and lowest
    # channel instead, and keep the middle one at its place between them, which is the hue.
    cv2 = _cv2()
    channels = cv2.split(pixels)
    low, high = np.minimum.reduce(channels), np.maximum.reduce(channels)
    new_low = table[low]
    slope = (table[high] - new_low) / np.maximum(high - low, 1).astype(np.float32)
    return cv2.merge([new_low + np.rint((channel - low) * slope).astype(low.dtype) for channel in channels])


def _brightness(pixels: np.ndarray, factor: float, _seed: int) -> np.ndarray:
    return _scaled(pixels, factor, pivot=0)


def _contrast(pixels: np.ndarray, factor: float, _seed: int) -> np.ndarray:
    return _scaled(pixels, factor, pivot=float(np.mean(_cv2().mean(pixels)[:3])))


def _blur(pixels: np.ndarray, percent: float, _seed: int) -> np.ndarray:
    # A blur in pixels would vanish when a large photograph is reduced to the model's input.
    sigma = percent / 100 * min(pixels.shape[:2])
    return _cv2().GaussianBlur(pixels, (0, 0), sigma) if sigma else pixels.copy()


def _noise(pixels: np.ndarray, sigma: float, seed: int) -> np.ndarray:
    cv2 = _cv2()
    grain = np.random.default_rng(seed).standard_normal(pixels.shape[:2], dtype=np.float32)
    # All three channels move together, and no further than they all can, so the hue stays.
    channels = cv2.split(pixels)
    low, high = np.minimum.reduce(channels), np.maximum.reduce(channels)
    white = white_of(pixels)
    shift = np.rint(grain * (sigma * (white // 255))).clip(-low.astype(np.float32), white - high)
    return cv2.merge([(channel + shift).astype(pixels.dtype) for channel in channels])


def _jpeg(pixels: np.ndarray, quality: float, seed: int) -> np.ndarray:
    cv2 = _cv2()
    if max(pixels.shape) > _JPEG_BLOCK:
        axis = int(np.argmax(pixels.shape))
        parts = np.split(pixels, [_JPEG_BLOCK], axis)
        return np.concatenate([_jpeg(part, quality, seed) for part in parts], axis)
    bgr = cv2.cvtColor(to_8_bits(pixels), cv2.COLOR_RGB2BGR)  # as saving a JPEG does
    _, encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, round(quality)])
    return decode(encoded.tobytes()).pixels * pixels.dtype.type(white_of(pixels) // 255)


def _downscale(pixels: np.ndarray, factor: float, _seed: int) -> np.ndarray:
    cv2 = _cv2()
    height, width = pixels.shape[:2]
    size = max(round(width * factor), 1), max(round(height * factor), 1)
    return cv2.resize(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), (width, height))


def _hue(pixels: np.ndarray, degrees: float, _seed: int) -> np.ndarray:
    cv2 = _cv2()
    hsv = cv2.cvtColor(pixels.astype(np.float32), cv2.COLOR_RGB2HSV)  # 8-bit HSV would round the colours
    hsv[..., 0] = (hsv[..., 0] + degrees) % 360
    return np.rint(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)).clip(0, white_of(pixels)).astype(pixels.dtype)


@dataclass(frozen=True)
class _Perturbation:
    apply: Callable[[np.ndarray, float, int], np.ndarray]
    unit: str
    valid: tuple[float, float]
    defaults: tuple[float, ...]
    motion: Callable[[float], np.ndarray] | None = None


_TABLE = {
    "flip_horizontal": _Perturbation(_flip_horizontal, "flipped", (1, 1), (1,), lambda _: np.diag([-1, 1])),
    "flip_vertical": _Perturbation(_flip_vertical, "flipped", (1, 1), (1,), lambda _: np.diag([1, -1])),
    "rotation": _Perturbation(_rotation, "degrees anticlockwise", (-180, 180), (-10, 5, 10), _turn),
    "brightness": _Perturbation(_brightness, "brightness factor", (0, 4), (0.8, 1.2)),
    "contrast": _Perturbation(_contrast, "contrast factor", (0, 4), (0.8, 1.2)),
    "blur": _Perturbation(_blur, "sigma, % of the shorter side", (0, 5), (0.2, 0.4)),
    "noise": _Perturbation(_noise, "sigma, levels of 255", (0, 100), (2, 5, 10)),
    "jpeg": _Perturbation(_jpeg, "JPEG quality", (1, 100), (50, 70, 90)),
    "downscale": _Perturbation(_downscale, "size factor", (0.01, 1), (0.5, 0.75)),
    "hue": _Perturbation(_hue, "degrees of hue", (-180, 180), (-10, 10)),
}

DEFAULT_STRENGTHS: dict[str, tuple[float, ...]] = {name: row.defaults for name, row in _TABLE.items()}
DEFAULT_NAMES = tuple(name for name in _TABLE if name != "hue")  # colour is often the diagnosis
UNITS: dict[str, str] = {name: row.unit for name, row in _TABLE.items()}
RANGES: dict[str, tuple[float, float]] = {name: row.valid for name, row in _TABLE.items()}  # ends included


def perturb(pixels: np.ndarray, name: str, strength: float, seed: int) -> np.ndarray:
    """A changed copy of RGB `pixels`, of the same shape and type. Only `noise` uses the seed."""
    return _TABLE[name].apply(pixels, strength, seed)


def motion(name: str, strength: float) -> np.ndarray | None:
    """The matrix that moves x and y about the image's centre, or None. Any truth must move by it too."""
    own = _TABLE[name].motion
    return None if own is None else own(strength)


def moved(mask: np.ndarray, name: str, strength: float, outside: int) -> np.ndarray:
    """An image's mask, where the perturbation takes its pixels. What it brings into view is `outside`."""
    from scipy.ndimage import affine_transform

    if (linear := motion(name, strength)) is None:
        return mask
    return affine_transform(mask, _undoing(linear, mask), order=0, mode="grid-constant", cval=outside)
