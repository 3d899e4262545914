"""Find cropped copies by their spots. See docs/images.md.

A crop moves and enlarges everything, so whole images no longer correlate. Each image therefore also keeps a
few dozen spots, with the look of the patch around each. A copy has the same spots in the same layout.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from visado.images.orientations import Frequencies, turned_places

_COUNT = 48  # spots an image
_REACH = 9  # from a spot to the edge of its patch, in pixels of the thumbnail
_APART = 7  # a spot is the strongest in a square of this side
_MIN_STRENGTH = 0.5
_KINDS = 2048  # Only spots of one kind are compared in the search.
_VOTING_LOOK = 0.8  # the cosine between two patches that makes their images worth comparing
_MIN_VOTES = 2
_MOST_COMPARED = 3  # other images for each
_SAME_LOOK = 0.65
_SAME_PLACE = 1.5  # pixels
_MOST_MOVED = 40  # pixels
_MIN_SHARED = 12
_MIN_SPREAD = 10  # pixels: spots along one line, such as an edge, fit any zoom
_BLOCK = 512

_HIGHEST = 7
_LOOK = Frequencies(*np.array([(v, n - v) for n in range(1, _HIGHEST + 1) for v in range(n + 1)]).T)
_SPOT = np.dtype([("kind", "<i2"), ("way", "i1"), ("place", "i1", 2), ("look", "i1", len(_LOOK))])
LENGTH = _COUNT * _SPOT.itemsize


def spots_of(structure: np.ndarray) -> np.ndarray:
    """LENGTH int8 values for a square of band-passed detail, 128 on a side."""
    import cv2

    strength, side = np.abs(structure), 2 * _REACH + 1
    strongest_near = cv2.dilate(strength, np.ones((_APART, _APART), np.uint8))
    is_peak = (strength == strongest_near) & (strength > _MIN_STRENGTH)
    corners = np.argwhere(is_peak[_REACH:-_REACH, _REACH:-_REACH])
    corners = corners[np.argsort(-strength[*(corners + _REACH).T], kind="stable")[:_COUNT]]
    patches = np.lib.stride_tricks.sliding_window_view(structure, (side, side))[*corners.T]
    steps = np.pi * (np.arange(side) + 0.5) / side
    waves = _unit(np.cos(np.arange(_HIGHEST + 1)[:, None] * steps) * np.sin(steps) ** 0.25)
    looks = _unit((waves @ patches @ waves.T)[:, _LOOK.down, _LOOK.across] * _WEIGHTS)
    spots = np.zeros(_COUNT, _SPOT)
    own = spots[: len(corners)]
    cosines = _LOOK.turned(looks).reshape(-1, len(_LOOK)) @ _kinds()
    way, kind = np.divmod(cosines.reshape(len(own), 8 * _KINDS).argmax(axis=1), _KINDS)
    own["kind"], own["way"] = kind + 1, way  # Kind 0 is an empty place in the list.
    own["place"], own["look"] = corners + _REACH - len(structure) // 2, np.rint(127 * looks)
    return spots.view(np.int8)


# Every spot is a round peak, which says nothing about which one it is.
_WEIGHTS = np.where((_LOOK.down % 2 == 0) & (_LOOK.across % 2 == 0), 0.4, 1)


@cache
def _kinds() -> np.ndarray:
    """A spot's kind is the closest of these looks, whichever way it must be turned for that."""
    return _unit(np.random.RandomState(0).standard_normal((_KINDS, len(_LOOK)))).T.copy()


def _unit(looks: np.ndarray) -> np.ndarray:
    looks = looks.astype(np.float32)
    return looks / np.linalg.norm(looks, axis=-1, keepdims=True).clip(min=1e-6)


class SharedSpots(NamedTuple):
    share: float = 0  # of the spots
    zoom: float = 0  # how far from 1, on the axis where it is furthest
    shift: float = 0  # likewise, in pixels


