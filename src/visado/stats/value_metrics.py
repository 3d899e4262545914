"""The metrics of a predicted quantity, in its own units."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from visado.stats import samples
from visado.stats.estimate import UNDEFINED, Estimate, bounded
from visado.stats.metric import Estimates, Metric, Sample, Support, by_name

UNSEEN_LOSS = 2  # An unseen loss is at least so many times the largest seen.
_MEAN = (
    "a Bayesian bootstrap of {} by group, with one imagined group (Gaffke's bound), by the Pearson type III "
    f"curve with the same three moments. That group loses {UNSEEN_LOSS} times the most seen or, "
    "if that is more, the most that answering with the mean truth would lose"
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Readings(Sample):
    measured: np.ndarray  # The truth.
    predicted: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        return self.predicted - self.measured

    def support(self, metric: str, at: int | None) -> Support:
        return Support(len(self.measured), "images")

    def detail(self, metric: str, at: int | None) -> str:
        bias, largest = self.errors.mean(), np.abs(self.errors).max()
        return (
            f"over {len(self.errors)} images, values are {abs(bias):.3g} too {'low' if bias < 0 else 'high'} "
            f"on average, and the largest error is {largest:.3g}"
        )


def _unseen(sample: Readings, seen: np.ndarray, power: int) -> float:
    """A gross error is too rare for a sample to be sure of showing one. 0 if nothing gives it a size."""
    guessing = np.abs(sample.measured - sample.measured.mean()).max() ** power
    return float(max(UNSEEN_LOSS * np.abs(seen).max(), guessing))


def _mean_loss(sample: Readings, power: int) -> Estimate:
    losses = np.abs(sample.errors) ** power
    if not samples.is_measured(losses):
        return UNDEFINED
    loss = samples.mean(losses, sample.sampling, (0, _unseen(sample, losses, power) or math.inf))
    return bounded(loss.value, max(loss.low, 0), _unless_alone(sample, loss.high)).at_size(
        loss.effective_size
    )


def _mean_rise(reference: Readings, candidate: Readings, power: int) -> Estimate:
    rises = np.abs(candidate.errors) ** power - np.abs(reference.errors) ** power
    if not samples.is_measured(rises):
        return UNDEFINED
    end = _unseen(candidate, rises, power) or math.inf
    rise = samples.mean(rises, candidate.sampling, (-end, end))
    low, high = (_unless_alone(candidate, bound) for bound in rise[1:])
    return bounded(rise.value, low, high).at_size(rise.effective_size)


def _unless_alone(sample: Readings, bound: float) -> float:
    """One group cannot show how far another's error may be."""
    return bound if sample.sampling.codes(len(sample.measured)).any() else math.nan


def _intervals(sample: Readings) -> Estimates:
    square = _mean_loss(sample, 2)
    rmse = bounded(*np.sqrt(square)).at_size(square.effective_size)
    return {("mae", None): _mean_loss(sample, 1), ("rmse", None): rmse}


def _drops(reference: Readings, candidate: Readings) -> Estimates:
    base, rise = _mean_loss(reference, 2), _mean_rise(reference, candidate, 2)

    def root_rise(square: np.ndarray | float, added: float) -> np.ndarray:
        return np.sqrt(np.maximum(square + added, 0)) - np.sqrt(square)

    # The same rise in the mean square moves the root further where the reference's is small.
    ends = np.array([base.low, base.high])
    value = float(root_rise(base.value, rise.value))
    rmse = bounded(value, root_rise(ends, rise.low).min(), root_rise(ends, rise.high).max())
    return {
        ("mae", None): _mean_rise(reference, candidate, 1),
        ("rmse", None): rmse.at_size(rise.effective_size),
    }


_error = partial(
    Metric,
    intervals=_intervals,
    drops=_drops,
    bounds=(0, math.inf),
    higher_is_better=False,
    reads="values",
    one_label="any",
    drop_needs_truth=True,
)

VALUE_METRICS = by_name(
    _error(
        "mae",
        "Mean absolute error",
        method=_MEAN.format("the absolute errors"),
        drop_method=_MEAN.format("the paired differences in absolute error"),
    ),
    _error(
        "rmse",
        "Root mean square error",
        method="the roots of the bounds of " + _MEAN.format("the squared errors"),
        drop_method=_MEAN.format("the paired differences in squared error")
        + ". Each bound is added to whichever bound of the reference's mean square moves the root most",
    ),
)
