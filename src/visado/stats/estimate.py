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

    @property
    def effective_size(self) -> float | None:
        """The number of independent cases that the interval was computed for, where its method has one."""
        return None

    def at_size(self, size: float | None) -> "Estimate":
        sized = _Sized(*self)
        sized.size = None if size is None else float(size)
        return sized


class _Sized(Estimate):
    """It still unpacks as three numbers."""

    size: float | None = None

    @property
    def effective_size(self) -> float | None:
        return self.size


UNDEFINED = Estimate(math.nan, math.nan, math.nan)


@dataclass(frozen=True)
class Sampling:
    """`clusters` holds one integer a case; cases that share it, such as two eyes, may be correlated."""

    confidence: float = 0.95
    seed: int = 42
    clusters: np.ndarray | None = None
    draws: int = 10_000  # Of a bootstrap.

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


def worth(codes: np.ndarray) -> float:
    """How many clusters of typical size the cases make: Kish's count."""
    return len(codes) / cluster_size(codes)


def beta_floor(share: float, variance: float, clusters: float, confidence: float) -> float:
    """The lower bound of a figure between 0 and 1, once an imagined cluster scores 0.

    The real clusters keep a Beta(clusters, 1) share of the weight, and a beta distribution is fitted to the
    mean and variance of the product. For a figure of 1 this is Clopper-Pearson with no miss.
    """
    if share <= 0:
        return 0.0
    mean = share * clusters / (clusters + 1)
    spread = (variance + (share / (clusters + 1)) ** 2) * clusters / (clusters + 2)
    size = mean * (1 - mean) / spread - 1
    return float(special.betaincinv(mean * size, (1 - mean) * size, tail(confidence))) if size > 0 else 0.0


def score_margin(variance: float, step: float, confidence: float) -> float:
    """The margin of a mean that rare cases, each moving it by `step`, may be missing from.

    As in Wilson's interval, the variance is taken at the bound, where those cases are present.
    """
    z = z_score(confidence)
    half = z * z * step / 2
    return half + math.sqrt(half * half + z * z * variance)
