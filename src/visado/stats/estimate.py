"""A figure with its confidence interval, and how the sample behind it was drawn."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


class Estimate(NamedTuple):
    """A value and its two-sided interval. Whatever is undefined is NaN."""

    value: float
    low: float
    high: float


UNDEFINED = Estimate(math.nan, math.nan, math.nan)


@dataclass(frozen=True)
class Sampling:
    """`clusters` holds one integer a case; cases that share it, such as two eyes, may be correlated."""

    confidence: float = 0.95
    seed: int = 42
    clusters: np.ndarray | None = None

    def select(self, mask_or_indices: np.ndarray) -> "Sampling":
        """The same settings for a subset of the cases."""
        if self.clusters is None:
            return self
        return replace(self, clusters=self.clusters[mask_or_indices])

    def codes(self, cases: int) -> np.ndarray:
        """Each case's cluster, numbered from 0 without gaps."""
        if self.clusters is not None:
            distinct, codes = np.unique(self.clusters, return_inverse=True)
            if len(distinct) < cases:
                return codes
        return np.arange(cases)


def tail(confidence: float) -> float:
    """The probability left outside each end of a two-sided interval."""
    return (1 - confidence) / 2


def z_score(confidence: float) -> float:
    return float(-special.ndtri(tail(confidence)))


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    """Division that gives NaN, and no warning, where the denominator is zero."""
    return np.divide(numerator, np.where(np.equal(denominator, 0), np.nan, denominator))


def bounded(value: float, low: float, high: float) -> Estimate:
    """An estimate in plain floats whose interval holds its value."""
    if math.isnan(value):
        return UNDEFINED
    return Estimate(float(value), float(np.minimum(low, value)), float(np.maximum(high, value)))


def cluster_size(codes: np.ndarray) -> float:
    """The size of the cluster that the average case belongs to."""
    return float(np.square(np.bincount(codes)).sum() / len(codes))


def score_margin(variance: float, step: float, confidence: float) -> float:
    """The margin of a mean that rare cases, each moving it by `step`, may be missing from.

    As in Wilson's interval, the variance is taken at the bound, where those cases are present.
    """
    z = z_score(confidence)
    half = z * z * step / 2
    return half + math.sqrt(half * half + z * z * variance)
