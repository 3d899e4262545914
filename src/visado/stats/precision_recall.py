"""The average precision of one score an image, as scikit-learn defines it, with its interval and its drop."""

from typing import NamedTuple

import numpy as np

from visado.stats.estimate import (
    UNDEFINED,
    Estimate,
    Sampling,
    beta_floor,
    bounded,
    cluster_size,
    score_margin,
)
from visado.stats.ranking import fewest_clusters, ranks_anything, score_levels

_SIZE = "n is the effective number of groups in the scarcer class"
AP_METHOD = (
    "percentiles of a beta distribution fitted to the mean and variance of AP x Beta(n, 1), and of "
    f"(1 - AP) x Beta(n, 1) for the upper bound, where {_SIZE} and the variance is the delta method's, by "
    "group. For the lower bound, each positive's precision leaves out its own group, and one imagined group "
    "of negatives outranks every case"
)
AP_DROP_METHOD = (
    "the margin h + sqrt(h² + z²V), with h = z²s / 2, where V is the delta method's variance of the paired "
    "difference, by group, and s is the larger of 1 / n and what one group of negatives that outranks every "
    f"case would cost; {_SIZE}"
)


class _Area(NamedTuple):
    value: float
    cautious: float  # Without what flatters a small sample, and with the imagined negatives.
    influence: np.ndarray  # Of each case.
    step: float  # What the imagined negatives cost.


def average_precision(truth: np.ndarray, scores: np.ndarray, sampling: Sampling) -> Estimate:
    """Undefined with one class, or with all scores tied."""
    if not ranks_anything(truth, scores):
        return UNDEFINED
    codes = sampling.codes(len(truth))
    area, clusters = _area(truth, scores, codes), fewest_clusters(truth, codes)
    variance = _variance(area.influence, codes)
    low = beta_floor(area.cautious, variance + area.step**2, clusters, sampling.confidence)
    high = 1 - beta_floor(1 - area.value, variance, clusters, sampling.confidence)
    return bounded(area.value, low, high).at_size(clusters)


def average_precision_drop(
    truth: np.ndarray, reference: np.ndarray, candidate: np.ndarray, sampling: Sampling
) -> Estimate:
    if not (ranks_anything(truth, reference) and ranks_anything(truth, candidate)):
        return UNDEFINED
    codes = sampling.codes(len(truth))
    before, after = (_area(truth, scores, codes) for scores in (reference, candidate))
    drop, clusters = before.value - after.value, fewest_clusters(truth, codes)
    step = max(before.step, after.step, 1 / clusters)
    margin = score_margin(_variance(before.influence - after.influence, codes), step, sampling.confidence)
    return bounded(drop, max(-1.0, drop - margin), min(1.0, drop + margin)).at_size(clusters)


def _area(truth: np.ndarray, scores: np.ndarray, codes: np.ndarray) -> _Area:
    level, negatives, positives = score_levels(truth, scores)
    found, listed = (np.cumsum(counts[::-1])[::-1] for counts in (positives, positives + negatives))
    precision, share = found / listed, positives / positives.sum()
    value = min(float(share @ precision), 1.0)
    # A case counts in the precision of every positive that it does not rank below.
    raised, lowered = np.cumsum(share / listed)[level], np.cumsum(share * precision / listed)[level]
    influence = truth * ((precision[level] - value) / truth.sum() + raised) - lowered
    imagined, at = cluster_size(codes[~truth]), level[truth]
    own = np.minimum(np.bincount(codes[truth])[codes[truth]], found[at])
    cautious = np.mean((found[at] - own) / (listed[at] - own + imagined))
    return _Area(value, float(cautious), influence, value - float(share @ (found / (listed + imagined))))


def _variance(influence: np.ndarray, codes: np.ndarray) -> float:
    """Never less than for independent cases."""
    return float(max(np.square(influence).sum(), np.square(np.bincount(codes, influence)).sum()))
