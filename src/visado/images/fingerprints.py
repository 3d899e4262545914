"""Find near copies: re-encoded, resized, re-toned, flipped, turned or cropped. See docs/images.md.

Photographs of one kind share their outline, lighting and layout, which is all that a stock perceptual
hash sees. A fingerprint leaves those out and keeps the fine structure: vessels, veins, spots.
"""

from collections.abc import Iterator

import numpy as np

from visado.images import spots
from visado.images.depth import to_8_bits
from visado.images.orientations import Frequencies

MIN_SIMILARITY = 0.75  # the cosine between two views from which their images count as copies
MIN_SHARED_SPOTS = 0.35  # the share of spots from which one image counts as a crop of another
# A second photograph of one subject leaks between datasets, but is no surplus copy.
MIN_SIMILARITY_WITHIN = 0.9

_VIEWS = 2  # the whole image, and the image cropped to its subject
_VIEW_LENGTH, _SKETCH_LENGTH = 512, 128
_SURROUND_AT = _VIEWS * (_VIEW_LENGTH + _SKETCH_LENGTH)  # whether the subject has a dark surround
_SPOTS_START = _SURROUND_AT + 1
LENGTH = _SPOTS_START + spots.LENGTH

_SIDE = 128  # of the thumbnail
_MIN_SIDE = 48  # a smaller image has too little in it to tell a copy from a coincidence
_DETAIL_SIZE, _SPOT_SIZE = 0.7, 1.1  # pixels: the finer blur of a band-pass filter
_FAINT = 0.6  # grey levels: structure this weak is rounding and compression
_MIN_AMPLITUDE = 0.15  # a frequency weaker than this is empty; photographs are near 1
_MIN_ZOOM, _MIN_SHIFT = 0.012, 0.5  # the least that a crop does; the shift is in pixels
_BLOCK = 256  # rows whose sketches are compared at once
_FEW = 16  # rows compared in full, each with any column that is close to one of them
_MIN_SKETCH_SIMILARITY = 0.5

