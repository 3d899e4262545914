"""Summaries of measured values, such as the error of each case."""

import math

import numpy as np
from scipy import special

from visado.stats.estimate import UNDEFINED, Estimate, Sampling, bounded, ratio, tail, worth

UNBOUNDED = (-math.inf, math.inf)
BEYOND = 3  # Where values have no limit, an unseen one is so many times as far out as the farthest seen.
MEAN_METHOD = (
    "a Bayesian bootstrap of the mean by group, with one imagined group at the end of the range (Gaffke's "
    f"bound) or, where the range has no end, {BEYOND} times as far from the mean as the farthest value; its "
    "percentile comes from the Pearson type III curve with the same three moments"
)


def mean(
    values: np.ndarray, sampling: Sampling, bounds: tuple[float, float] = UNBOUNDED, size: float | None = None
) -> Estimate:
    """The mean of values that may be skewed, by cluster. `bounds` is the range that a value can take.

    Towards a finite end the bound allows for any distribution. Towards an infinite one no method can, and
    one cluster gives no bound. `size` is the number of independent values that they are worth, if fewer.
    """
    values = np.asarray(values, dtype=float)
    if not is_measured(values):
        return UNDEFINED
    centre, codes = float(values.mean()), sampling.codes(len(values))
    sums, counts = np.bincount(codes, values - centre), np.bincount(codes)
    weight = 1.0 if size is None else min(1.0, size / len(counts))
    # Equal values show no spread, so their own size stands in for it.
    alike = (abs(centre) or 1.0) if values.min() == values.max() else 0.0

    def margin(side: int, end: float) -> float:
        farthest = float((side * (values - centre)).max())
        if math.isfinite(end):
            unseen = max(side * (end - centre), farthest)
        elif len(counts) > 1:
            unseen = BEYOND * max(farthest, float(values.std()), alike / BEYOND)
        else:
            return math.nan
        return _reach(side * sums, counts, weight, unseen, sampling.confidence)

    low, high = centre - margin(-1, bounds[0]), centre + margin(1, bounds[1])
    return bounded(centre, low, high).at_size(weight * worth(codes))


def _reach(sums: np.ndarray, counts: np.ndarray, weight: float, unseen: float, confidence: float) -> float:
    """How far up the mean may lie. `sums` are the clusters' deviations, and `unseen` the imagined one's."""
    typical = np.square(counts).sum() / counts.sum()
    sums, counts = np.append(sums, typical * unseen), np.append(counts, typical)
    weights = np.append(np.full(len(sums) - 1, weight), 1)
    total, cases = weights.sum(), weights @ counts
    shift = weights @ sums / cases
    # The moments of a mean under Dirichlet weights, with the ratio of sums to counts made linear.
    deviations = (sums - shift * counts) * total / cases
    variance = weights @ deviations**2 / (total * (total + 1))
    if variance <= 0:
        return float(shift)
    skew = 2 * (weights @ deviations**3) / (total * (total + 1) * (total + 2)) / variance**1.5
    # A short tail is not relied on: the curve is then all but normal.
    shape = 4 / max(skew, 1e-3) ** 2
    spreads = (special.gammainccinv(shape, tail(confidence)) - shape) / math.sqrt(shape)
    return float(min(shift + spreads * math.sqrt(variance), unseen))


def variance_of_mean(values: np.ndarray, codes: np.ndarray) -> float:
    """Cluster-robust, and never less than for independent values. NaN with a single cluster."""
    shares = (values - values.mean()) / len(values)
    by_unit = (shares, np.bincount(codes, shares))
    return float(np.max([np.square(sums).sum() * ratio(len(sums), len(sums) - 1) for sums in by_unit]))


def variation(values: np.ndarray) -> float:
    """The sample standard deviation over the mean."""
    values = np.asarray(values, dtype=float)
    if len(values) < 2 or not is_measured(values):
        return math.nan
    return float(ratio(values.std(ddof=1), abs(values.mean())))


def is_measured(values: np.ndarray) -> bool:
    return len(values) > 0 and bool(np.isfinite(values).all())
