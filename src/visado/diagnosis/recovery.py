"""What it takes to say that a remedy restores a result."""

import numpy as np
from scipy.special import bdtr

from visado.diagnosis.trials import Trials
from visado.evidence.records import Result
from visado.exhibits.numbers import number
from visado.tasks.outputs import Outputs

CHANCE = 0.001  # Of so many images improving, were the remedy no better. A few remedies face this test.
CLOSED = 0.75  # Of the distance between the failing figures and their limits.
NEARLY_ALL = 0.95
ABOVE_GUESSING = 0.2
HARM = 0.1  # The share of images that agreeing with a reference may cost, by the labels.


def luck(before: np.ndarray, after: np.ndarray) -> float:
    """The sign test: the chance of so few images getting worse, if each change were a coin's toss."""
    return float(bdtr((after > before).sum(), (after != before).sum(), 0.5))


def commonest_answer(sample: Trials, outputs: Outputs) -> tuple[float, np.ndarray]:
    """The answer that the model gives most, and where."""
    answers = sample.task.gist(outputs)
    values, counts = np.unique(answers, return_counts=True)
    return values[counts.argmax()], answers == values[counts.argmax()]


def proof(sample: Trials, broken: Outputs, repaired: Outputs) -> str | None:
    """How the result is restored, on images that played no part in choosing the remedy; or None."""
    before, after = sample.errors(broken), sample.errors(repaired)
    if (
        not _is_large(before, after)
        or luck(before, after) > CHANCE
        or not _is_sound(sample, broken, repaired)
    ):
        return None
    better, worse = (after < before).sum(), (after > before).sum()
    said = f"With that corrected, {better} of {len(sample.cases)} sampled images get better and {worse} worse"
    both = zip(sample.failures, sample.values(broken), sample.values(repaired), strict=True)
    moves = [move for failure, old, new in both if (move := _move(failure, old, new))]
    if moves:
        return f"{said}: {moves[0][1]}." if np.mean([closed for closed, _ in moves]) >= CLOSED else None
    # Decisions may flip too rarely to show in a sample, while every score tells.
    if sample.reference is not None and after.sum() <= (1 - CLOSED) * before.sum():
        return f"{said}: the mean score difference goes from {before.mean():.2g} to {after.mean():.2g}."
    return None


def _is_large(before: np.ndarray, after: np.ndarray) -> bool:
    """Errors are halved or, for a model that is modest at best, what it gets right is doubled."""
    old, new = before.sum(), after.sum()
    return bool(new < old and (new <= old / 2 or len(after) - new >= 2 * (len(before) - old)))


def _is_sound(sample: Trials, broken: Outputs, repaired: Outputs) -> bool:
    """Giving one answer to every image is no recovery, and nor is copying a reference that is wrong."""
    if not sample.question.of_decisions:
        return True
    if sample.reference is None:
        right = sample.decisions(repaired) == sample.wanted
        recalls = [right[sample.wanted == label].mean() for label in np.unique(sample.wanted)]
        return bool(np.mean(recalls) >= 1 / len(recalls) + ABOVE_GUESSING)
    if commonest_answer(sample, repaired)[1].mean() >= NEARLY_ALL:
        return False
    if sample.truth is None:
        return True
    old, new = (np.mean(sample.decisions(outputs) == sample.truth) for outputs in (broken, repaired))
    return bool(new >= old - HARM)


def _move(failure: Result, old: float | None, new: float | None) -> tuple[float, str] | None:
    """The share of its way to the limit that a figure covers, and that in words; None if it is within."""
    if old is None and new is None:
        return None
    gap, left = (_beyond(failure, value) for value in (old, new))
    if gap == 0:
        return None
    return max(1 - left / gap, 0), f"{failure.name} goes from {number(old)} to {number(new)}"


def _beyond(limits: Result, value: float | None) -> float:
    """An undefined figure, such as the MCC of one constant answer, counts as the worst."""
    if value is None:
        return 1
    below = 0 if limits.min is None else limits.min - value
    above = 0 if limits.max is None else value - limits.max
    return max(below, above, 0)
