"""Bounds for timings, which are not independent: the machine drifts, and an image is timed again."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from visado.stats import samples
from visado.stats.estimate import UNDEFINED, Estimate, Sampling, bounded, ratio, tail

BLOCKS = 6
FEW_BLOCKS = 1.72  # (t / z)² at 95%: so few blocks measure a variance roughly.
LEAST_SIZE = 4
METHOD = (
    "Timings count at their effective sample size: their number over the largest of three design effects, "
    f"from {BLOCKS} consecutive blocks (times {FEW_BLOCKS}), "
    "from the repeats of each image, and (1 + r) / (1 - r) for a lag-1 "
    "autocorrelation r that is raised by one standard error. "
    "Each is measured on the values and on their ranks. "
    "Percentiles have order-statistic bounds at that size; where it is too small for one, the bound "
    "is the further of the extreme timing and a normal tolerance limit scaled to that tail. "
    f"The mean has {samples.MEAN_METHOD}."
)


@dataclass(frozen=True, eq=False)
class TimingSeries:
    """Values in the order taken, going round `images` images."""

    values: np.ndarray
    images: int
    by_image: bool  # The time hangs on the image, so timing one again tells nothing of the others.

    @property
    def units(self) -> int:
        return min(len(self.values), self.images) if self.by_image else len(self.values)

    @cached_property
    def size(self) -> float:
        """How many independent timings they are worth."""
        ranks = np.sort(self.values).searchsorted(self.values)
        effect = max(_design_effect(each - each.mean(), self.images) for each in (self.values, ranks))
        return min(self.units, max(LEAST_SIZE, len(self.values) / effect))

    def mean(self, confidence: float) -> Estimate:
        if not samples.is_measured(self.values):
            return UNDEFINED
        return samples.mean(self.values, Sampling(confidence), (0, math.inf), self.size)

    def rate(self, confidence: float) -> Estimate:
        """Images a second, from timings in milliseconds."""
        value, fastest, slowest = ratio(1000, mean := self.mean(confidence))
        return bounded(value, slowest, fastest).at_size(mean.effective_size)

    def quantile(self, q: float, confidence: float) -> Estimate:
        """A bound is NaN where even independent timings would be too few for it."""
        if not samples.is_measured(self.values):
            return UNDEFINED
        ordered = np.sort(self.values)
        low, high = -self._above(-ordered[::-1], 1 - q, confidence), self._above(ordered, q, confidence)
        return bounded(float(np.quantile(ordered, q)), np.maximum(0.0, low), high).at_size(self.size)

    def _above(self, ordered: np.ndarray, q: float, confidence: float) -> float:
        size = int(self.size)
        if beyond := _sure_beyond(size, q, confidence):
            return float(ordered[-(beyond * (len(ordered) + 1) // (size + 1))])
        if not _sure_beyond(self.units, q, confidence):
            return math.nan
        far = max(q, 0.95)
        median, value, edge = np.quantile(ordered, [0.5, q, far])
        z, root = special.ndtri(q), math.sqrt(size)
        tolerance = special.nctdtrit(size - 1, z * root, 1 - tail(confidence)) / root
        return float(max(ordered[-1], value + (tolerance - z) * (edge - median) / special.ndtri(far)))


def _sure_beyond(count: int, q: float, confidence: float) -> int:
    """So many of `count` independent values lie above their true quantile, but for a chance of one tail."""
    return int((special.bdtr(np.arange(count), count, 1 - q) <= tail(confidence)).sum())


def timings_needed(q: float, confidence: float) -> int:
    """The fewest values that give a quantile both its bounds."""
    return math.ceil(math.log(tail(confidence)) / math.log(max(q, 1 - q)))


def _design_effect(deviations: np.ndarray, images: int) -> float:
    count, total = len(deviations), np.square(deviations).sum()
    if not total:
        return 1.0
    lagged = deviations[1:] @ deviations[:-1] / total
    # A short series understates its autocorrelation by (1 + 4r) / n.
    lagged = min(lagged + (1 + 4 * lagged) / count + math.sqrt((1 - lagged**2) / count), 1 - 1 / count)
    rounds = np.arange(count)
    blocks, repeats = [
        np.square(sums := np.bincount(codes, deviations)).sum() / total * ratio(len(sums), len(sums) - 1)
        for codes in (rounds * min(BLOCKS, count) // count, rounds % images)
    ]
    return float(np.nanmax([1, (1 + lagged) / (1 - lagged), blocks * FEW_BLOCKS, repeats]))
