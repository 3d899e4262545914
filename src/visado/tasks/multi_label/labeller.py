"""The task of a model that scores each class on its own."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logit

from visado.datasets.cases import ABSENT, PRESENT, Cases
from visado.datasets.findings import NO_FINDING, with_findings
from visado.datasets.reading import list_cases
from visado.errors import refusal, some
from visado.images.placement import Framing
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec
from visado.plan.rule_spec import Rule
from visado.tasks.classification.classifier import MOST_CLASSES_NAMED, Classification
from visado.tasks.classification.logits import SECOND_SIGMOID
from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.flagging import Screen
from visado.tasks.multi_label import sigmoids
from visado.tasks.multi_label.finding import EVEN_ODDS, FINDING, FindingScreen, Found
from visado.tasks.question import Answers, Asked, Material, Question
from visado.tasks.raw import Probes, Raw, Shape, in_unit_range
from visado.tasks.reviewing import FlagReview, Review
from visado.tasks.task import ONE_SIDED_SHARE, Remedy, Task

TINY = 1e-7


class MultiLabel(Task[Probabilities]):
    name = "multi-label"
    noun = "multi-label model"
    layouts = ("logits", "probabilities")
    outputs = Probabilities
    questions = (FINDING,)
    usual_tau = EVEN_ODDS
    has_class_scores = True

    @property
    def screened(self) -> tuple[str, ...]:
        return self.gated_classes

    def validate(self) -> None:
        if not self.gated_classes:
            raise ValueError("every class is in `ignore`")

    def validate_sides(self, dataset: Dataset) -> None:
        """0 and 1 need no key, so either side may stand alone."""

    def validate_dataset(self, dataset: Dataset) -> None:
        if dataset.boxes is not None:
            raise ValueError("`boxes` are for detectors; give a multi-label model `labels`")

    def validate_screened(self, name: str, dataset: Dataset) -> None:
        """Its labels say what should be flagged."""

    def validate_rule(self, rule: Rule) -> None:
        if (rule.min_detections, rule.min_classes, rule.min_area) != (1, 1, 0):
            raise ValueError("each class of a multi-label model is decided alone; give only thresholds")
        if rule.calibrate and rule.calibrate.method == "joint_fpr":
            raise ValueError('each class of a multi-label model is decided alone; use method = "fpr"')

    def question(self, asked: Asked) -> Question:
        return FINDING

    def limitations(self, outputs: Probabilities, rules: Mapping[str, Rule]) -> Iterator[str]:
        if ignored := self.spec.ignore:
            yield f"Nothing is proven about the classes in `ignore`: {some(ignored, MOST_CLASSES_NAMED)}."

    def read_cases(
        self, name: str, dataset: Dataset, columns: Sequence[str] = (), labelled: bool = True
    ) -> Cases:
        cases, listing = list_cases(name, dataset, self.spec.classes, columns)
        if not (labelled or dataset.separator):
            return cases
        return with_findings(name, dataset, listing, cases, self.spec.classes, self.gated_classes)

    def strata(self, cases: Cases) -> np.ndarray | None:
        """Its rarest finding: there are too many combinations for each to be a kind."""
        if not cases.findings:
            return None
        names = sorted(cases.findings, key=lambda name: (cases.findings[name] == PRESENT).sum())
        has = np.column_stack([*(cases.findings[name] == PRESENT for name in names), np.ones(len(cases))])
        return np.take([*names, NO_FINDING], has.argmax(axis=1))

    def read_predictions(self, path: Path, cases: Cases, excluded: Collection[str] = ()) -> Probabilities:
        return Probabilities(sigmoids.read_scores(path, cases, self.spec, excluded))

    def select(self, raw: Raw) -> list[np.ndarray]:
        return sigmoids.select(self.spec, raw)

    def decode(self, raw: Raw, framing: Framing, probes: Probes) -> np.ndarray:
        sigmoids.refuse_other_ending(self.spec, raw, probes)
        return self.raw_scores(raw)

    def accept(self, result: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        if result.shape != (len(self.spec.classes),) or not in_unit_range(result):
            raise refusal(
                f"`predict` must return what `run` does: {len(self.spec.classes)} probabilities, each "
                f"between 0 and 1. It returned the shape {list(result.shape)}."
            )
        return result.astype(np.float64).clip(0, 1)

    def blank(self) -> np.ndarray:
        return np.zeros(len(self.spec.classes))

    def collect(self, results: Sequence[np.ndarray], sizes: np.ndarray) -> Probabilities:
        return Classification(self.spec).collect(results, sizes)

    def raw_scores(self, raw: Raw) -> np.ndarray:
        return sigmoids.probabilities(self.spec, raw)

    def count_classes(self, shapes: Mapping[str, Shape]) -> int:
        counts = {shape[1] or 0 for shape in shapes.values() if len(shape) == 2}
        return counts.pop() if len(counts) == 1 else 0

    def screen(self, material: Material, min_area: float) -> Screen:
        return FindingScreen(material)

    def review(self, answers: Answers[Any]) -> list[Review[Any]]:
        assert isinstance(answers, Found)
        screen = FindingScreen(answers.material)
        return [FlagReview(own, screen.of(name).scores, name) for name, own in answers.each.items()]

    def differences(self, reference: Probabilities, candidate: Probabilities, other: ModelSpec) -> np.ndarray:
        return np.abs(self._judged(reference) - self._judged(candidate)).max(axis=1)

    def one_sided(self, outputs: Probabilities) -> str | None:
        _, counts = np.unique(self._judged(outputs) >= EVEN_ODDS, axis=0, return_counts=True)
        if counts.max() < ONE_SIDED_SHARE * counts.sum():
            return None
        return f"gives the same findings on {counts.max()} of {counts.sum()} images"

    def confident_errors(self, cases: Cases, outputs: Probabilities) -> tuple[str, np.ndarray]:
        """Those that a map explains: the highest score is for a class that is not there."""
        top, confidence = outputs.values.argmax(axis=1), outputs.top_scores()
        wrong = np.zeros(len(cases), bool)
        for name, cells in cases.findings.items():
            wrong |= (top == self.spec.classes.index(name)) & (cells == ABSENT)
        return "Confident false alarm", confidence * (wrong & (confidence >= EVEN_ODDS))

    def remedies(self) -> list[Remedy]:
        cause = "a double sigmoid: the graph applies a sigmoid to what are already probabilities."
        return [Remedy(cause, repair=_one_sigmoid_less, fix="Export the model again, with one sigmoid.")]

    def remedy_for(self, refusal: str) -> Remedy | None:
        cause = "a double sigmoid: the graph ends in one, and the plan asks for another."
        return Remedy(cause, model={"output": "probabilities"}) if refusal == SECOND_SIGMOID else None

    def class_pairs(
        self, outputs: Probabilities, reference: Probabilities | None, cases: Cases
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """On the images that have exactly one finding."""
        if reference is None:
            blank = np.full(len(cases), ABSENT)
            has = np.column_stack([cases.findings.get(name, blank) == PRESENT for name in self.spec.classes])
        else:
            has = reference.values >= EVEN_ODDS
        single = has.sum(axis=1) == 1
        yield outputs.values[single].argmax(axis=1), has[single].argmax(axis=1)

    def gist(self, outputs: Probabilities) -> np.ndarray:
        return outputs.values.sum(axis=1)

    def collapsed_to(self, gist: float, wanted: np.ndarray) -> str | None:
        return "gives the same scores" if len(set(wanted)) > 1 else None

    def _judged(self, outputs: Probabilities) -> np.ndarray:
        return outputs.values[:, self.spec.is_counted]


def _one_sigmoid_less(outputs: Probabilities) -> Probabilities:
    if not sigmoids.is_squashed_twice(outputs.values):
        return outputs
    return Probabilities(logit(outputs.values).clip(TINY, 1))
