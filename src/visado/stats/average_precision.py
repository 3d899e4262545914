"""Average precision and its bootstrap interval, from the matches that a COCO evaluator made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from visado.stats.estimate import UNDEFINED, Estimate, bounded, tail
from visado.stats.proportions import clopper_pearson

DRAWS = 400
RECALLS = np.linspace(0, 1, 101)


class Matches(NamedTuple):
    """One class. Its detections are in order of falling score."""

    image: np.ndarray  # Of each detection.
    hits: list[np.ndarray]  # For each IoU threshold, the detections that found a true box.
    ignored: list[np.ndarray]  # Likewise those that fell on a crowd, and so count neither way.
    true_image: np.ndarray  # Of each true box.


def precision(matches: Matches, weights: np.ndarray) -> np.ndarray:
    """COCO's interpolated precision by IoU threshold and recall, with each image counted `weights` times."""
    curves = np.full((len(matches.hits), len(RECALLS)), np.nan)
    if not (boxes := weights[matches.true_image].sum()):
        return curves
    weight = weights[matches.image]
    listed = np.cumsum(weight)
    for curve, hits, ignored in zip(curves, matches.hits, matches.ignored, strict=True):
        found, counted = np.cumsum(weight[hits]), listed[hits]
        if len(ignored):
            counted -= np.append(0, np.cumsum(weight[ignored]))[np.searchsorted(ignored, hits)]
        envelope = np.maximum.accumulate((found / np.maximum(counted, 1))[::-1])[::-1]
        curve[:] = np.append(envelope, 0)[np.searchsorted(found / boxes, RECALLS)]
    return curves


def resample(classes: Sequence[Matches], clusters: np.ndarray, seed: int) -> np.ndarray:
    """AP by draw, class and IoU threshold."""
    random, count = np.random.RandomState(seed), clusters.max() + 1
    draws = (np.bincount(random.randint(count, size=count), minlength=count)[clusters] for _ in range(DRAWS))
    return np.array([[precision(matches, weights).mean(axis=1) for matches in classes] for weights in draws])


def interval(value: float, draws: np.ndarray, box_clusters: np.ndarray, confidence: float) -> Estimate:
    """Percentile bounds, widened where a bootstrap sees too little. `box_clusters` has one code a true box.

    They are never narrower than those of a proportion of the boxes, and they allow for the share of
    clusters that could be wholly wrong, or wholly right, and still be missing from the sample.
    """
    draws = draws[~np.isnan(draws)]
    if np.isnan(value) or not len(draws):
        return UNDEFINED
    outside = tail(confidence)
    low, high = np.quantile(draws, [outside, 1 - outside])
    binomial = clopper_pearson(value * len(box_clusters), len(box_clusters), confidence)
    seen = outside ** (1 / len(np.unique(box_clusters)))
    return bounded(
        value, min(low, binomial.low, value * seen), max(high, binomial.high, 1 - (1 - value) * seen)
    )
