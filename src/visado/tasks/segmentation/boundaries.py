"""How far apart the outlines of two shapes are."""

import numpy as np

PERCENTILE = 0.95
CROSS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], np.uint8)
EXACT_SIDE = 4096  # OpenCV squares distances in float32, which is exact up to here.


def hd95(one: np.ndarray, other: np.ndarray) -> float:
    """The larger of the two directed 95th percentiles, in pixels. Neither boolean mask may be empty."""
    import cv2

    left, top, width, height = cv2.boundingRect((one | other).view(np.uint8))
    first, second = (_outline(mask[top : top + height, left : left + width]) for mask in (one, other))
    both_ways = (_distances(first, second), _distances(second, first))
    return float(max(np.quantile(distances, PERCENTILE) for distances in both_ways))


def _outline(mask: np.ndarray) -> np.ndarray:
    """Its pixels that have a side on the outside. The edge of the image is outside."""
    import cv2

    inner = cv2.erode(mask.view(np.uint8), CROSS, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    return mask & (inner == 0)


def _distances(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    import cv2

    if max(start.shape) > EXACT_SIDE:
        from scipy.spatial import KDTree

        return KDTree(np.argwhere(end)).query(np.argwhere(start))[0]
    return cv2.distanceTransform((~end).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[start].astype(
        float
    )
