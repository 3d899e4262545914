"""A smoothed bootstrap of counts, by cluster.

Every cluster gets a random exponential weight (Rubin's Bayesian bootstrap), so clusters with equal counts
are drawn together as one gamma variate and no class vanishes from a draw. Each bound also counts one
imagined cluster that goes against it. For a plain proportion that is exactly Clopper-Pearson, and it is
what keeps the interval honest when the sample holds few errors or none.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from visado.stats.estimate import UNDEFINED, Estimate, Sampling, bounded, cluster_size, tail

# These keep time and memory flat on very varied clusters and on hundreds of classes.
MAX_PATTERNS = 1_000
WIDE_TABLE, WIDE_TABLE_DRAWS = 500, 2_000

BOOTSTRAP_METHOD = (
    f"percentiles of a Bayesian bootstrap ({Sampling.draws:,} seeded draws of an exponential weight for each "
    "group), in which each bound also counts one imagined group that goes against it"
)
PAIRED_BOOTSTRAP_METHOD = f"{BOOTSTRAP_METHOD}, with the same weights for both models"


class Draws(NamedTuple):
    totals: np.ndarray  # (counters, draws)
    imagined: np.ndarray  # (draws,): how many cases the imagined cluster weighs

    def plus(self, counters: int | Sequence[int] | np.ndarray) -> np.ndarray:
        """The totals with the imagined cluster added to these counters."""
        totals = self.totals.copy()
        totals[counters] += self.imagined
        return totals


def resample(tallies: np.ndarray, counters: int, truth: np.ndarray, sampling: Sampling) -> Draws:
    """Redraw the totals of `counters` counters. A row of `tallies` names those that one case adds to."""
    random = np.random.RandomState(sampling.seed)
    codes = sampling.codes(len(tallies))
    patterns, repeats = _patterns(tallies, counters, codes, random)
    draws = sampling.draws if counters <= WIDE_TABLE else min(sampling.draws, WIDE_TABLE_DRAWS)
    weights = np.empty((len(repeats), draws))
    for row, repeat in zip(weights, repeats, strict=True):
        row[:] = random.standard_gamma(repeat, draws)
    return Draws(patterns.T @ weights, _imagined_size(codes, truth) * random.standard_exponential(draws))


def interval(
    value: float, lows: Sequence[np.ndarray], highs: Sequence[np.ndarray], confidence: float
) -> Estimate:
    """Percentile bounds, each from whichever placing of the imagined cluster is worst for it."""
    if math.isnan(value):
        return UNDEFINED
    rank = int(tail(confidence) * len(lows[0]))
    low = np.partition(np.min(lows, axis=0), rank)[rank]
    high = np.partition(np.max(highs, axis=0), -1 - rank)[-1 - rank]
    return bounded(value, low, high)


def _patterns(
    tallies: np.ndarray, counters: int, codes: np.ndarray, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of counts that clusters have, and how many clusters have each.

    Rows are told apart and ordered by a 64-bit hash, which spares a table of clusters by counters and
    makes the result independent of the order of the cases and of the clusters' codes.
    """
    keys = random.randint(0, 2**64, counters, dtype=np.uint64)
    hashes = np.zeros(codes.max() + 1, dtype=np.uint64)
    np.add.at(hashes, codes, keys[tallies].sum(axis=1))
    _, examples, repeats = np.unique(hashes, return_index=True, return_counts=True)
    row_of_cluster = np.full(len(hashes), -1)
    if len(examples) <= MAX_PATTERNS:
        row_of_cluster[examples] = np.arange(len(examples))
    else:
        # Clusters dealt at random into larger ones are still independent, so the variance is kept.
        row_of_cluster[np.argsort(hashes)] = random.permutation(len(hashes)) % MAX_PATTERNS
        repeats = np.ones(MAX_PATTERNS, dtype=int)
    rows = row_of_cluster[codes]
    cells = rows[rows >= 0, None] * counters + tallies[rows >= 0]
    table = np.bincount(cells.ravel(), minlength=len(repeats) * counters)
    return table.reshape(-1, counters).astype(float), repeats


def _imagined_size(codes: np.ndarray, truth: np.ndarray) -> float:
    """The typical cluster size: over all cases, or within one class if that is larger."""
    clusters = codes.max() + 1
    if clusters == len(codes):
        return 1.0
    pairs, sizes = np.unique(truth.astype(np.int64) * clusters + codes, return_counts=True)
    classes = pairs // clusters
    within = np.bincount(classes, sizes**2)[classes] / np.bincount(classes, sizes)[classes]
    return max(cluster_size(codes), float(within.max()))
