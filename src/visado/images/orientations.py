"""The eight ways to flip or quarter-turn a square, and what each does to its cosine coefficients.

A flip only changes the signs of the odd frequencies, and a transposition only swaps the two axes. So all
eight follow from the coefficients of one.
"""

from itertools import product

import numpy as np

_WAYS = list(product((False, True), (1, -1), (1, -1)))  # transposed, then the direction down and across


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
