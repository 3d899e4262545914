"""The metrics of a yes-or-no decision, their intervals, and their drops between two models."""

from typing import NamedTuple

import numpy as np

from visado.stats.bootstrap import Draws, interval, resample
from visado.stats.estimate import UNDEFINED, Estimate, Sampling, bounded, ratio
from visado.stats.proportions import PROPORTION_METHOD, paired_drop, proportion

METRICS = ("sensitivity", "specificity", "ppv", "npv", "accuracy", "f1", "mcc", "youden_j")
TP, FP, FN, TN = range(4)
F1_METHOD = f"2J / (1 + J) at the bounds of J = tp / (tp + fp + fn), which has {PROPORTION_METHOD}"


class Counts(NamedTuple):
    tp: int
    fp: int
    fn: int
    tn: int


def count(truth: np.ndarray, predicted: np.ndarray) -> Counts:
    return Counts(*np.bincount(cells_of(truth, predicted), minlength=4).tolist())


def values(counts: Counts, prevalence: float | None = None) -> dict[str, float]:
    """Every metric, with no interval. `prevalence` restates those that depend on it."""
    metrics = _metrics(np.array(counts, dtype=float), prevalence)
    return {name: float(metrics[name]) for name in METRICS}


def tally(counts: Counts) -> dict[str, float]:
    """The counts and the point values together."""
    return {**counts._asdict(), **values(counts)}


def redrawn(truth: np.ndarray, predicted: np.ndarray, sampling: Sampling) -> Draws:
    truth, predicted = np.asarray(truth, dtype=bool), np.asarray(predicted, dtype=bool)
    return resample(cells_of(truth, predicted)[:, None], 4, truth, sampling)


def estimates(
    truth: np.ndarray,
    predicted: np.ndarray,
    sampling: Sampling,
    prevalence: float | None = None,
    draws: Draws | None = None,
) -> dict[str, Estimate]:
    """Every metric with its interval. A caller that has the counts `redrawn` may pass them."""
    if len(truth) == 0:
        return dict.fromkeys(METRICS, UNDEFINED)
    truth, predicted = np.asarray(truth, dtype=bool), np.asarray(predicted, dtype=bool)
    correct = truth == predicted

    def correct_among(cases: np.ndarray) -> Estimate:
        return proportion(correct[cases], sampling.select(cases))

    point = values(count(truth, predicted), prevalence)
    found = {"sensitivity": correct_among(truth), "specificity": correct_among(~truth)}
    if prevalence is None:
        found |= {
            "ppv": correct_among(predicted),
            "npv": correct_among(~predicted),
            "accuracy": proportion(correct, sampling),
            "f1": f1_from_jaccard(point["f1"], correct_among(truth | predicted)),
        }
    draws = draws or redrawn(truth, predicted, sampling)
    worse = [_metrics(draws.plus(cell), prevalence) for cell in (FP, FN)]
    better = [_metrics(draws.plus(cell), prevalence) for cell in (TP, TN)]
    for name in set(METRICS) - set(found):
        lows, highs = [drawn[name] for drawn in worse], [drawn[name] for drawn in better]
        found[name] = interval(point[name], lows, highs, sampling.confidence)
    return {name: found[name] for name in METRICS}


def drops(
    truth: np.ndarray, reference: np.ndarray, candidate: np.ndarray, sampling: Sampling
) -> dict[str, Estimate]:
    """Reference minus candidate for every metric, paired case by case."""
    if len(truth) == 0:
        return dict.fromkeys(METRICS, UNDEFINED)
    truth, reference, candidate = (np.asarray(x, dtype=bool) for x in (truth, reference, candidate))

    def drop_among(cases: np.ndarray) -> Estimate:
        return paired_drop((reference == truth)[cases], (candidate == truth)[cases], sampling.select(cases))

    found = _resampled_drops(truth, reference, candidate, sampling) | {
        "sensitivity": drop_among(truth),
        "specificity": drop_among(~truth),
        "accuracy": paired_drop(reference == truth, candidate == truth, sampling),
    }
    return {name: found[name] for name in METRICS}


def f1_from_jaccard(f1: float, jaccard: Estimate) -> Estimate:
    """F1 rises with the proportion tp / (tp + fp + fn), so it inherits that proportion's exact bounds."""
    low, high = (2 * bound / (1 + bound) for bound in (jaccard.low, jaccard.high))
    return bounded(f1, low, high).at_size(jaccard.effective_size)


def _resampled_drops(
    truth: np.ndarray, reference: np.ndarray, candidate: np.ndarray, sampling: Sampling
) -> dict[str, Estimate]:
    before, after = values(count(truth, reference)), values(count(truth, candidate))
    point = {name: before[name] - after[name] for name in ("ppv", "npv", "f1", "mcc", "youden_j")}
    tallies = np.column_stack([cells_of(truth, reference), 4 + cells_of(truth, candidate)])
    draws = resample(tallies, 8, truth, sampling)

    def drops_with(reference_cell: int, candidate_cell: int) -> dict[str, np.ndarray]:
        totals = draws.plus([reference_cell, 4 + candidate_cell])
        first, second = _metrics(totals[:4]), _metrics(totals[4:])
        return {name: first[name] - second[name] for name in point}

    gains = [drops_with(FN, TP), drops_with(FP, TN)]
    losses = [drops_with(TP, FN), drops_with(TN, FP)]
    return {
        name: interval(drop, [x[name] for x in gains], [x[name] for x in losses], sampling.confidence)
        for name, drop in point.items()
    }


def cells_of(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Each case's position in `Counts`."""
    return 2 * np.logical_not(predicted) + np.logical_not(truth)


def _metrics(cells: np.ndarray, prevalence: float | None = None) -> dict[str, np.ndarray]:
    """The metrics of four counts, or of four rows of drawn counts."""
    tp, fp, fn, tn = cells
    sensitivity, specificity = ratio(tp, tp + fn), ratio(tn, tn + fp)
    if prevalence is not None:
        tp, fn = prevalence * sensitivity, prevalence * (1 - sensitivity)
        tn, fp = (1 - prevalence) * specificity, (1 - prevalence) * (1 - specificity)
    mcc = ratio(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))
    return {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "ppv": ratio(tp, tp + fp),
        "npv": ratio(tn, tn + fn),
        "accuracy": ratio(tp + tn, tp + fp + fn + tn),
        # With no positive case the model's F1 is untested, however many false alarms it raised.
        "f1": ratio(2 * tp, (2 * tp + fp + fn) * (tp + fn > 0)),
        "mcc": np.clip(mcc, -1, 1),
        "youden_j": sensitivity + specificity - 1,
    }
