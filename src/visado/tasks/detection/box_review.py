"""A detector's errors with their boxes: which the rule accepted, and which found a true box."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from visado.datasets.cases import TrueBoxes
from visado.exhibits.numbers import number
from visado.plan.rule_spec import USUAL_TAU
from visado.screening.rules import shipped
from visado.tasks.detection.box_matches import in_pixels
from visado.tasks.detection.detections import Detections
from visado.tasks.detection.placing import Placed, detections_of
from visado.tasks.reviewing import FlagReview, Outline, OutlineKind, Review

MOST_ACCEPTED = 100
MOST_REJECTED = 8


def _rows(cases: np.ndarray, image: int) -> range:
    """Of an array that is sorted by case."""
    return range(*cases.searchsorted(np.array([image, image + 1], cases.dtype)))


def _size(found: Detections, image: int) -> list[int] | None:
    return None if found.sizes is None else found.sizes[image].tolist()


def _with_room(scores: np.ndarray, is_accepted: np.ndarray) -> np.ndarray:
    """The positions of the best accepted detections, and then of a few of the rest."""
    order = np.argsort(-scores, kind="stable")
    accepted, rejected = order[is_accepted[order]], order[~is_accepted[order]]
    return np.concatenate([accepted[:MOST_ACCEPTED], rejected[:MOST_REJECTED]])


def _true_outline(true: TrueBoxes, at: int, classes: Sequence[str], look: OutlineKind = "true") -> Outline:
    return Outline(look, true.box[at].tolist(), classes[true.label[at]], None, "crowd" * int(true.crowd[at]))


class FlaggedBoxes(FlagReview):
    score_name = "highest score"

    @cached_property
    def _found(self) -> Detections:
        return detections_of(self.material)

    @cached_property
    def _is_counted(self) -> np.ndarray:
        return self.material.model.is_counted

    @cached_property
    def _unit_tops(self) -> np.ndarray:
        return self.material.cohort.pool(self.seen.top)

    @cached_property
    def _tau(self) -> list[dict[str, float]]:
        ruling = self.answers.ruling
        assert ruling is not None
        return [dict(zip(self.seen.classes, tau, strict=True)) for tau in shipped(ruling.tau).tolist()]

    def _tau_of(self, unit: int) -> dict[str, float]:
        ruling = self.answers.ruling
        return dict.fromkeys(self.seen.classes, 0) if ruling is None else self._tau[ruling.fit_of(unit)]

    def _leading(self, unit: int) -> list[tuple[str, float, float]]:
        """The classes at or above their tau, or else the nearest to it: each with its score and its tau."""
        tau, tops = self._tau_of(unit), zip(self.seen.classes, self._unit_tops[unit].tolist(), strict=True)
        seen = sorted(((name, top, tau[name]) for name, top in tops if top), key=lambda x: x[2] - x[1])
        return [own for own in seen if own[1] >= own[2]] or seen[:1]

    def classes(self, unit: int) -> list[str]:
        return [name for name, _, _ in self._leading(unit)]

    def remark(self, unit: int) -> str:
        said = (
            f"{name} {number(top, [tau])} {'reaches' if top >= tau else 'is below'} tau {number(tau, [top])}"
            for name, top, tau in self._leading(unit)
        )
        return "; ".join(said) or "no detection"

    def size(self, image: int) -> list[int] | None:
        return _size(self._found, image)

    def outlines(self, image: int) -> list[Outline]:
        found, classes, ruling = self._found, self.material.model.classes, self.answers.ruling
        if found.box is None:
            return []
        tau, drawn = self._tau_of(self.material.cohort.unit_of[image]), []
        whole, least_area = (self.image_margins[image], ruling.rule.min_area) if ruling else (np.inf, 0)
        rows = np.array(_rows(found.case, image), int)
        own = found.where(rows[self._is_counted[found.label[rows]]])
        assert own.box is not None
        taus, is_small = np.array([tau.get(name, 0) for name in classes]), own.areas() < least_area
        margins = np.where(is_small, -np.inf, np.minimum(own.score - taus[own.label], whole))
        shown = _with_room(own.score, margins >= 0)
        columns = (column[shown].tolist() for column in (own.label, own.score, own.box, margins, is_small))
        for label, score, box, margin, lacks_area in zip(*columns, strict=True):
            name, remark = classes[label], ""
            if lacks_area:
                remark = "smaller than min_area"
            elif margin < 0:
                remark = (
                    f"below tau {number(tau[name], [score])}" if score < tau[name] else "too few for the rule"
                )
            look: OutlineKind = "accepted" if margin >= 0 else "rejected"
            drawn.append(Outline(look, box, name, score, remark, margin))
        return self._true_outlines(image) + drawn

    @cached_property
    def _true(self) -> TrueBoxes | None:
        """A sample's images are numbered otherwise than the dataset's boxes."""
        true, found = self.material.cases.boxes, self._found
        if true is None or found.cases < len(self.material.cases) or (true.relative and found.sizes is None):
            return None
        return in_pixels(true, found)

    def _true_outlines(self, image: int) -> list[Outline]:
        if (true := self._true) is None:
            return []
        outlines = (_true_outline(true, at, self.material.model.classes) for at in _rows(true.case, image))
        return [outline for outline in outlines if outline.class_name in self.seen.classes]


class PlacedBoxes(Review[Placed]):
    score_name = "wrong boxes"

    def __init__(self, answers: Placed) -> None:
        super().__init__(answers)
        self._faults, self._classes = answers.faults, self.material.model.classes
        taken = "that the rule accepts" if answers.tau else f"from a score of {USUAL_TAU}"
        self.note = (
            f"mAP has no threshold, so this list takes the detections {taken}. One finds a true box of its "
            "class at an IoU of 0.5, and is loose below 0.75."
        )

    @cached_property
    def scores(self) -> np.ndarray:
        return self._faults.counts.sum(axis=1)

    @cached_property
    def severity(self) -> np.ndarray:
        return self._faults.severity

    def errors(self) -> np.ndarray:
        return self.scores > 0

    def changed(self, before: Self) -> np.ndarray:
        return (self._faults.counts != before._faults.counts).any(axis=1)

    def kind(self, unit: int) -> str:
        missed, false, _ = self._faults.counts[unit]
        kinds = [kind for kind, count in (("missed", missed), ("false", false)) if count]
        return f"{' and '.join(kinds) or 'loose'} boxes"

    def truth(self, unit: int) -> str:
        true = self._faults.true
        counts = Counter(self._classes[true.label[at]] for at in self._sought(true, unit))
        return ", ".join(f"{name} ({count})" for name, count in counts.items()) or "no box"

    def decision(self, unit: int) -> str:
        return "{} missed, {} false, {} loose".format(*self._faults.counts[unit])

    def classes(self, unit: int) -> list[str]:
        faults, true, found = self._faults, self._faults.true, self._faults.found
        labels = [true.label[at] for at in _rows(true.case, unit) if faults.missed[at]]
        labels += [found.label[at] for at in _rows(found.case, unit) if faults.false[at] or faults.loose[at]]
        return [self._classes[label] for label in labels]

    def size(self, image: int) -> list[int] | None:
        return _size(detections_of(self.material), image)

    def outlines(self, image: int) -> list[Outline]:
        faults, true, found = self._faults, self._faults.true, self._faults.found
        assert found.box is not None
        drawn = [
            _true_outline(true, at, self._classes, "missed" if faults.missed[at] else "true")
            for at in self._sought(true, image)
        ]
        own = self._sought(found, image)
        for at in own[_with_room(found.score[own], faults.accepted[own])].tolist():
            look: OutlineKind = (
                "false" if faults.false[at] else "accepted" if faults.accepted[at] else "rejected"
            )
            name, remark = self._classes[found.label[at]], "loose" if faults.loose[at] else ""
            drawn.append(Outline(look, found.box[at].tolist(), name, float(found.score[at]), remark))
        return drawn

    def _sought(self, boxes: TrueBoxes | Detections, image: int) -> np.ndarray:
        own = np.array(_rows(boxes.case, image), int)
        return own[self._faults.sought[boxes.label[own]]]
