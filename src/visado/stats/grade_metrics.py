"""The metrics of a choice that only some models have: among ordered classes, or among many."""

import numpy as np

from visado.stats.bootstrap import BOOTSTRAP_METHOD, PAIRED_BOOTSTRAP_METHOD, interval, resample
from visado.stats.class_metrics import Choices
from visado.stats.estimate import UNDEFINED, ratio
from visado.stats.metric import Estimates, Metric
from visado.stats.proportions import PAIRED_METHOD, PROPORTION_METHOD, paired_drop, proportion
from visado.stats.samples import is_measured

TOP = 5


def _graded(sample: Choices) -> tuple[np.ndarray, np.ndarray]:
    """The true and the chosen grade of each case, counted from 0."""
    grades = np.arange(len(sample.classes)) if sample.grades is None else sample.grades
    return grades[sample.truth], grades[sample.probabilities.argmax(axis=1)]


def _tallies(true: np.ndarray, chosen: np.ndarray, grades: int) -> np.ndarray:
    """A case counts towards its true grade, its chosen grade, and the distance between them."""
    return np.column_stack([true, grades + chosen, 2 * grades + np.abs(true - chosen)])


def _moments(totals: np.ndarray) -> np.ndarray:
    """All that kappa needs of the counters: a row for each sum, and a column for each draw."""
    true, chosen, distance = totals.reshape(3, -1, totals.shape[1])
    grade = np.arange(len(true), dtype=float)
    squares = grade**2 @ (true + chosen)
    return np.array([true.sum(axis=0), grade @ true, grade @ chosen, squares, grade**2 @ distance])


def _one_case(true: int, chosen: int) -> np.ndarray:
    return np.array([[1, true, chosen, true**2 + chosen**2, (true - chosen) ** 2]], float).T


def _kappa(moments: np.ndarray) -> np.ndarray:
    cases, true, chosen, squares, disagreement = moments
    return np.clip(1 - ratio(cases * disagreement, cases * squares - 2 * true * chosen), -1, 1)


def _value(tallies: np.ndarray, grades: int) -> float:
    return float(_kappa(_moments(np.bincount(tallies.ravel(), minlength=3 * grades)[:, None]))[0])


def _has_kappa(sample: Choices) -> bool:
    """With one true grade kappa is 0 whatever the model does."""
    return is_measured(sample.probabilities) and len(np.unique(sample.truth)) > 1


def _quadratic(sample: Choices) -> Estimates:
    if not _has_kappa(sample):
        return {("quadratic_kappa", None): UNDEFINED}
    grades, sampling = len(sample.classes), sample.sampling
    tallies, top = _tallies(*_graded(sample), grades), grades - 1
    draws = resample(tallies, 3 * grades, tallies[:, 0], sampling)
    moments = _moments(draws.totals)
    worse = [_kappa(moments + _one_case(end, top - end) * draws.imagined) for end in (0, top)]
    better = [_kappa(moments + _one_case(end, end) * draws.imagined) for end in (0, top)]
    return {("quadratic_kappa", None): interval(_value(tallies, grades), worse, better, sampling.confidence)}


def _quadratic_drop(reference: Choices, candidate: Choices) -> Estimates:
    if not (_has_kappa(reference) and _has_kappa(candidate)):
        return {("quadratic_kappa", None): UNDEFINED}
    grades, sampling = len(candidate.classes), candidate.sampling
    old, new = (_tallies(*_graded(sample), grades) for sample in (reference, candidate))
    draws = resample(np.hstack([old, 3 * grades + new]), 6 * grades, new[:, 0], sampling)
    before, after = map(_moments, np.split(draws.totals, 2))
    gains, losses = [], []
    # The imagined cluster is of an outermost grade, and one model alone takes it for the opposite one.
    for end in (0, grades - 1):
        right, wrong = (_one_case(end, chosen) * draws.imagined for chosen in (end, grades - 1 - end))
        gains.append(_kappa(before + wrong) - _kappa(after + right))
        losses.append(_kappa(before + right) - _kappa(after + wrong))
    drop = _value(old, grades) - _value(new, grades)
    return {("quadratic_kappa", None): interval(drop, gains, losses, sampling.confidence)}


def in_top(sample: Choices) -> np.ndarray:
    """A tie counts against the model, or one that scores every class alike would always be right."""
    own = np.take_along_axis(sample.probabilities, sample.truth[:, None], axis=1)
    return (sample.probabilities < own).sum(axis=1) >= max(len(sample.classes) - TOP, 1)


def _top(sample: Choices) -> Estimates:
    return {("top5_accuracy", None): proportion(in_top(sample), sample.sampling)}


def _top_drop(reference: Choices, candidate: Choices) -> Estimates:
    return {("top5_accuracy", None): paired_drop(in_top(reference), in_top(candidate), candidate.sampling)}


_OPPOSITE = ". That group has the lowest grade or the highest, and a wrong answer is the opposite one"
QUADRATIC_KAPPA = Metric(
    "quadratic_kappa",
    "Cohen's kappa, quadratically weighted",
    _quadratic,
    _quadratic_drop,
    bounds=(-1, 1),
    drop_needs_truth=True,
    method=BOOTSTRAP_METHOD + _OPPOSITE,
    drop_method=PAIRED_BOOTSTRAP_METHOD + _OPPOSITE,
)
TOP5_ACCURACY = Metric(
    "top5_accuracy",
    "Top-5 accuracy",
    _top,
    _top_drop,
    reads="ranks",
    one_label="any",
    drop_needs_truth=True,
    method=PROPORTION_METHOD,
    drop_method=PAIRED_METHOD,
)
