"""An explanation is a weight for each region of the model's input."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from visado.images.depth import white_of

_COMPACTNESS = 20  # The difference in Lab colour that counts as much as one region's width.
_ROUNDING = 1e-7  # Scores are float32 and at most 1: weights that differ by less are rounding.


@dataclass(frozen=True)
class Map:
    regions: np.ndarray  # Height by width; each pixel's region, numbered from 0.
    weights: np.ndarray
    r2: float | None = None  # How much of the score's variance LIME's linear model explains.

    @property
    def flat(self) -> bool:
        """It is constant or undefined, and so singles out nothing."""
        return not (np.isfinite(self.weights).all() and np.ptp(self.weights) > _ROUNDING)

    @property
    def areas(self) -> np.ndarray:
        return np.bincount(self.regions.ravel())

    @property
    def image(self) -> np.ndarray:
        return self.weights[self.regions]

    def over(self, regions: np.ndarray) -> Self:
        """The same map, averaged within other regions."""
        return type(self)(regions, region_means(self.image, regions))


def region_means(values: np.ndarray, regions: np.ndarray) -> np.ndarray:
    return np.bincount(regions.ravel(), values.ravel()) / np.bincount(regions.ravel())


def superpixels(pixels: np.ndarray, count: int) -> np.ndarray:
    """About `count` connected regions of similar colour. SLIC uses no random numbers."""
    from skimage.segmentation import slic

    # Without the blur, fine texture shatters the clusters and SLIC merges them into a few huge regions.
    smooth = cv2.GaussianBlur(
        pixels.astype(np.float32) / white_of(pixels), (0, 0), max(pixels.shape[:2]) / 150
    )
    lab = cv2.cvtColor(smooth, cv2.COLOR_RGB2Lab)
    # scikit-image stretches its input to 0..1, which would turn a dull image's noise into edges.
    compactness = _COMPACTNESS / max(float(np.ptp(lab)), 1.0)
    return slic(lab, n_segments=count, compactness=compactness, convert2lab=False, start_label=0)


def cells(grid: np.ndarray, height: int, width: int) -> Map:
    """A coarse grid of weights, laid over an image."""
    rows, columns = grid.shape
    row, column = np.arange(height) * rows // height, np.arange(width) * columns // width
    return Map(row[:, None] * columns + column, grid.ravel())
