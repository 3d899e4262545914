"""Intervals for a proportion and for the difference between two paired ones."""

import math

import numpy as np
from scipy import special

from visado.stats.estimate import UNDEFINED, Estimate, Sampling, bounded, tail, z_score

_AT_SIZE = (
    "at the effective sample size, which is the number of cases over the design effect of their groups "
    "(never under 1, and measured with one imagined, wholly wrong group of size Σm³ / Σm² added to those of "
    "sizes m)"
)
PROPORTION_METHOD = f"Clopper-Pearson's interval {_AT_SIZE}. Without groups it equals R's binom.test"
PAIRED_METHOD = f"Tango's score interval for paired proportions {_AT_SIZE}"


def clopper_pearson(hits: float, total: float, confidence: float) -> Estimate:
    """The exact binomial interval. The counts may be fractions, for an effective sample size."""
    if total == 0:
        return UNDEFINED
    misses = total - hits
    low = special.betaincinv(hits, misses + 1, tail(confidence)) if hits > 0 else 0.0
    high = special.betaincinv(hits + 1, misses, 1 - tail(confidence)) if misses > 0 else 1.0
    return bounded(hits / total, low, high).at_size(total)


def proportion(hits: np.ndarray, sampling: Sampling, weights: np.ndarray | None = None) -> Estimate:
    """The share of hits, with Clopper-Pearson bounds at the effective sample size."""
    if len(hits) == 0:
        return UNDEFINED
    share = float(np.average(hits, weights=weights))
    size = _effective_size(hits - share, sampling, weights)
    if size == len(hits) and weights is None:
        return clopper_pearson(int(np.count_nonzero(hits)), len(hits), sampling.confidence)
    _, low, high = clopper_pearson(share * size, size, sampling.confidence)
    return bounded(share, low, high).at_size(size)


def paired_drop(
    reference_hits: np.ndarray,
    candidate_hits: np.ndarray,
    sampling: Sampling,
    weights: np.ndarray | None = None,
) -> Estimate:
    """Reference minus candidate, with Tango's score interval at the effective sample size."""
    if len(reference_hits) == 0:
        return UNDEFINED
    change = np.subtract(reference_hits, candidate_hits, dtype=float)
    drop, lost, gained = (float(np.average(x, weights=weights)) for x in (change, change > 0, change < 0))
    size = _effective_size(change - drop, sampling, weights)
    reach = z_score(sampling.confidence) ** 2 / size
    return bounded(drop, -_tango_high(gained, lost, reach), _tango_high(lost, gained, reach)).at_size(size)


def _effective_size(residuals: np.ndarray, sampling: Sampling, weights: np.ndarray | None) -> float:
    """How many independent, equally weighted cases the sample is worth; never more than it has."""
    cases = len(residuals)
    # Scaled so that the weights and their squares both add up to Kish's effective size.
    weights = np.ones(cases) if weights is None else weights * weights.sum() / np.square(weights).sum()
    size = float(weights.sum())
    codes = sampling.codes(cases)
    if codes.max() + 1 == cases:
        return size
    residuals = residuals * weights
    # Few errors say little about how errors cluster, so one wholly wrong cluster is imagined beside them.
    # It has the size of those that carry the variance, where each weighs as the square of its size.
    sizes = np.bincount(codes, weights)
    imagined = np.average(sizes, weights=np.square(sizes))
    clustered = np.square(np.bincount(codes, residuals)).sum() + imagined**2
    independent = np.square(residuals).sum() + imagined
    return size / max(1.0, float(clustered / independent))


def _tango_high(lost: float, gained: float, reach: float) -> float:
    """The largest drop that the score test accepts, by bisection. `reach` is z squared over the cases."""
    observed = lost - gained
    accepted, rejected = observed, 1.0
    for _ in range(50):
        drop = (accepted + rejected) / 2
        # The most likely share of gains, were this the true drop, is the root of a quadratic.
        linear = (2 - observed) * drop - lost - gained
        likely_gained = (math.sqrt(max(0.0, linear**2 + 8 * gained * drop * (1 - drop))) - linear) / 4
        if (drop - observed) ** 2 <= reach * (2 * likely_gained + drop * (1 - drop)):
            accepted = drop
        else:
            rejected = drop
    return rejected
