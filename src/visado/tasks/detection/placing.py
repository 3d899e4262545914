"""Are the boxes in the right places? A detector's answers, by COCO's measures."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from visado.errors import some
from visado.exhibits.numbers import number
from visado.exhibits.parts import Exhibits
from visado.plan.rule_spec import USUAL_TAU
from visado.stats.box_metrics import AT_RULE, BOX_METRICS, MatchedBoxes
from visado.tasks.detection import box_exhibits
from visado.tasks.detection.baked_cuts import CUT_MARGIN, ENOUGH_DETECTIONS
from visado.tasks.detection.box_faults import BoxFaults
from visado.tasks.detection.box_matches import Matcher, in_pixels
from visado.tasks.detection.detections import Detections
from visado.tasks.detection.long_list import with_long_list
from visado.tasks.detection.matching import FULL_LIST, known_overlaps
from visado.tasks.detection.moving import moved_boxes
from visado.tasks.question import Answers, Material
from visado.tasks.ranked_question import USUAL_MIN_SCORE, RankedQuestion, Ranking

METHOD = "Average precision is COCO's, over the classes that have a true box."


def detections_of(material: Material) -> Detections:
    assert isinstance(material.outputs, Detections)
    return material.outputs


class Placed(Answers[MatchedBoxes]):
    """Its decisions say only whether an image has a box at all."""

    def __init__(self, material: Material, ranking: Ranking) -> None:
        assert material.cases.boxes is not None
        self.material, self._found, self._ranking = material, detections_of(material), ranking
        listed, least = self._found.long_list, ranking.min_score
        self._min_score = least if listed else max(least, material.model.min_score)
        ranked = listed or self._found
        self._ranked = ranked if (kept := ranked.score >= least).all() else ranked.where(kept)
        self._true = material.cases.boxes.of(material.cohort.first_case)
        if ranking.perturbation and self._found.sizes is not None:
            self._true = moved_boxes(
                in_pixels(self._true, self._found), self._found.sizes, ranking.perturbation
            )
        self._is_counted = material.model.is_counted
        self.decisions = self._found.highest(self._is_counted) > 0
        if ranking.tau is not None:
            self.tau = dict(zip(material.model.counted_classes, ranking.tau, strict=True))

    @property
    def truth(self) -> np.ndarray:
        return np.isin(np.arange(self._found.cases), self._true.case[self._is_counted[self._true.label]])

    def sample(self, units: np.ndarray, prevalence: float | None = None) -> MatchedBoxes:
        return self._matched(units, self._true.crowd)

    def paired(self, reference: Self, units: np.ndarray) -> tuple[MatchedBoxes, MatchedBoxes]:
        """A box that has left one view counts in neither."""
        crowd = self._true.crowd | reference._true.crowd
        return reference._matched(units, crowd), self._no_deeper_than(reference)._matched(units, crowd)

    def _no_deeper_than(self, reference: "Placed") -> "Placed":
        """A cut that is baked into the reference lowers its mAP, and would hide what this model loses."""
        cut, own = (each._ranked.score.min(initial=1) for each in (reference, self))
        if self._ranking.perturbation or not len(reference._ranked.score) or own >= cut - CUT_MARGIN:
            return self
        return Placed(self.material, self._ranking._replace(min_score=cut))

    def _matched(self, units: np.ndarray, crowd: np.ndarray) -> MatchedBoxes:
        cases, classes = np.flatnonzero(units), self.material.model.classes
        found = self._ranked if units.all() else self._ranked.of(cases)
        true = replace(self._true, crowd=crowd).of(cases)
        matcher = Matcher(found, true, len(classes), self._ranking.most)
        kept = None if self.tau is None else self._found.where(self._kept()).of(cases)
        return MatchedBoxes(
            len(cases),
            matcher.matches(),
            within=matcher.matches,
            kept=None if kept is None else Matcher(kept, true, len(classes), None).matches(),
            ignored=np.flatnonzero(~self._is_counted).tolist(),
            false_boxes=self._ranking.false_boxes,
            sampling=self.material.sampling.select(units),
            classes=classes,
        )

    def _kept(self) -> np.ndarray:
        """A mask of the list that ships, and not the long one."""
        found, tau = self._found, np.full(len(self._is_counted), np.inf)
        tau[self._is_counted] = self._ranking.tau
        is_kept = (found.score >= tau[found.label]) & (found.score > 0)
        return is_kept & (found.areas() >= self._ranking.min_area)

    @cached_property
    def faults(self) -> BoxFaults:
        true = in_pixels(self._true, self._found)
        if self.tau is not None:
            return BoxFaults(self._found, self._kept(), true, self._is_counted)
        return BoxFaults(self._ranked, self._ranked.score >= USUAL_TAU, true, np.ones_like(self._is_counted))

    @property
    def settings(self) -> str:
        return (
            f"scores from {self._min_score:g}, up to {self._ranking.most} detections of a class in an image"
        )

    def detail(self, whole: MatchedBoxes, metric: str, at: int | None) -> str:
        return whole.detail(metric, at) + f"; {self.settings}" * (metric not in AT_RULE)

    def drop_detail(self, reference: Self, samples: tuple[MatchedBoxes, MatchedBoxes], metric: str) -> str:
        old, new = (number(BOX_METRICS[metric].estimate(each).value) for each in samples)
        cut = self._no_deeper_than(reference)
        why = "" if cut is self else ", since the reference lists no lower score"
        return f"{metric} goes from {old} to {new} on {samples[1].detail(metric, None)}; {cut.settings}{why}"

    def _cut(self) -> list[str]:
        """Full lists explain a cut themselves, and `yolo val` has the same."""
        scores = self._ranked.score[(np.bincount(self._ranked.case) < FULL_LIST)[self._ranked.case]]
        if len(scores) < ENOUGH_DETECTIONS or scores.min() <= USUAL_MIN_SCORE + CUT_MARGIN:
            return []
        return [
            f"{self.material.name}: mAP ranks no score below {scores.min():.3f}. Published figures rank them "
            f"from {USUAL_MIN_SCORE}, which gives a higher mAP."
        ]

    def errors(self) -> np.ndarray:
        """For each image that has a true box: how far its boxes are from their best detections."""
        matched = known_overlaps(self._found, None, self._true)
        best = (np.max(iou * (true[:, None] == found), axis=1, initial=0) for iou, true, found in matched)
        return np.array([1 - overlap.mean() for overlap in best if len(overlap)])

    def misfits(self) -> np.ndarray:
        return self.errors()

    def name_of(self, decision: Any) -> str:
        return "boxes" if decision else "no box"

    def exhibits(self, judged: MatchedBoxes, basis: str, case_names: Sequence[str]) -> Exhibits:
        boxes = judged.true_boxes
        map50, map50_95 = (number(BOX_METRICS[name].estimate(judged).value) for name in ("map50", "map50_95"))
        unlabelled = some(name for name, count in zip(judged.classes, boxes, strict=True) if not count)
        left_out = f"{self.material.name} has no true box of {unlabelled}, which mAP leaves out."
        return Exhibits(
            answer=f"mAP50 is {map50} and mAP50-95 is {map50_95}, "
            f"on {sum(boxes)} true boxes ({self.settings}).",
            tables=box_exhibits.tables(judged, basis),
            charts=box_exhibits.charts(judged),
            worst=self.faults.worst(~self.material.cohort.ungradable, case_names),
            limitations=([left_out] if unlabelled else []) + self._cut(),
        )


def _with_every_box(material: Material) -> Placed:
    return Placed(material, Ranking(min_score=0, tau=(0,) * len(material.model.counted_classes)))


PLACING = RankedQuestion(
    BOX_METRICS,
    ("map50", "map50_95"),
    METHOD,
    _with_every_box,
    of_decisions=False,
    listing_from=with_long_list,
    answers_within=Placed,
)