# The middle spatial frequencies, on one side of the diagonal. Lower ones hold the layout; higher ones, the
# compression.
_PAIRS = np.array(np.triu_indices(_SIDE, 1))
_PAIRS = _PAIRS[:, np.argsort(np.hypot(*_PAIRS), kind="stable")[290:]]
_SAMPLED = _PAIRS[:, ::4][:, : _VIEW_LENGTH // 2]
_FREQUENCIES = Frequencies(*np.hstack([_SAMPLED, _SAMPLED[::-1]]))
# No flip changes an even frequency, and no turn its sum with its transpose. A sketch is made of such sums.
_EVEN = _PAIRS[:, ~(_PAIRS % 2).any(axis=0)][:, ::2][:, :_SKETCH_LENGTH]


def fingerprint(pixels: np.ndarray) -> np.ndarray:
    """LENGTH int8 values for RGB pixels. A tiny or featureless image gives zeros, and matches none."""
    import cv2

    if min(pixels.shape[:2]) < _MIN_SIDE:
        return np.zeros(LENGTH, np.int8)
    # Sampling first makes the cost independent of the image's size.
    grey = cv2.cvtColor(to_8_bits(cv2.resize(pixels, (4 * _SIDE, 4 * _SIDE))), cv2.COLOR_RGB2GRAY)
    darkest = int(grey.min())
    surround = darkest + 0.35 * (cv2.mean(grey)[0] - darkest)
    left, top, width, height = cv2.boundingRect(cv2.threshold(grey, surround, 1, cv2.THRESH_BINARY)[1])
    whole = _thumbnail(grey, surround)
    is_framed = 0 < width * height < grey.size
    cropped = _thumbnail(grey[top : top + height, left : left + width], surround) if is_framed else whole
    views = [_view(*whole), _view(*cropped)] if is_framed else [_view(*whole)] * 2
    if not views[1].any():
        return np.concatenate([*views, np.zeros(LENGTH - _SURROUND_AT, np.int8)])
    found = spots.spots_of(_structure(*cropped, _SPOT_SIZE))
    has_surround = (cropped[0][:: _SIDE - 1, :: _SIDE - 1] <= surround).all()  # in every corner
    return np.concatenate([*views, [has_surround], found], dtype=np.int8)


def _thumbnail(grey: np.ndarray, surround: float) -> tuple[np.ndarray, np.ndarray]:
    """With a mask of its subject. A dataset may share a dark surround, so that is out, with its edge."""
    import cv2

    thumbnail = cv2.resize(grey.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    lit = (thumbnail > surround).astype(np.float32)
    return thumbnail, cv2.erode(lit, np.ones((5, 5), np.uint8), borderValue=(0,))


def _view(thumbnail: np.ndarray, subject: np.ndarray) -> np.ndarray:
    """A sample of its spectrum, and then the sketch."""
    import cv2

    spectrum = cv2.dct(_structure(thumbnail, subject, _DETAIL_SIZE))
    sampled = spectrum[_FREQUENCIES.down, _FREQUENCIES.across]
    # Ramps and stripes fill only a few frequencies, and so few agree too easily.
    if np.count_nonzero(np.abs(sampled) > _MIN_AMPLITUDE) < _VIEW_LENGTH // 4:
        return np.zeros(_VIEW_LENGTH + _SKETCH_LENGTH, np.int8)
    view = np.concatenate([sampled, (spectrum + spectrum.T)[*_EVEN] / 2])
    return np.rint(view * (127 / np.abs(view).max())).astype(np.int8)


def _structure(grey: np.ndarray, subject: np.ndarray, size: float) -> np.ndarray:
    """Band-passed, then divided by its local strength, so that neither tone nor one bright spot counts."""
    import cv2

    def local_mean(values: np.ndarray, sigma: float) -> np.ndarray:
        total, weight = (cv2.GaussianBlur(plane, (0, 0), sigma) for plane in (values * subject, subject))
        return total / (weight + 1e-6)

    detail = (local_mean(grey, size) - local_mean(grey, 2 * size)) * subject
    return detail / np.sqrt(local_mean(detail**2, 4.3 * size) + _FAINT**2)


def similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cosine of the closer view, turned the best way, for every pair of rows. For small stacks only."""
    best = np.zeros((len(first), len(second)), np.float32)
    for own, others in zip(_unit_views(first), _unit_views(second), strict=True):
        turned = _FREQUENCIES.turned(own)
        cosines = (turned.reshape(-1, _VIEW_LENGTH) @ others.T).reshape(*turned.shape[:2], len(others))
        np.maximum(best, cosines.max(axis=1), out=best)
    return best


def _is_crop(one: np.ndarray, other: np.ndarray) -> bool:
    shared = spots.shared_spots(one[_SPOTS_START:], other[_SPOTS_START:])
    # Spots that stay put may be dust or print that many images share, so there the views decide. And a
    # subject that has only moved within its surround was photographed twice.
    is_moved = shared.shift >= _MIN_SHIFT and not (one[_SURROUND_AT] and other[_SURROUND_AT])
    return shared.share >= MIN_SHARED_SPOTS and (shared.zoom >= _MIN_ZOOM or is_moved)


def find_copies(first: np.ndarray, second: np.ndarray | None = None) -> np.ndarray:
    """Index pairs (k, 2) of near copies, with k never above len(first).

    Between two stacks: each row of `first` that has a copy in `second`, with its closest one.
    Within one: pairs i < j, just enough of them to connect each set of copies.
    """
    pairs = _within(first) if second is None else _between(first, second)
    return np.array(list(pairs), np.intp).reshape(-1, 2)


def _between(first: np.ndarray, second: np.ndarray) -> list[tuple[int, int]]:
    found = {row: near[cosines.argmax()] for row, near, cosines in _candidates(first, second, False)}
    for row, column in spots.likely_crops(first[:, _SPOTS_START:], second[:, _SPOTS_START:]):
        if row not in found and _is_crop(first[row], second[column]):
            found[row] = column
    return sorted(found.items())


def _within(stack: np.ndarray) -> Iterator[tuple[int, int]]:
    sets = np.arange(len(stack), dtype=np.int32)  # images connected so far share a number

    def connect(earlier: int, row: int) -> tuple[int, int]:
        np.copyto(sets, sets[row], where=sets == sets[earlier])
        return earlier, row

    for row, columns, cosines in _candidates(stack, stack, earlier_only=True):
        unconnected = columns[(cosines >= MIN_SIMILARITY_WITHIN) & (columns < row)]
        while len(unconnected):
            yield connect(unconnected[0], row)
            unconnected = unconnected[sets[unconnected] != row]
    for row, earlier in spots.likely_crops(stack[:, _SPOTS_START:], None):
        if sets[row] != sets[earlier] and _is_crop(stack[row], stack[earlier]):
            yield connect(earlier, row)


def _candidates(
    first: np.ndarray, second: np.ndarray, earlier_only: bool
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each row that has a copy, the columns that could be one, and its similarity to those."""
    sketches = _unit_views(second, sketch=True)
    for start in range(0, len(first), _BLOCK):
        block = first[start : start + _BLOCK]
        stop = start + _BLOCK if earlier_only else None
        # Sketches rule out nearly every column at a small part of the cost.
        rough = _cosines(_unit_views(block, sketch=True), sketches[:, :stop])
        for few in range(0, len(block), _FEW):
            columns = np.flatnonzero(rough[few : few + _FEW].max(axis=0) >= _MIN_SKETCH_SIMILARITY)
            for row, cosines in enumerate(similarity(block[few : few + _FEW], second[columns]), start + few):
                if cosines.max(initial=0) >= MIN_SIMILARITY:
                    yield row, columns, cosines


def _unit_views(stack: np.ndarray, sketch: bool = False) -> np.ndarray:
    """(view, image, value), each of length 1, or 0 where it was all zeros."""
    views = stack[:, :_SURROUND_AT].reshape(len(stack), _VIEWS, _VIEW_LENGTH + _SKETCH_LENGTH).swapaxes(0, 1)
    views = (views[..., _VIEW_LENGTH:] if sketch else views[..., :_VIEW_LENGTH]).astype(np.float32, order="C")
    views /= np.sqrt(np.einsum("vij,vij->vi", views, views)).clip(min=1)[..., None]
    return views


def _cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    whole, cropped = first @ second.swapaxes(1, 2)
    return np.maximum(whole, cropped, out=whole)
