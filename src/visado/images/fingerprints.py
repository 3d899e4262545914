"""Find near copies of an image: re-encoded, resized or re-toned. See docs/images.md.

Photographs of one kind share their outline, lighting and layout, which is all that a stock perceptual
hash sees. A fingerprint leaves those out and keeps the fine structure: vessels, veins, spots.
"""

from collections.abc import Iterator

import numpy as np

MIN_SIMILARITY = 0.75  # the cosine between two views from which their images count as copies
MIN_SIMILARITY_WITHIN = (
    0.9  # A second photograph of one subject leaks between datasets, but is no surplus copy.
)

_VIEWS = 2  # the whole image, and the image cropped to its subject
_VIEW_LENGTH = 512
LENGTH = _VIEWS * _VIEW_LENGTH

_SIDE = 128  # of the thumbnail
_MIN_SIDE = 48  # a smaller image has too little in it to tell a copy from a coincidence
_FAINT = 0.6  # grey levels: structure this weak is rounding and compression
_MIN_AMPLITUDE = 0.15  # a frequency weaker than this is empty; photographs are near 1
_BLOCK = 256  # rows compared at once
_SKETCH_STEP = 4  # a sketch is every fourth value of a view
_MIN_SKETCH_SIMILARITY = 0.5

# An even sample of the middle spatial frequencies. Lower ones hold the layout; higher ones, the compression.
_FREQUENCIES = np.argsort(np.hypot(*np.indices((_SIDE, _SIDE))), axis=None, kind="stable")[600::4][
    :_VIEW_LENGTH
]


def fingerprint(pixels: np.ndarray) -> np.ndarray:
    """LENGTH int8 values for RGB uint8 pixels. A tiny or featureless image gives zeros, and matches none."""
    import cv2

    if min(pixels.shape[:2]) < _MIN_SIDE:
        return np.zeros(LENGTH, np.int8)
    # Sampling first makes the cost independent of the image's size.
    grey = cv2.cvtColor(cv2.resize(pixels, (4 * _SIDE, 4 * _SIDE)), cv2.COLOR_RGB2GRAY)
    darkest = int(grey.min())
    surround = darkest + 0.35 * (cv2.mean(grey)[0] - darkest)
    left, top, width, height = cv2.boundingRect(cv2.threshold(grey, surround, 1, cv2.THRESH_BINARY)[1])
    cropped = grey[top : top + height, left : left + width]
    whole = _view(grey, surround)
    return np.concatenate([whole, _view(cropped, surround) if 0 < cropped.size < grey.size else whole])


def _view(grey: np.ndarray, surround: float) -> np.ndarray:
    import cv2

    thumbnail = cv2.resize(grey.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    # A whole dataset may share a dark surround, so that is left out, with its edge.
    subject = cv2.erode(
        (thumbnail > surround).astype(np.float32), np.ones((5, 5), np.uint8), borderValue=(0,)
    )
    structure = _structure(thumbnail, subject)
    spectrum = cv2.dct(structure).ravel()[_FREQUENCIES]
    # Ramps and stripes fill only a few frequencies, and so few agree too easily.
    if np.count_nonzero(np.abs(spectrum) > _MIN_AMPLITUDE) < _VIEW_LENGTH // 4:
        return np.zeros(_VIEW_LENGTH, np.int8)
    return np.rint(spectrum * (127 / np.abs(spectrum).max())).astype(np.int8)


def _structure(grey: np.ndarray, subject: np.ndarray) -> np.ndarray:
    """Band-passed, then divided by its local strength, so that neither tone nor one bright spot counts."""
    import cv2

    def local_mean(values: np.ndarray, sigma: float) -> np.ndarray:
        total, weight = (cv2.GaussianBlur(plane, (0, 0), sigma) for plane in (values * subject, subject))
        return total / (weight + 1e-6)

    detail = (local_mean(grey, 0.7) - local_mean(grey, 1.4)) * subject
    return detail / np.sqrt(local_mean(detail**2, 3) + _FAINT**2)


def similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cosine of the closer view for every pair of rows. It is n by m: for small stacks only."""
    return _cosines(_unit_views(first), _unit_views(second))


def find_copies(first: np.ndarray, second: np.ndarray | None = None) -> np.ndarray:
    """Index pairs (k, 2) of near copies, with k never above len(first).

    Between two stacks: each row of `first` that has a copy in `second`, with its closest one.
    Within one: pairs i < j, just enough of them to connect each set of copies.
    """
    pairs = _within(first) if second is None else _between(first, second)
    return np.array(list(pairs), np.intp).reshape(-1, 2)


def _between(first: np.ndarray, second: np.ndarray) -> Iterator[tuple[int, int]]:
    for row, columns, cosines in _candidates(first, second, earlier_only=False):
        yield row, columns[cosines.argmax()]


def _within(stack: np.ndarray) -> Iterator[tuple[int, int]]:
    sets = np.arange(len(stack), dtype=np.int32)  # images connected so far share a number
    for row, columns, cosines in _candidates(stack, stack, earlier_only=True):
        unconnected = columns[(cosines >= MIN_SIMILARITY_WITHIN) & (columns < row)]
        while len(unconnected):
            yield unconnected[0], row
            np.copyto(sets, row, where=sets == sets[unconnected[0]])
            unconnected = unconnected[sets[unconnected] != row]


def _candidates(
    first: np.ndarray, second: np.ndarray, earlier_only: bool
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each row that has a copy, the columns that could be one, and its similarity to those."""
    sketches = _unit_views(second, _SKETCH_STEP)
    for start in range(0, len(first), _BLOCK):
        block = first[start : start + _BLOCK]
        stop = start + _BLOCK if earlier_only else None
        # Sketches rule out nearly every column at a quarter of the cost.
        rough = _cosines(_unit_views(block, _SKETCH_STEP), sketches[:, :stop])
        columns = np.flatnonzero(rough.max(axis=0) >= _MIN_SKETCH_SIMILARITY)
        for row, cosines in enumerate(similarity(block, second[columns]), start):
            if cosines.max(initial=0) >= MIN_SIMILARITY:
                yield row, columns, cosines


def _unit_views(stack: np.ndarray, step: int = 1) -> np.ndarray:
    """(view, image, value), each of length 1, or 0 where it was all zeros."""
    views = stack.reshape(len(stack), _VIEWS, _VIEW_LENGTH).swapaxes(0, 1)[..., ::step]
    views = views.astype(np.float32, order="C")
    views /= np.sqrt(np.einsum("vij,vij->vi", views, views)).clip(min=1)[..., None]
    return views


def _cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    whole, cropped = first @ second.swapaxes(1, 2)
    return np.maximum(whole, cropped, out=whole)
