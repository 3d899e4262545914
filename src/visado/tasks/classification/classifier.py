"""The task of a model that chooses one class for an image."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.spelling import Vocabulary, as_answer, as_number
from visado.errors import some
from visado.images.placement import Framing
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec
from visado.plan.rule_spec import Rule
from visado.plan.validate import require_binary, require_known
from visado.screening.rules import Hits, Scores
from visado.stats.flag_metrics import BRIER
from visado.tasks.classification import logits
from visado.tasks.classification.choice_review import ChoiceReview
from visado.tasks.classification.choosing import (
    CHOOSING,
    Chosen,
    abstentions,
    choosing,
    lacking,
    probabilities_of,
    unjudged_classes,
)
from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.classification.stored_scores import read_probabilities
from visado.tasks.flagging import Flagged, Screen, screening
from visado.tasks.question import Answers, Asked, Material, Question
from visado.tasks.raw import Probes, Raw, Shape
from visado.tasks.reviewing import Review
from visado.tasks.task import ONE_SIDED_SHARE, Remedy, Task

SCREENING_CLASS = "positive"  # Its one score for rules: the sum over the positive classes.
MOST_CLASSES_NAMED = 30
UNDONE_ROUNDING = 0.02  # How far fp16 or int8 may push an undone softmax out of 0..1.


def _positive_classes(material: Material) -> np.ndarray:
    classes, cases = material.model.classes, material.cases
    known = Vocabulary(classes, indexed=True)
    labels = (x if x in cases.meanings else known.find(x) or x for x in material.dataset.positive)
    return np.isin(classes, [name for label in labels for name in cases.classes_of(label)])


def _screen(material: Material) -> Screen:
    total = probabilities_of(material)[:, _positive_classes(material)].sum(axis=1).clip(max=1)
    total = _wrong_where_abstained(material, total)
    hits = Hits(np.arange(len(total), dtype=np.int32), np.zeros(len(total), np.int32), total)
    screen = Screen(material, Scores.of((SCREENING_CLASS,), len(total), hits))
    if (abstained := abstentions(material)) is not None:
        screen.abstained = material.cohort.pool(abstained)
    return screen


def _wrong_where_abstained(material: Material, per_image: np.ndarray) -> np.ndarray:
    """At any threshold an abstention misses a positive and flags a negative, so it helps no figure."""
    abstained, cohort = abstentions(material), material.cohort
    return per_image if abstained is None else np.where(abstained, ~cohort.truth[cohort.unit_of], per_image)


def _flagged_by_top_class(material: Material) -> Flagged:
    flagged = _positive_classes(material)[probabilities_of(material).argmax(axis=1)]
    return _screen(material).deciding(_wrong_where_abstained(material, flagged))


FLAGGING = screening(_flagged_by_top_class, BRIER)


def ignored_classes(model: ModelSpec) -> Iterator[str]:
    if model.ignore:
        yield (
            f"{len(model.ignore)} of the model's {len(model.classes)} classes have no entry, and count in no "
            f"mean over classes: {some(model.ignore, MOST_CLASSES_NAMED)}. "
            "Choosing one wrongly is still an error."
        )


def nearly_one_class(classes: Sequence[str], chosen: np.ndarray) -> str | None:
    answers = np.bincount(chosen)
    if answers.max() < ONE_SIDED_SHARE * answers.sum():
        return None
    return f"answers {classes[int(answers.argmax())]} on {answers.max()} of {answers.sum()} images"


class Classification(Task[Probabilities]):
    name = "classification"
    noun = "classifier"
    layouts = ("logits", "probabilities")
    outputs = Probabilities
    questions = (CHOOSING, FLAGGING)
    has_class_scores = True

    @property
    def rule_classes(self) -> tuple[str, ...]:
        return (SCREENING_CLASS,)

    @property
    def gated_classes(self) -> tuple[str, ...]:
        return tuple(name for name in self.spec.classes if name not in unjudged_classes(self.spec))

    def validate(self) -> None:
        if len(self.spec.classes) < 2 or not self.gated_classes:
            raise ValueError("a classifier has two classes or more, and not all of them in `ignore`")
        if self.spec.abstain is not None:
            require_known("class for `abstain`", self.spec.abstain, self.spec.classes)
            if len(self.spec.classes) < 3:
                raise ValueError("`abstain` needs two other classes to choose between")
        if self.spec.grades and sorted(self.spec.grades) != sorted(self.spec.classes):
            raise ValueError(
                f"`grades` must list each class once: {some(self.spec.classes, MOST_CLASSES_NAMED)}"
            )

    def validate_dataset(self, dataset: Dataset) -> None:
        """Numbers may be grades or indexes, and a two-class model's labels may be the dataset's own."""
        known = Vocabulary([*self.spec.classes, *dataset.label_map])
        classes = Vocabulary(self.spec.classes, indexed=True)
        for label in (*dataset.positive, *dataset.negative) if self.spec.abstain is not None else ():
            if classes.find(dataset.label_map.get(label, label)) == self.spec.abstain:
                raise ValueError(
                    f"{label!r} is the class that abstains, which is neither positive nor negative. "
                    "If images have that label, list it under `ungradable`"
                )
        for label in dataset.positive if len(self.spec.classes) > 2 else ():
            if known.find(label) is None and as_number(label) is None and as_answer(label) is None:
                raise ValueError(f"{known.why_not('class', label)} Or give its class in `label_map`.")

    def validate_rule(self, rule: Rule) -> None:
        if (rule.min_detections, rule.min_classes, rule.min_area) != (1, 1, 0):
            raise ValueError("a classifier has no detections to count or measure; give only a threshold")

    def question(self, asked: Asked) -> Question:
        by_class = set(asked.metrics) & (CHOOSING.metrics.keys() - FLAGGING.metrics.keys())
        return (
            FLAGGING if asked.has_rule or (asked.dataset.positive and not by_class) else choosing(self.spec)
        )

    def validate_question(self, asked: Asked) -> None:
        if self.question(asked) is FLAGGING:
            require_binary(asked.name, asked.dataset)

    def why_not(self, metric: str, asked: Asked) -> str | None:
        if metric not in FLAGGING.metrics:
            return lacking(self.spec).get(metric)
        if asked.dataset.positive:
            return "is about flagging an image, not naming its class; give it a gate of its own"
        return f"needs `positive` and `negative` under datasets.{asked.name}"

    def limitations(self, outputs: Probabilities, rules: Mapping[str, Rule]) -> Iterator[str]:
        return ignored_classes(self.spec)

    def read_predictions(self, path: Path, cases: Cases, excluded: Collection[str] = ()) -> Probabilities:
        return read_probabilities(path, cases, self.spec, excluded)

    def select(self, raw: Raw) -> list[np.ndarray]:
        return logits.select(self.spec, raw)

    def decode(self, raw: Raw, framing: Framing, probes: Probes) -> np.ndarray:
        logits.refuse_second_softmax(self.spec, raw, probes)
        return self.raw_scores(raw)

    def accept(self, result: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        return logits.checked_probabilities(self.spec, result)

    def blank(self) -> np.ndarray:
        return np.zeros(len(self.spec.classes))

    def collect(self, results: Sequence[np.ndarray], sizes: np.ndarray) -> Probabilities:
        return Probabilities(np.array(results, np.float64).reshape(len(results), len(self.spec.classes)))

    def raw_scores(self, raw: Raw) -> np.ndarray:
        return logits.probabilities(self.spec, raw)

    def check_declared(self, answers: Sequence[Raw], probes: Probes) -> None:
        logits.require_squashed_once(self.spec, [*answers, *probes()])

    def count_classes(self, shapes: Mapping[str, Shape]) -> int:
        fixed = (shape[1:] for shape in shapes.values() if shape and None not in shape[1:])
        counts = {max(math.prod(side or 0 for side in shape), 2) for shape in fixed}  # One logit is two.
        return counts.pop() if len(counts) == 1 else 0

    def screen(self, material: Material, min_area: float) -> Screen:
        return _screen(material)

    def review(self, answers: Answers[Any]) -> list[Review[Any]]:
        return [ChoiceReview(answers)] if isinstance(answers, Chosen) else super().review(answers)

    def differences(self, reference: Probabilities, candidate: Probabilities, other: ModelSpec) -> np.ndarray:
        return np.abs(reference.values - candidate.values).max(axis=1)

    def one_sided(self, outputs: Probabilities) -> str | None:
        return nearly_one_class(self.spec.classes, self.gist(outputs))

    def confident_errors(self, cases: Cases, outputs: Probabilities) -> tuple[str, np.ndarray]:
        wrong = self.gist(outputs) != cases.class_indices(self.spec.classes)
        return "Confident error", outputs.values.max(axis=1) * wrong

    def remedies(self) -> list[Remedy]:
        cause = "a double softmax: the graph applies a softmax to what are already probabilities."
        return [Remedy(cause, repair=_one_softmax_less, fix="Export the model again, with one softmax.")]

    def remedy_for(self, refusal: str) -> Remedy | None:
        cause = "a double softmax: the graph ends in one, and the plan asks for another."
        return Remedy(cause, model={"output": "probabilities"}) if refusal == logits.SECOND_SOFTMAX else None

    def class_pairs(
        self, outputs: Probabilities, reference: Probabilities | None, cases: Cases
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        meant = cases.class_indices(self.spec.classes) if reference is None else self.gist(reference)
        yield self.gist(outputs)[meant >= 0], meant[meant >= 0]

    def gist(self, outputs: Probabilities) -> np.ndarray:
        return outputs.values.argmax(axis=1)

    def collapsed_to(self, gist: float, wanted: np.ndarray) -> str | None:
        return f"answers {self.spec.classes[int(gist)]}" if len(set(wanted)) > 1 else None


def _one_softmax_less(outputs: Probabilities) -> Probabilities:
    """Outputs that cannot be a softmax of probabilities stay as they are."""
    before = logits.undo_softmax(outputs.values)
    if before.min() < -UNDONE_ROUNDING:
        return outputs
    before = before.clip(1e-7)
    return Probabilities(before / before.sum(axis=1, keepdims=True))
