"""Are the boxes in the right places? A detector's answers, by COCO's measures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from visado.errors import some
from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Chart, Exhibits, Series, Table
from visado.stats.average_precision import RECALLS
from visado.stats.box_metrics import BOX_METRICS, MatchedBoxes
from visado.tasks.detection.box_matches import match_boxes
from visado.tasks.detection.cuts import CUT_MARGIN, ENOUGH_DETECTIONS
from visado.tasks.detection.detections import Detections
from visado.tasks.detection.long_list import with_long_list
from visado.tasks.detection.matching import FULL_LIST, known_overlaps
from visado.tasks.question import Answers, Material
from visado.tasks.ranked_question import MOST_DETECTIONS, USUAL_MIN_SCORE, RankedQuestion

METHOD = "Average precision is COCO's, over the classes that have a true box, and hotcoco matches the boxes."


def detections_of(material: Material) -> Detections:
    assert isinstance(material.outputs, Detections)
    return material.outputs


class Placed(Answers[MatchedBoxes]):
    """Its decisions say only whether an image has a box at all."""

    def __init__(self, material: Material, min_score: float = 0, most: int = MOST_DETECTIONS) -> None:
        assert material.cases.boxes is not None
        self.material, self._found = material, detections_of(material)
        self._most, listed = most, self._found.long_list
        self._min_score = min_score if listed else max(min_score, material.model.min_score)
        ranked = listed or self._found
        self._ranked = ranked if (kept := ranked.score >= min_score).all() else ranked.where(kept)
        self._true = material.cases.boxes.of(material.cohort.first_case)
        self._counts = ~np.isin(material.model.classes, material.model.ignore)
        self.decisions = self._found.highest(self._counts) > 0

    @property
    def truth(self) -> np.ndarray:
        return np.isin(np.arange(self._found.cases), self._true.case[self._counts[self._true.label]])

    def sample(self, units: np.ndarray, prevalence: float | None = None) -> MatchedBoxes:
        cases, classes = np.flatnonzero(units), self.material.model.classes
        found = self._ranked if units.all() else self._ranked.of(cases)
        matches = match_boxes(found, self._true.of(cases), len(classes), self._most)
        return MatchedBoxes(
            len(cases), matches, sampling=self.material.sampling.select(units), classes=classes
        )

    @property
    def settings(self) -> str:
        return f"scores from {self._min_score:g}, up to {self._most} detections of a class in an image"

    def detail(self, whole: MatchedBoxes, metric: str, at: int | None) -> str:
        return f"{whole.detail(metric, at)}; {self.settings}"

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

    def doubts(self) -> np.ndarray:
        return self.errors()

    def name_of(self, decision: Any) -> str:
        return "boxes" if decision else "no box"

    def exhibits(self, judged: MatchedBoxes, basis: str, case_names: Sequence[str]) -> Exhibits:
        names, boxes, ap = judged.classes, judged.true_boxes, judged.curves.mean(axis=2)
        map50, map50_95 = (display.cell(BOX_METRICS[name].estimate(judged)) for name in ("map50", "map50_95"))
        rows: list[list[Any]] = [
            [name, boxes[at], display.cell(BOX_METRICS["ap50"].estimate(judged, name)), ap[at].mean()]
            for at, name in enumerate(names)
        ]
        unlabelled = some(name for name, count in zip(names, boxes, strict=True) if not count)
        left_out = f"{self.material.name} has no true box of {unlabelled}, which mAP leaves out."
        return Exhibits(
            answer=f"mAP50 is {number(map50.estimate)} and mAP50-95 is {number(map50_95.estimate)}, "
            f"on {sum(boxes)} true boxes ({self.settings}).",
            tables=[
                Table(
                    title=f"Average precision ({basis})",
                    columns=["class", "true boxes", "ap50", "ap50_95"],
                    rows=[*rows, ["all", sum(boxes), map50, map50_95]],
                )
            ],
            charts=[_chart({name: judged.curves[at, 0] for at, name in enumerate(names) if boxes[at]})],
            limitations=([left_out] if unlabelled else []) + self._cut(),
        )


def _chart(curves: dict[str, np.ndarray]) -> Chart:
    return Chart(
        title="Precision against recall at IoU 0.5",
        alt="One precision-recall curve per class; the table gives their areas.",
        x_label="recall",
        y_label="precision",
        series=[Series(name=name, x=RECALLS.tolist(), y=curve.tolist()) for name, curve in curves.items()],
        unit_square=True,
    )


PLACING = RankedQuestion(
    BOX_METRICS,
    ("map50", "map50_95"),
    METHOD,
    Placed,
    of_decisions=False,
    listing_from=with_long_list,
    answers_within=Placed,
)
