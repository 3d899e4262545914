"""The task of a model that lists scored boxes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, ClassVar, get_args

import numpy as np

from visado.datasets.cases import Cases
from visado.images.placement import Framing
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import BoxFormat, ModelSpec
from visado.plan.rule_spec import Rule
from visado.plan.validate import require_binary
from visado.screening.rules import Hits, Scores
from visado.stats.metric import Metric
from visado.tasks.detection import layouts, long_list
from visado.tasks.detection.baked_cuts import cuts_in_scores, with_cuts
from visado.tasks.detection.box_review import FlaggedBoxes, PlacedBoxes
from visado.tasks.detection.detections import Detections
from visado.tasks.detection.matching import SAME_BOX_IOU, known_overlaps, paired_overlaps, score_differences
from visado.tasks.detection.placing import PLACING, Placed, detections_of
from visado.tasks.detection.stored_boxes import read_detections
from visado.tasks.flagging import Flagged, Screen, screening
from visado.tasks.question import Answers, Asked, Material, Question
from visado.tasks.raw import Probes, Raw, Shape
from visado.tasks.reviewing import Review
from visado.tasks.task import Remedy, Task

CACHED_FROM_SCORE = 0.05  # So that raising min_score reruns nothing.
IMAGES_AT_ONCE = 100  # Their rows stay in the processor's cache.
# The axis, and its other entries.
CLASS_AXES = {"yolo-v8": (1, 4), "yolo-v5": (2, 5), "yolox": (2, 5), "detr": (2, 1), "detr-sigmoid": (2, 0)}
BOX_KEYS = {"box_format": "box format", "box_units": "box unit"}


def _flagged_by_any_box(material: Material) -> Flagged:
    screen = Detection(material.model).screen(material, 0)
    return screen.deciding(screen.scores.top.max(axis=1) > 0)


FLAGGING = screening(_flagged_by_any_box)


class Detection(Task[Detections]):
    """A result has rows of x1, y1, x2, y2, score and class, by falling score."""

    name = "detection"
    noun = "detector"
    layouts = tuple(layouts.BOXES)
    outputs = Detections
    questions = (FLAGGING, PLACING)
    needs_rule = True
    labels_name_classes = False
    # One box flags an image, so a flip rate sees neither the boxes lost beside it nor those that move.
    export_limits: ClassVar[Mapping[str, float]] = {"max_score_diff": 0.1}
    overlap = "box_iou"

    @property
    def gated_classes(self) -> tuple[str, ...]:
        return self.spec.classes  # A landmark's boxes must be in the right place too.

    def validate(self) -> None:
        if not self.rule_classes:
            raise ValueError("`ignore` lists every class, so no image could be positive")

    def validate_dataset(self, dataset: Dataset) -> None:
        """Its labels are the dataset's own."""

    def validate_rule(self, rule: Rule) -> None:
        if rule.min_classes > (counted := len(self.rule_classes)):
            raise ValueError(f"min_classes is {rule.min_classes}, but only {counted} classes count")
        for tau in rule.tau.values() if isinstance(rule.tau, dict) else [rule.tau]:
            if tau is not None and tau < self.spec.min_score:
                raise ValueError(
                    f"tau {tau} is below min_score {self.spec.min_score}, under which no detection is kept; "
                    "raise tau or lower min_score"
                )

    def question(self, asked: Asked) -> Question:
        return FLAGGING

    def why_not(self, metric: str, asked: Asked) -> str | None:
        return 'is a figure of check = "boxes"' if metric in PLACING.metrics else None

    def validate_question(self, asked: Asked) -> None:
        if asked.needs_labels:
            require_binary(asked.name, asked.dataset)

    def settings(self) -> dict[str, str]:
        return {"ignore": ", ".join(self.spec.ignore) or "none", "min_score": f"{self.spec.min_score:g}"}

    def read_predictions(self, path: Path, cases: Cases, excluded: Collection[str] = ()) -> Detections:
        uncut = self.spec.model_copy(update={"min_score": 0})
        return long_list.from_stored(self.spec, read_detections(path, cases, uncut, excluded)).kept_from(
            self.spec.min_score
        )

    def select(self, raw: Raw) -> list[np.ndarray]:
        return layouts.select(self.spec, raw)

    def decode(self, raw: Raw, framing: Framing, probes: Probes) -> np.ndarray:
        rows = long_list.both_lists(self.spec, raw, framing.input_size, probes)
        rows[:, :4] = framing.to_original(rows[:, :4])
        return rows.astype(np.float32)

    def accept(self, result: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        rows = layouts.checked_rows(self.spec, result)
        rows[:, :4] = rows[:, :4].clip(0, size * 2)
        return rows.astype(np.float32)

    def blank(self) -> np.ndarray:
        return np.zeros((0, 6), np.float32)

    def collect(self, results: Sequence[np.ndarray], sizes: np.ndarray) -> Detections:
        starts = range(0, max(len(results), 1), IMAGES_AT_ONCE)
        return Detections.stacked((self._block(results[at : at + IMAGES_AT_ONCE]) for at in starts), sizes)

    def _block(self, results: Sequence[np.ndarray]) -> Detections:
        rows = np.concatenate([self.blank(), *results])
        case = np.repeat(np.arange(len(results), dtype=np.int32), [len(result) for result in results])
        label, score = rows[:, 5].astype(np.int32), rows[:, 4].astype(np.float64)
        found = Detections(len(results), case, label, score, rows[:, :4].astype(np.float32))
        return long_list.separated(self.spec, found).kept_from(self.spec.min_score)

    def as_cached(self) -> ModelSpec:
        lowered = self.spec.model_copy(update={"min_score": min(self.spec.min_score, CACHED_FROM_SCORE)})
        return long_list.with_faint_scores(lowered)

    def raw_scores(self, raw: Raw) -> np.ndarray:
        return np.sort(layouts.candidates(self.spec, raw).score)[::-1]

    def check_declared(self, answers: Sequence[Raw], probes: Probes) -> None:
        layouts.require_declared_units(self.spec, answers)

    def place_alike(self, one: Raw, other: Raw, input_size: tuple[int, int], tolerance: float) -> bool:
        # Rows with tied scores may swap places, so look for the best box among them all.
        first, second = (layouts.candidates(self.spec, raw) for raw in (one, other))
        best = first.score.argmax()
        rivals = layouts.corners(self.spec, second.box[second.label == first.label[best]], input_size)
        distances = np.abs(rivals - layouts.corners(self.spec, first.box[[best]], input_size)).max(axis=1)
        return bool((distances <= tolerance).any())

    def count_classes(self, shapes: Mapping[str, Shape]) -> int | None:
        if (layout := str(self.spec.output)) not in CLASS_AXES:
            return None
        axis, others = CLASS_AXES[layout]
        scored = (
            shape for name, shape in shapes.items() if "detr" not in layout or not layouts.names_boxes(name)
        )
        sides = (shape[axis] or 0 for shape in scored if len(shape) == 3)
        counts = {side - others for side in sides if side > others}
        return counts.pop() if len(counts) == 1 else 0

    def screen(self, material: Material, min_area: float) -> Screen:
        found = detections_of(material)
        return Screen(
            material,
            self._scores(found, min_area),
            self._scores(found.faint, min_area) if found.faint else None,
        )

    def _scores(self, found: Detections, min_area: float) -> Scores:
        counts = self.spec.is_counted
        keep = counts[found.label] & (found.score > 0)
        if min_area:
            keep &= found.areas() >= min_area
        label = found.label if counts.all() else (counts.cumsum(dtype=np.int32) - 1)[found.label]
        hits = Hits(found.case, label, found.score)
        return Scores.of(
            self.rule_classes, found.cases, hits if keep.all() else hits.where(keep), not found.top_only
        )

    def unservable(self, rule: Rule, outputs: Detections) -> str | None:
        if outputs.top_only and (rule.min_detections > 1 or rule.min_area > 0):
            return "a wide table cannot serve min_detections or min_area; store one row per detection"
        if outputs.box is None and rule.min_area > 0:
            return "min_area needs the columns x1,y1,x2,y2"
        return None

    def differences(self, reference: Detections, candidate: Detections, other: ModelSpec) -> np.ndarray:
        return score_differences(*self._compared(reference, candidate, other))

    def overlaps(self, reference: Detections, candidate: Detections, other: ModelSpec) -> np.ndarray:
        return paired_overlaps(*self._compared(reference, candidate, other))

    def _compared(
        self, reference: Detections, candidate: Detections, other: ModelSpec
    ) -> tuple[Detections, Detections, float]:
        least = max(self.spec.min_score, other.min_score)
        old, new = (
            x.where(self.spec.is_counted[x.label] & (x.score >= least)) for x in (reference, candidate)
        )
        return old, new, least

    def cut_alike(
        self, reference: Detections, candidate: Detections, tau: float
    ) -> tuple[Detections, Detections, list[str]]:
        return with_cuts(reference, candidate, tau)

    def cut_behind(self, metric: Metric[Any], rule: Rule | None) -> str | None:
        """No tau can be fitted below it, and of the boxes below it only each class's best is ranked."""
        # A model that runs the user's own code gives no box below it.
        is_touched = rule and (
            (rule.min_area or self.spec.code) if metric.reads == "ranks" else rule.calibrate
        )
        cut = self.spec.min_score
        return f"detections below min_score {cut:g} are dropped" if cut and is_touched else None

    def limitations(self, outputs: Detections, rules: Mapping[str, Rule]) -> Iterator[str]:
        return cuts_in_scores(outputs, self.spec.min_score, rules)

    def review(self, answers: Answers[Any]) -> list[Review[Any]]:
        if isinstance(answers, Placed):
            return [PlacedBoxes(answers)]
        assert isinstance(answers, Flagged) and answers.seen
        return [FlaggedBoxes(answers, answers.seen)]

    def explained(self, raw: Raw) -> np.ndarray:
        found = layouts.candidates(self.spec, raw)
        return np.array([found.score[self.spec.is_counted[found.label]].max(initial=0)], np.float64)

    def explained_name(self, target: int) -> str:
        return "the highest score"

    def worth_explaining(self, cases: Cases) -> np.ndarray:
        """On a negative image, a good detector has nothing to explain."""
        return ~cases.ungradable if cases.positive is None else cases.positive

    def confident_errors(self, cases: Cases, outputs: Detections) -> tuple[str, np.ndarray]:
        negative = cases.positive is not None and ~cases.positive
        return "High-scoring negative", outputs.highest(self.spec.is_counted) * negative

    def remedies(self) -> list[Remedy]:
        declared, remedies = self.implied(), []
        for box_format, units in product(get_args(BoxFormat), ("pixels", "fraction")):
            asked = {"box_format": box_format, "box_units": units}
            if keys := {key: value for key, value in asked.items() if value != declared[key]}:
                parts = (f"{BOX_KEYS[key]} is {value}, not {declared[key]}" for key, value in keys.items())
                remedies.append(Remedy(f"the model's {', and its '.join(parts)}.", model=keys))
        return sorted(remedies, key=lambda remedy: len(remedy.model))

    def implied(self) -> Mapping[str, Any]:
        return layouts.box_keys(self.spec)

    def class_pairs(
        self, outputs: Detections, reference: Detections | None, cases: Cases
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for iou, meant, said in known_overlaps(outputs, reference, cases.boxes):
            rows, columns = np.nonzero(iou >= SAME_BOX_IOU)
            yield said[columns], meant[rows]

    def gist(self, outputs: Detections) -> np.ndarray:
        return outputs.highest(self.spec.is_counted).round(2)

    def collapsed_to(self, gist: float, wanted: np.ndarray) -> str:
        return f"gives a top score of {gist:.2f}" if gist else "detects no finding"