def shared_spots(one: np.ndarray, other: np.ndarray) -> SharedSpots:
    """The spots of two images that look alike, and that one zoom and shift lay on each other."""
    first, second = (spots[spots["kind"] > 0] for spots in (one.view(_SPOT), other.view(_SPOT)))
    if min(len(first), len(second)) < _MIN_SHARED:
        return SharedSpots()
    cosines = _LOOK.turned(_unit(first["look"])) @ _unit(second["look"]).T
    alike = cosines.max(axis=2) >= _SAME_LOOK
    way = int(alike.sum(axis=0).argmax())
    here = turned_places(first["place"][alike[:, way]] + 0.5, way)
    there = second["place"][cosines[alike[:, way], way].argmax(axis=1)] + 0.5
    near = np.abs(here - there).max(axis=1) <= _MOST_MOVED
    if near.sum() < _MIN_SHARED:
        return SharedSpots()
    here, there = here[near], there[near]
    fits = _in_line(here[:, 0], there[:, 0]) & _in_line(here[:, 1], there[:, 1])
    if fits.sum() < _MIN_SHARED:
        return SharedSpots()
    here, there = here[fits], there[fits]
    if min(*here.std(axis=0), *there.std(axis=0)) < _MIN_SPREAD:
        return SharedSpots()
    zoom, shift = there.std(axis=0) / here.std(axis=0) - 1, (there - here).mean(axis=0)
    return SharedSpots(len(here) / max(len(first), len(second)), np.abs(zoom).max(), np.abs(shift).max())


def _in_line(here: np.ndarray, there: np.ndarray) -> np.ndarray:
    """Which places fit the median zoom and shift along one axis."""
    apart = here[:, None] - here
    if not (far := apart >= 2 * _REACH).any():
        return np.zeros(len(here), bool)
    shifts = there - np.median((there[:, None] - there)[far] / apart[far]) * here
    return np.abs(shifts - np.median(shifts)) <= _SAME_PLACE


def likely_crops(first: np.ndarray, second: np.ndarray | None) -> Iterator[tuple[int, int]]:
    """Rows of `first`, each with the few rows that hold most of its spots: of `second`, or earlier ones."""
    others = first if second is None else second
    votes = np.concatenate(
        [np.empty(0, np.int64), *_votes(first.view(_SPOT), others.view(_SPOT), second is None)]
    )
    pairs, counts = np.unique(votes, return_counts=True)
    rows, columns = np.divmod(pairs[counts >= _MIN_VOTES], len(others))
    order = np.lexsort((-counts[counts >= _MIN_VOTES], rows))
    best = order[np.arange(len(rows)) - np.searchsorted(rows, rows) < _MOST_COMPARED]
    return zip(rows[best].tolist(), columns[best].tolist(), strict=True)


def _votes(first: np.ndarray, second: np.ndarray, earlier_only: bool) -> Iterator[np.ndarray]:
    """Each spot votes for the image with the closest spot of its kind. A vote is a pair, as one number."""
    for mine, theirs in zip(_by_kind(first), _by_kind(second), strict=True):
        if not len(mine) or not len(theirs):
            continue
        (rows, looks), (columns, known) = _upright(first, mine), _upright(second, theirs)
        for start in range(0, len(rows), _BLOCK):
            own = rows[start : start + _BLOCK]
            stop = start + _BLOCK if earlier_only else None
            cosines = looks[start : start + _BLOCK] @ known[:stop].T
            if earlier_only:
                since = np.searchsorted(columns, own[0])
                cosines[:, since:] *= columns[since:stop] < own[:, None]
            best = cosines.argmax(axis=1)
            yield (own * len(second) + columns[best])[cosines[np.arange(len(own)), best] >= _VOTING_LOOK]


def _by_kind(spots: np.ndarray) -> list[np.ndarray]:
    kinds = spots["kind"].ravel()
    ends = np.bincount(kinds, minlength=_KINDS + 1).cumsum()
    return np.split(np.argsort(kinds, kind="stable"), ends)[1 : _KINDS + 1]


def _upright(spots: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The image of each chosen spot, and its look when it is turned as its kind is."""
    images, at = np.divmod(chosen, _COUNT)
    own = spots[images, at]
    return images, _unit(_LOOK.turned(own["look"])[np.arange(len(own)), own["way"]])
