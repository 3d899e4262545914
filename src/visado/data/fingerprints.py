"""Find near copies of an image: re-encoded, resized or re-toned. See docs/images.md.

Photographs of one kind share their outline, lighting and layout, which is all that a stock perceptual
hash sees. A fingerprint leaves those out and keeps the fine structure: vessels, veins, spots.
"""

from collections.abc import Iterator

import numpy as np

LENGTH = 512
MIN_SIMILARITY = 0.75  # the cosine between two fingerprints from which they count as copies

_SIDE = 128  # of the thumbnail
_MIN_SIDE = 16  # a smaller image has too little in it to tell a copy from a coincidence
_FAINT = 0.3  # grey levels: structure this weak is rounding and compression
_MIN_STRUCTURE = 0.03  # the share of the thumbnail that must show more than that
_BLOCK = 256  # rows compared at once

# The lowest spatial frequencies, less those that hold the layout.
_FREQUENCIES = np.argsort(np.hypot(*np.indices((_SIDE, _SIDE))), axis=None, kind="stable")[96:][:LENGTH]


def fingerprint(pixels: np.ndarray) -> np.ndarray:
    """LENGTH int8 values for RGB uint8 pixels. A tiny or featureless image gives zeros, and matches none."""
    import cv2

    if min(pixels.shape[:2]) < _MIN_SIDE:
        return np.zeros(LENGTH, np.int8)
    grey = _thumbnail(pixels)
    structure = _structure(grey, _subject(grey))
    if np.mean(np.abs(structure) > 0.5) < _MIN_STRUCTURE:
        return np.zeros(LENGTH, np.int8)
    spectrum = cv2.dct(structure).ravel()[_FREQUENCIES]
    return np.rint(spectrum * (127 / np.abs(spectrum).max())).astype(np.int8)


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    import cv2

    # Sampling first makes the cost independent of the image's size.
    sampled = cv2.cvtColor(cv2.resize(pixels, (4 * _SIDE, 4 * _SIDE)), cv2.COLOR_RGB2GRAY)
    return cv2.resize(sampled.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def _subject(grey: np.ndarray) -> np.ndarray:
    """1 on the subject; 0 on a dark surround and along its edge, which a whole dataset may share."""
    import cv2

    darkest = grey.min()
    lit = grey > darkest + 0.15 * (grey.mean() - darkest)
    return cv2.erode(lit.astype(np.float32), np.ones((5, 5), np.uint8))


def _structure(grey: np.ndarray, subject: np.ndarray) -> np.ndarray:
    """Band-passed, then divided by its local strength, so that neither tone nor one bright spot counts."""
    import cv2

    def local_mean(values: np.ndarray, sigma: float) -> np.ndarray:
        total, weight = (cv2.GaussianBlur(plane, (0, 0), sigma) for plane in (values * subject, subject))
        return total / (weight + 1e-6)

    detail = (local_mean(grey, 1) - local_mean(grey, 2)) * subject
    return detail / np.sqrt(local_mean(detail**2, 3) + _FAINT**2)


def find_copies(first: np.ndarray, second: np.ndarray | None = None) -> np.ndarray:
    """Index pairs (k, 2) of near copies, with k never above len(first).

    Between two stacks: each row of `first` that has a copy in `second`, with its closest one.
    Within one: pairs i < j, just enough of them to connect each set of copies.
    """
    pairs = _within(_unit(first)) if second is None else _between(_unit(first), _unit(second))
    return np.array(list(pairs), np.intp).reshape(-1, 2)


def _unit(stack: np.ndarray) -> np.ndarray:
    vectors = np.array(stack, np.float32).reshape(len(stack), LENGTH)
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(min=1)[:, None]
    return vectors


def _between(first: np.ndarray, second: np.ndarray) -> Iterator[tuple[int, int]]:
    for start in range(0, len(first), _BLOCK):
        similarity = first[start : start + _BLOCK] @ second.T
        for row in np.flatnonzero(similarity.max(axis=1, initial=0) >= MIN_SIMILARITY):
            yield start + int(row), int(similarity[row].argmax())


def _within(vectors: np.ndarray) -> Iterator[tuple[int, int]]:
    sets = np.arange(len(vectors), dtype=np.int32)  # images connected so far share a number
    for start in range(0, len(vectors), _BLOCK):
        stop = start + _BLOCK
        for later, similarity in enumerate(vectors[start:stop] @ vectors[:stop].T, start):
            unconnected = similarity[:later] >= MIN_SIMILARITY
            while unconnected.any():
                earlier = int(unconnected.argmax())
                yield earlier, later
                joined = sets[:later] == sets[earlier]
                np.copyto(sets[:later], later, where=joined)
                unconnected &= ~joined
