"""An explanation drawn beside the image that the model saw."""

import base64

import cv2
import numpy as np

from visado.explain.maps import Map

_SIDE = 256
_FOR, _AGAINST = (255, 90, 0), (0, 90, 255)  # Orange and blue stay apart for colour-blind readers.
_OPACITY = 0.75


def overlay(pixels: np.ndarray, explained: Map) -> str:
    """A base64 JPEG: the image, then a grey copy tinted where regions raise or lower the score."""
    strength = np.zeros(explained.regions.shape)
    if not explained.flat:
        strength = explained.image / np.abs(explained.weights).max()
    tint = np.where(strength[..., None] > 0, _FOR, _AGAINST)
    opacity = _OPACITY * np.abs(strength[..., None])
    tinted = (1 - opacity) * pixels.mean(axis=2, keepdims=True) + opacity * tint
    scale = _SIDE / max(pixels.shape[:2])
    pair = np.hstack([pixels, tinted.astype(np.uint8)])
    small = cv2.resize(pair, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return base64.b64encode(
        cv2.imencode(".jpg", small[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
    ).decode()
