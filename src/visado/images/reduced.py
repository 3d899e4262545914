"""Small copies of images, for pages."""

import base64

import cv2
import numpy as np

from visado.images.depth import to_8_bits

_SIDE = 256


def thumbnail(pixels: np.ndarray, longest: int = _SIDE) -> np.ndarray:
    size = [max(1, round(side * longest / max(pixels.shape[:2]))) for side in pixels.shape[1::-1]]
    return to_8_bits(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))


def to_jpeg(pixels: np.ndarray) -> str:
    """In base64."""
    encoded = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    return base64.b64encode(encoded.tobytes()).decode()
