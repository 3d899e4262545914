"""The eight ways to flip or quarter-turn a picture, and what each does to a square's cosine coefficients.

A flip only changes the signs of the odd frequencies, and a transposition only swaps the two axes. So all
eight follow from the coefficients of one.
"""

from itertools import product

import numpy as np

_WAYS = list(product((False, True), (1, -1), (1, -1)))  # transposed, then the direction down and across
_EXIF_FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # as OpenCV's codes; 5 to 8 are transposed first


def upright(samples: np.ndarray, orientation: int) -> np.ndarray:
    """(height, width, channels) samples, by the numbers of EXIF."""
    import cv2

    turned = cv2.transpose(samples) if orientation in (5, 6, 7, 8) else samples
    return np.atleast_3d(cv2.flip(turned, _EXIF_FLIPS[orientation]) if orientation in _EXIF_FLIPS else turned)


class Frequencies:
    """A set that holds the transpose of each of its members."""

    def __init__(self, down: np.ndarray, across: np.ndarray) -> None:
        self.down, self.across = down, across
        swapped = ((down[:, None] == across) & (across[:, None] == down)).argmax(axis=1)
        self._order = np.array([swapped if way[0] else np.arange(len(down)) for way in _WAYS])
        self._signs = np.array([y**down * x**across for _, y, x in _WAYS], np.int8)

    def __len__(self) -> int:
        return len(self.down)

    def turned(self, coefficients: np.ndarray) -> np.ndarray:
        """(n, frequency) becomes (n, way, frequency)."""
        return coefficients[:, self._order] * self._signs


def turned_places(places: np.ndarray, way: int) -> np.ndarray:
    """Rows of y and x, measured from the centre."""
    transposed, *directions = _WAYS[way]
    return (places[:, ::-1] if transposed else places) * directions
