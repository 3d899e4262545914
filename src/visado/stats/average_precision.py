"""Bootstrap intervals for average precision, from the matches that a COCO evaluator made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from visado.stats.estimate import UNDEFINED, Estimate, Sampling
from visado.stats.proportions import clopper_pearson

DRAWS = 400
RECALLS = np.linspace(0, 1, 101)


class Matches(NamedTuple):
    """One class. Detections are in order of falling score; the rows of the masks are IoU thresholds."""

    image: np.ndarray
    hit: np.ndarray
    ignored: np.ndarray
    true_boxes: np.ndarray  # Per image.


def weighted_ap(matches: Matches, weights: np.ndarray) -> np.ndarray:
    """COCO's 101-point AP at each IoU threshold, with each image counted `weights` times."""
    boxes = weights @ matches.true_boxes
    if not boxes:
        return np.full(len(matches.hit), np.nan)
    weight = weights[matches.image]
    listed, result = np.cumsum(weight), []
    for hit, ignored in zip(matches.hit, matches.ignored, strict=True):
        at = np.flatnonzero(hit & ~ignored)
        found = np.cumsum(weight[at])
        counted = (listed - np.cumsum(weight * ignored) if ignored.any() else listed)[at]
        envelope = np.maximum.accumulate((found / np.maximum(counted, 1))[::-1])[::-1]
        result.append(np.append(envelope, 0)[np.searchsorted(found / boxes, RECALLS)].mean())
    return np.array(result)


def resample(classes: Sequence[Matches], clusters: np.ndarray, seed: int) -> np.ndarray:
    """AP by draw, class and IoU threshold."""
    random, count = np.random.RandomState(seed), clusters.max() + 1
    draws = (np.bincount(random.randint(count, size=count), minlength=count)[clusters] for _ in range(DRAWS))
    return np.array([[weighted_ap(matches, weights) for matches in classes] for weights in draws])


def interval(value: float, draws: np.ndarray, boxes: int, sampling: Sampling) -> Estimate:
    """Percentile bounds, never narrower than those of a proportion of the true boxes."""
    draws = draws[~np.isnan(draws)]
    if np.isnan(value) or not len(draws):
        return UNDEFINED
    tail = (1 - sampling.confidence) / 2
    low, high = np.quantile(draws, [tail, 1 - tail])
    binomial = clopper_pearson(value * boxes, boxes, sampling.confidence)
    return Estimate(value, min(low, binomial.low), max(high, binomial.high))
