"""True boxes under a perturbation that moves the image's content."""

from dataclasses import replace

import numpy as np

from visado.datasets.cases import TrueBoxes
from visado.images.perturbations import Perturbation, motion

LEAST_IN_VIEW = 0.5


def moved_boxes(truth: TrueBoxes, sizes: np.ndarray, perturbation: Perturbation) -> TrueBoxes:
    """In pixels. A box that mostly leaves the image counts neither way, as a crowd does.

    Each follows the ellipse inside it. At 10°, the hull of its corners outgrows a round object by a third.
    """
    if (linear := motion(*perturbation)) is None:
        return truth
    size, start, end = sizes[truth.case], truth.box[:, :2], truth.box[:, 2:]
    centre = ((start + end - size) / 2) @ linear.T + size / 2
    reach = np.sqrt(np.square((end - start) / 2) @ np.square(linear.T))
    whole = np.hstack([centre - reach, centre + reach])
    seen = whole.clip(0, np.tile(size, 2))
    is_gone = (seen[:, 2:] - seen[:, :2]).prod(axis=1) < LEAST_IN_VIEW * (2 * reach).prod(axis=1)
    return replace(truth, box=np.where(is_gone[:, None], whole, seen), crowd=truth.crowd | is_gone)
