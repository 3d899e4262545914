"""An explanation drawn beside the image that the model saw."""

import numpy as np

from visado.checks.explanations.maps import Map
from visado.images.depth import to_8_bits
from visado.images.reduced import thumbnail, to_jpeg

_FOR, _AGAINST = (255, 90, 0), (0, 90, 255)  # Orange and blue stay apart for colour-blind readers.
_OPACITY = 0.75


def overlay(pixels: np.ndarray, explained: Map) -> str:
    """A base64 JPEG: the image, then a grey copy tinted where regions raise or lower the score."""
    pixels, strength = to_8_bits(pixels), np.zeros(explained.regions.shape)
    if not explained.flat:
        strength = explained.image / np.abs(explained.weights).max()
    tint = np.where(strength[..., None] > 0, _FOR, _AGAINST)
    opacity = _OPACITY * np.abs(strength[..., None])
    tinted = (1 - opacity) * pixels.mean(axis=2, keepdims=True) + opacity * tint
    return to_jpeg(np.hstack([thumbnail(pixels), thumbnail(tinted.astype(np.uint8))]))
