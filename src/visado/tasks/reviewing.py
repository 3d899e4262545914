"""Answers as a person looks through them, case by case. Nothing here has a part in a verdict."""

from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np

from visado.plan.rule_spec import Rule
from visado.screening.rules import Scores, shipped
from visado.tasks.flagging import Flagged
from visado.tasks.question import Answers

A = TypeVar("A", bound=Answers[Any])

OutlineKind = Literal["true", "missed", "accepted", "false", "rejected"]


class Outline(NamedTuple):
    """A box to draw."""

    look: OutlineKind
    corners: list[float]  # x1, y1, x2, y2 in the original image's pixels.
    class_name: str
    score: float | None = None
    remark: str = ""
    margin: float | None = None  # How far every tau may rise and leave it accepted. Below 0: must fall.


class Review(Generic[A]):
    """Right for any task. Arrays are per unit, and an `image` is a position in the outputs."""

    score_name = "score"
    note: str = ""  # What counts as an error, where that is not plain.
    finding: str | None = None  # The class, where each is a question of its own.

    def __init__(self, answers: A) -> None:
        self.answers, self.material = answers, answers.material
        self.has_truth = answers.truth is not None

    @cached_property
    def wrong(self) -> np.ndarray:
        if not self.has_truth:
            return np.zeros(len(self.material.cohort), bool)
        return self.errors() & ~self.material.cohort.ungradable

    @cached_property
    def severity(self) -> np.ndarray:
        """The worst are listed first."""
        return self.answers.misfits() if self.has_truth else np.zeros(len(self.material.cohort))

    @cached_property
    def scores(self) -> np.ndarray:
        return self.material.cohort.pool(self.material.outputs.top_scores())

    def errors(self) -> np.ndarray:
        return self.answers.errors() > 0

    def changed(self, before: Self) -> np.ndarray:
        return self.answers.flips(before.answers)

    def kind(self, unit: int) -> str:
        """Of a wrong unit's error."""
        return "wrong"

    def truth(self, unit: int) -> str:
        """Of a gradable unit."""
        truth = self.answers.truth
        assert truth is not None
        return self.answers.name_of(truth[unit])

    def decision(self, unit: int) -> str:
        return self.answers.said(unit)

    def remark(self, unit: int) -> str:
        return ""

    def classes(self, unit: int) -> list[str]:
        """Those that a reader who filters by class would look for it under."""
        return []

    def outlines(self, image: int) -> list[Outline]:
        return []

    def size(self, image: int) -> list[int] | None:
        """The width and height that the outlines are in, where the outputs know them."""
        return None

    @property
    def sliding(self) -> "Sliding | None":
        return None


class Sliding(NamedTuple):
    """What moving every tau by the same amount would do."""

    tau: dict[str, float]
    margins: np.ndarray  # A unit is flagged for as long as the move is at most this.
    positive: np.ndarray
    lowest: float  # The lowest score there is. No lower tau decides otherwise.


class FlagReview(Review[Flagged]):
    def __init__(self, answers: Flagged, seen: Scores, finding: str | None = None) -> None:
        """`seen` are the scores as its rule sees them."""
        super().__init__(answers)
        self.seen, self.finding = seen, finding

    @cached_property
    def scores(self) -> np.ndarray:
        return self.answers.score

    def kind(self, unit: int) -> str:
        return "missed" if self.material.cohort.truth[unit] else "false alarm"

    def truth(self, unit: int) -> str:
        side = "positive" if self.material.cohort.truth[unit] else "negative"
        label = str(self.material.labels[unit])
        if self.finding:
            return f"{self.finding} {label}"
        return side if label == side else f"{side} ({self.material.dataset.label or 'label'} {label})"

    def classes(self, unit: int) -> list[str]:
        return [self.finding] if self.finding else []

    @cached_property
    def image_margins(self) -> np.ndarray:
        """An image is flagged where its margin is 0 or more."""
        ruling = self.answers.ruling
        assert ruling is not None
        margins, fit_of = np.empty(len(self.seen.top)), ruling.fit_of(self.material.cohort.unit_of)
        for fit, tau in enumerate(ruling.tau):
            margins[fit_of == fit] = _margins(self.seen, shipped(tau), ruling.rule)[fit_of == fit]
        return margins

    @property
    def sliding(self) -> Sliding | None:
        ruling, found, cohort = self.answers.ruling, self.seen.found, self.material.cohort
        if ruling is None or self.answers.tau is None or not self.has_truth or not len(found.score):
            return None
        tau = dict(zip(self.seen.classes, shipped(ruling.tau[0]).tolist(), strict=True))
        return Sliding(tau, cohort.pool(self.image_margins), cohort.truth, float(found.score.min()))


def _margins(seen: Scores, tau: np.ndarray, rule: Rule) -> np.ndarray:
    by_class = np.sort(np.where(seen.top > 0, seen.top - tau, -np.inf), axis=1)
    margins = by_class[:, -rule.min_classes]
    if rule.min_detections == 1:
        return margins
    above = seen.found.score - tau[seen.found.label]
    order = np.lexsort((-above, seen.found.case))
    case = seen.found.case[order]
    last_needed = np.arange(len(order)) - np.searchsorted(case, case) == rule.min_detections - 1
    counted = np.full(len(margins), -np.inf)
    counted[case[last_needed]] = above[order][last_needed]
    return np.minimum(margins, counted)
