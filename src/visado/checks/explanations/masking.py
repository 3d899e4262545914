"""Scoring an image with some of its regions hidden."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np

from visado.checks.explanations.maps import region_means
from visado.checks.explanations.recipe import Fill

Score = Callable[[np.ndarray], float]  # Of RGB pixels at the model's input size.
Game = Callable[[np.ndarray], np.ndarray]  # One score per row of booleans, which say what stays visible.
Mapper = Callable[..., Iterable]  # The built-in `map`, or a thread pool's.

_CHUNK = 16  # Samples per task: enough to hide the pool's overhead, few enough to finish together.


def game(pixels: np.ndarray, regions: np.ndarray, fill: Fill, score: Score, spread: Mapper = map) -> Game:
    """Each worker holds one masked image at a time, so memory does not grow with the samples."""
    backdrop = _backdrop(pixels, regions, fill)

    def play(rows: np.ndarray) -> list[float]:
        return [score(cv2.copyTo(pixels, row.take(regions), backdrop.copy())) for row in rows]

    def scores(visible: np.ndarray) -> np.ndarray:
        return np.concatenate(list(spread(play, chunks(visible.astype(np.uint8)))))

    return scores


def chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_CHUNK, len(rows), _CHUNK))


def _backdrop(pixels: np.ndarray, regions: np.ndarray, fill: Fill) -> np.ndarray:
    if fill == "black":
        return np.zeros_like(pixels)
    within = regions if fill == "superpixel-mean" else np.zeros_like(regions)
    colours = np.column_stack([region_means(pixels[..., channel], within) for channel in range(3)])
    return colours.round().astype(pixels.dtype)[within]
