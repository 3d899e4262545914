"""How far apart the outlines of two shapes are."""

import numpy as np

PERCENTILE = 0.95
CROSS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], np.uint8)
PIXELS_PER_POINT = 30  # A point in a tree costs about as much as so many pixels of a distance transform.
EXACT_SIDE = 4096  # OpenCV squares distances in float32, which is exact up to here.


def hd95(one: np.ndarray, other: np.ndarray) -> float:
    """The larger of the two directed 95th percentiles, in pixels. Neither boolean mask may be empty."""
    import cv2

    left, top, width, height = cv2.boundingRect((one | other).view(np.uint8))
    first, second = (_outline(mask[top : top + height, left : left + width]) for mask in (one, other))
    return max(map(_percentile, _distances(first, second)))


def _percentile(values: np.ndarray) -> float:
    """As `np.quantile` gives it, whose overhead was half of the time on small masks."""
    return float(np.interp(PERCENTILE * (len(values) - 1), np.arange(len(values)), np.sort(values)))


def _outline(mask: np.ndarray) -> np.ndarray:
    """Its pixels that have a side on the outside. The edge of the image is outside."""
    import cv2

    inner = cv2.erode(mask.view(np.uint8), CROSS, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    return mask & (inner == 0)


def _distances(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """From each pixel of one outline to the other, both ways."""
    import cv2

    is_sparse = (np.count_nonzero(first) + np.count_nonzero(second)) * PIXELS_PER_POINT < first.size
    if is_sparse or max(first.shape) > EXACT_SIDE:
        from scipy.spatial import KDTree

        points = [np.column_stack(np.divmod(np.flatnonzero(own), own.shape[1])) for own in (first, second)]
        return [KDTree(end, balanced_tree=False).query(start)[0] for start, end in (points, points[::-1])]
    return [
        cv2.distanceTransform((~end).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[start].astype(float)
        for start, end in ((first, second), (second, first))
    ]
