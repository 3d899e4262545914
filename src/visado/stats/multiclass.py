"""The metrics of a classifier, their intervals, and their drops between two models."""

import numpy as np

from visado.stats.binary import f1_from_jaccard
from visado.stats.bootstrap import interval, resample
from visado.stats.confidence import BINS, binned, cross_entropy, cross_entropy_rise, ece, ece_rise
from visado.stats.estimate import UNDEFINED, Estimate, Sampling, bounded, ratio
from visado.stats.proportions import paired_drop, proportion

OVERALL = ("accuracy", "balanced_accuracy", "macro_f1", "mcc", "kappa", "cross_entropy", "ece")
PER_CLASS = ("recall", "precision", "f1")
_CLASS_AVERAGES = ("balanced_accuracy", "macro_f1")
_RESAMPLED = (*_CLASS_AVERAGES, "mcc", "kappa")

Key = tuple[str, int | None]
Averaged = np.ndarray | None  # By class: whether it counts in a mean over classes. None for all.


def confusion(truth: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Counts with a row for each true class and a column for each predicted one."""
    cells = np.asarray(truth, dtype=np.int64) * n_classes + np.asarray(predicted, dtype=np.int64)
    return np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)


def values(confusion: np.ndarray, averaged: Averaged = None) -> dict[Key, float]:
    """The metrics that follow from counts, with no interval."""
    hits = np.diagonal(confusion)
    totals = np.concatenate([hits, confusion.sum(axis=1) - hits, confusion.sum(axis=0) - hits]).astype(float)
    found: dict[Key, float] = {
        (name, None): float(value) for name, value in _overall(totals, averaged).items()
    }
    for name, by_class in _per_class(totals).items():
        found |= {(name, index): value for index, value in enumerate(by_class.tolist())}
    return found


def estimates(
    truth: np.ndarray, probabilities: np.ndarray, sampling: Sampling, averaged: Averaged = None
) -> dict[Key, Estimate]:
    """Every metric with its interval, keyed by name and class index (None for the overall ones)."""
    n_classes = probabilities.shape[1]
    if not _measured(probabilities):
        return dict.fromkeys(_keys(n_classes), UNDEFINED)
    truth, predicted = np.asarray(truth, dtype=np.int64), probabilities.argmax(axis=1)
    correct = truth == predicted
    point = values(confusion(truth, predicted, n_classes), averaged)
    found = _resampled(truth, predicted, n_classes, point, sampling, averaged)
    own = _in_means(truth, averaged)
    balanced = proportion(correct[own], sampling.select(own), _balancing_weights(truth[own]))
    for name in _CLASS_AVERAGES:
        found[name, None] = _no_tighter(found[name, None], balanced, lowest=0.0)
    found["accuracy", None] = proportion(correct, sampling)
    found["cross_entropy", None] = cross_entropy(truth, probabilities, sampling)
    found["ece", None] = ece(truth, probabilities, sampling)
    members = zip(_members(truth, n_classes), _members(predicted, n_classes), strict=True)
    for index, (actual, called) in enumerate(members):
        either = np.concatenate([actual, called[~correct[called]]])
        recall, precision, jaccard = (
            proportion(correct[cases], sampling.select(cases)) for cases in (actual, called, either)
        )
        found["recall", index], found["precision", index] = recall, precision
        found["f1", index] = f1_from_jaccard(point["f1", index], jaccard)
    return {key: found[key] for key in _keys(n_classes)}


def drops(
    truth: np.ndarray,
    reference_probabilities: np.ndarray,
    candidate_probabilities: np.ndarray,
    sampling: Sampling,
    averaged: Averaged = None,
) -> dict[Key, Estimate]:
    """How much worse the candidate is on every metric, paired case by case."""
    both = reference_probabilities, candidate_probabilities
    n_classes = reference_probabilities.shape[1]
    if not all(map(_measured, both)):
        return dict.fromkeys(_keys(n_classes), UNDEFINED)
    truth = np.asarray(truth, dtype=np.int64)
    reference, candidate = (probabilities.argmax(axis=1) for probabilities in both)
    before, after = (
        values(confusion(truth, predicted, n_classes), averaged) for predicted in (reference, candidate)
    )
    point = {key: before[key] - after[key] for key in before}
    was_right, is_right = reference == truth, candidate == truth
    found = _resampled_drops(truth, reference, candidate, n_classes, point, sampling, averaged)
    own = _in_means(truth, averaged)
    balanced = paired_drop(
        was_right[own], is_right[own], sampling.select(own), _balancing_weights(truth[own])
    )
    for name in _CLASS_AVERAGES:
        found[name, None] = _no_tighter(found[name, None], balanced, lowest=-1.0)
    found["accuracy", None] = paired_drop(was_right, is_right, sampling)
    found["cross_entropy", None] = cross_entropy_rise(truth, *both, sampling)
    found["ece", None] = ece_rise(truth, *both, sampling)
    for index, cases in enumerate(_members(truth, n_classes)):
        found["recall", index] = paired_drop(was_right[cases], is_right[cases], sampling.select(cases))
    return {key: found[key] for key in _keys(n_classes)}


def reliability(
    truth: np.ndarray, probabilities: np.ndarray, bins: int = BINS
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean top probability, the accuracy and the number of cases of each bin that has any."""
    level, stated, correct = binned(truth, probabilities, bins)
    _, level, counts = np.unique(level, return_inverse=True, return_counts=True)
    return np.bincount(level, stated) / counts, np.bincount(level, correct) / counts, counts


def _resampled(
    truth: np.ndarray,
    predicted: np.ndarray,
    n_classes: int,
    point: dict[Key, float],
    sampling: Sampling,
    averaged: Averaged,
) -> dict[Key, Estimate]:
    draws = resample(_tallies(truth, predicted, n_classes), 3 * n_classes + 1, truth, sampling)
    frail, other = _most_moved(truth, truth == predicted, n_classes, averaged)
    weak, _ = _most_moved(truth, truth != predicted, n_classes, averaged)
    worse = _overall(draws.plus(_tallies(frail, other, n_classes)[0])[:-1], averaged)
    better = _overall(draws.plus(_tallies(weak, weak, n_classes)[0])[:-1], averaged)
    return {
        (name, None): interval(point[name, None], [worse[name]], [better[name]], sampling.confidence)
        for name in _RESAMPLED
    }


def _resampled_drops(
    truth: np.ndarray,
    reference: np.ndarray,
    candidate: np.ndarray,
    n_classes: int,
    point: dict[Key, float],
    sampling: Sampling,
    averaged: Averaged,
) -> dict[Key, Estimate]:
    width = 3 * n_classes + 1
    tallies = np.hstack(
        [_tallies(truth, reference, n_classes), width + _tallies(truth, candidate, n_classes)]
    )
    draws = resample(tallies, 2 * width, truth, sampling)

    # The imagined cluster is of the rarest class, and only one of the two models gets it right.
    rare, other = _most_moved(truth, np.ones(len(truth), dtype=bool), n_classes, averaged)
    right, wrong = _tallies(rare, rare, n_classes)[0], _tallies(rare, other, n_classes)[0]
    overall = []
    for first, second in ((wrong, right), (right, wrong)):
        totals = draws.plus(np.concatenate([first, width + second]))
        before, after = _overall(totals[: width - 1], averaged), _overall(totals[width:-1], averaged)
        overall.append({name: before[name] - after[name] for name in _RESAMPLED})
    gain, loss = overall
    found: dict[Key, Estimate] = {
        (name, None): interval(point[name, None], [gain[name]], [loss[name]], sampling.confidence)
        for name in _RESAMPLED
    }

    # For one class's own figures it is a case that one model alone misses, or alone takes for that class.
    hit, miss, false_alarm = np.eye(3)[:, :, None] * draws.imagined
    for index in range(n_classes):
        old, new = (draws.totals[start + index :: n_classes][:3] for start in (0, width))
        gains = [_class_drops(old + miss, new + hit), _class_drops(old + false_alarm, new)]
        losses = [_class_drops(old + hit, new + miss), _class_drops(old, new + false_alarm)]
        for name in ("precision", "f1"):
            lows, highs = [x[name] for x in gains], [x[name] for x in losses]
            found[name, index] = interval(point[name, index], lows, highs, sampling.confidence)
    return found


def _class_drops(reference_totals: np.ndarray, candidate_totals: np.ndarray) -> dict[str, np.ndarray]:
    before, after = _per_class(reference_totals), _per_class(candidate_totals)
    return {name: before[name][0] - after[name][0] for name in before}


def _tallies(truth: np.ndarray | int, predicted: np.ndarray | int, n_classes: int) -> np.ndarray:
    """The two counters that each case adds to.

    The counters are every class's hits, then misses, then false alarms. An error is a miss and a false
    alarm; a hit puts its second mark on a last, spare counter.
    """
    correct = np.equal(truth, predicted)
    first = np.where(correct, truth, n_classes + truth)
    return np.column_stack([first, np.where(correct, 3 * n_classes, 2 * n_classes + predicted)])


def _per_class(totals: np.ndarray) -> dict[str, np.ndarray]:
    hits, misses, false_alarms = totals.reshape(3, -1, *totals.shape[1:])
    actual, called = hits + misses, hits + false_alarms
    f1 = ratio(2 * hits, (actual + called) * (actual > 0))
    return {"recall": ratio(hits, actual), "precision": ratio(hits, called), "f1": f1}


def _overall(totals: np.ndarray, averaged: Averaged) -> dict[str, np.ndarray]:
    """The overall metrics of one set of counters, or of a column of them for each draw."""
    hits, misses, false_alarms = totals.reshape(3, -1, *totals.shape[1:])
    actual, called = hits + misses, hits + false_alarms
    cases, by_class = actual.sum(axis=0), _per_class(totals)
    own = slice(None) if averaged is None else averaged
    chance = (actual * called).sum(axis=0)
    agreement = cases * hits.sum(axis=0) - chance
    actual_spread, called_spread = ((x * (x.sum(axis=0) - x)).sum(axis=0) for x in (actual, called))
    return {
        "accuracy": ratio(hits.sum(axis=0), cases),
        "balanced_accuracy": by_class["recall"][own].mean(axis=0),
        "macro_f1": by_class["f1"][own].mean(axis=0),
        "mcc": np.clip(ratio(agreement, np.sqrt(actual_spread * called_spread)), -1, 1),
        # With one true class kappa is 0 whatever the model does.
        "kappa": np.clip(ratio(agreement, (cases**2 - chance) * (actual_spread > 0)), -1, 1),
    }


def _most_moved(
    truth: np.ndarray, outcome: np.ndarray, n_classes: int, averaged: Averaged
) -> tuple[int, int]:
    """The two classes whose share of `outcome` would fall most with one more case that lacks it."""
    cases = np.bincount(truth, minlength=n_classes)
    fall = np.bincount(truth, outcome, minlength=n_classes) / np.maximum(cases * (cases + 1), 1)
    order = np.argsort(-fall if averaged is None else np.where(averaged, -fall, 1), kind="stable")
    return int(order[0]), int(order[1 % n_classes])


def _in_means(truth: np.ndarray, averaged: Averaged) -> np.ndarray:
    return np.ones(len(truth), bool) if averaged is None else averaged[truth]


def _balancing_weights(truth: np.ndarray) -> np.ndarray:
    return 1 / np.bincount(truth)[truth]


def _no_tighter(estimate: Estimate, balanced: Estimate, lowest: float) -> Estimate:
    """Widen an average over classes to the margins of the class-balanced proportion.

    A bootstrap sees too little variance in a class of a few cases, and none in a class of one.
    """
    shift = estimate.value - balanced.value
    low, high = min(estimate.low, balanced.low + shift), max(estimate.high, balanced.high + shift)
    return bounded(estimate.value, max(low, lowest), min(high, 1.0))


def _members(classes: np.ndarray, n_classes: int) -> list[np.ndarray]:
    """The indices of each class's cases."""
    ends = np.cumsum(np.bincount(classes, minlength=n_classes))
    return np.split(np.argsort(classes, kind="stable"), ends[:-1])


def _measured(probabilities: np.ndarray) -> bool:
    """`argmax` would read a NaN as a vote for its class."""
    return len(probabilities) > 0 and bool(np.isfinite(probabilities.sum(dtype=float)))


def _keys(n_classes: int) -> list[Key]:
    overall: list[Key] = [(name, None) for name in OVERALL]
    return overall + [(name, index) for name in PER_CLASS for index in range(n_classes)]
