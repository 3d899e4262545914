"""Summaries of measured values, such as timings."""

import math

import numpy as np
from scipy import special

from visado.stats.estimate import UNDEFINED, Estimate, Sampling, bounded, ratio, tail


def mean(values: np.ndarray, sampling: Sampling) -> Estimate:
    """The mean with Student's interval, by cluster. One value, or one cluster, has no bounds."""
    values = np.asarray(values, dtype=float)
    if not _measured(values):
        return UNDEFINED
    centre, codes = float(values.mean()), sampling.codes(len(values))
    clusters = int(codes.max()) + 1
    if clusters == 1:
        return Estimate(centre, math.nan, math.nan)
    outside = tail(sampling.confidence)
    if values.min() == values.max():
        # Equal values show no spread, yet this share of the population could differ from them unseen.
        margin = (1 - outside ** (1 / clusters)) * (abs(centre) or 1.0)
    else:
        margin = -special.stdtrit(clusters - 1, outside) * math.sqrt(variance_of_mean(values, codes))
    return bounded(centre, centre - margin, centre + margin)


def variance_of_mean(values: np.ndarray, codes: np.ndarray) -> float:
    """Cluster-robust, and never less than for independent values. NaN with a single cluster."""
    shares = (values - values.mean()) / len(values)
    by_unit = (shares, np.bincount(codes, shares))
    return float(np.max([np.square(sums).sum() * ratio(len(sums), len(sums) - 1) for sums in by_unit]))


def quantile(values: np.ndarray, q: float, confidence: float) -> Estimate:
    """A quantile between two order statistics. A bound that the sample is too small for is NaN."""
    ordered = np.sort(np.asarray(values, dtype=float))
    if not _measured(ordered):
        return UNDEFINED
    ranks = np.arange(len(ordered))
    # So many values from each end lie beyond the true quantile, but for a chance of one tail.
    below, above = (int((special.bdtr(ranks, len(ranks), p) <= tail(confidence)).sum()) for p in (q, 1 - q))
    low, high = ordered[below - 1] if below else math.nan, ordered[-above] if above else math.nan
    return bounded(float(np.quantile(ordered, q)), low, high)


def timings_needed(q: float, confidence: float) -> int:
    """The fewest values that give a quantile both its bounds."""
    return math.ceil(math.log(tail(confidence)) / math.log(max(q, 1 - q)))


def paired_ratio(candidate: np.ndarray, reference: np.ndarray, confidence: float) -> Estimate:
    """The median ratio of timings taken in alternation: drift cancels in a pair, and spikes are outvoted."""
    return quantile(ratio(candidate, reference), 0.5, confidence)


def variation(values: np.ndarray) -> float:
    """The sample standard deviation over the mean."""
    values = np.asarray(values, dtype=float)
    if len(values) < 2 or not _measured(values):
        return math.nan
    return float(ratio(values.std(ddof=1), abs(values.mean())))


def _measured(values: np.ndarray) -> bool:
    return len(values) > 0 and bool(np.isfinite(values).all())
