"""The task of a model that gives one quantity for an image, such as a grade or an age."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.predictions import PredictionTable
from visado.datasets.spelling import Vocabulary, as_number
from visado.errors import DataError, refusal, some
from visado.images.placement import Framing
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec
from visado.plan.rule_spec import Rule
from visado.screening.rules import Hits, Scores
from visado.tasks.classification.classifier import ignored_classes, nearly_one_class
from visado.tasks.flagging import Flagged, Screen, screening
from visado.tasks.question import Answers, Asked, Material, Question, require_labels
from visado.tasks.raw import Probes, Raw, Shape, finite, offered, only_fitting
from visado.tasks.regression.grading import GRADING, Graded
from visado.tasks.regression.measuring import MEASURING, Measured
from visado.tasks.regression.numeric_labels import LARGEST, bands, class_names, read_measured, true_values
from visado.tasks.regression.quantities import Quantities, cut, quantities_of
from visado.tasks.regression.value_review import GradeReview, ValueReview
from visado.tasks.reviewing import Review
from visado.tasks.task import Task

VALUE = "value"


def _flagged_classes(classes: Sequence[str], labels: Sequence[str]) -> np.ndarray:
    named = set(map(Vocabulary(classes).find, labels))
    return np.array([name in named for name in classes], bool)


def _screen(material: Material) -> Screen:
    """Where the lowest classes are the ones to flag, a lower value ranks higher."""
    values, cases = quantities_of(material).values, material.cases
    score = values if _flagged_classes(material.model.classes, material.dataset.positive)[-1] else -values
    if cases.labels is not None:  # Its tables have a row for each label.
        material = replace(material, cases=replace(cases, labels=class_names(cases)))
    hits = Hits(np.arange(len(score)), np.zeros(len(score), int), score)
    return Screen(material, Scores((VALUE,), hits, score[:, None]))


def _flagged_by_class(material: Material) -> Flagged:
    flagged = _flagged_classes(material.model.classes, material.dataset.positive)
    return _screen(material).deciding(flagged[quantities_of(material).chosen])


FLAGGING = screening(_flagged_by_class)


class Regression(Task[Quantities]):
    name = "regression"
    noun = "regression model"
    layouts = (VALUE,)
    outputs = Quantities
    questions = (MEASURING, GRADING, FLAGGING)
    needs_classes = False
    scores_are_fractions = False

    @property
    def rule_classes(self) -> tuple[str, ...]:
        return (VALUE,)

    def validate(self) -> None:
        classes, cuts = self.spec.classes, self.spec.cuts or ()
        if self.spec.output != VALUE:
            raise ValueError(f'a {self.noun} needs output = "{VALUE}"')
        if not (classes or cuts):
            return
        if len(classes) != len(cuts) + 1 or not cuts:
            raise ValueError(
                f"`cuts` lie between `classes`, so there is one fewer; here are {len(cuts)} and "
                f"{len(classes)}. To judge only the value, remove both"
            )
        numbers = [number for number in map(as_number, classes) if number is not None]
        for key, listed in (("cuts", cuts), ("classes", numbers if len(numbers) == len(classes) else ())):
            if any(low >= high for low, high in pairwise(listed)):
                raise ValueError(f"list `{key}` from the lowest to the highest, each once")
        if not self.gated_classes:
            raise ValueError("every class is in `ignore`")

    def validate_dataset(self, dataset: Dataset) -> None:
        for key in (key for key in ("boxes", "separator") if getattr(dataset, key)):
            raise ValueError(f"the truth of a {self.noun} is one number an image; remove `{key}`")
        if words := [text for text in dataset.label_map.values() if as_number(text) is None]:
            raise ValueError(f"`label_map` must give a number for each label, not {some(map(repr, words))}")
        if not dataset.positive:
            return
        if not self.spec.cuts:
            raise ValueError(
                "`positive` and `negative` name classes; give `classes` and `cuts` under [model]"
            )
        known = Vocabulary(self.spec.classes)
        for label in (label for label in dataset.positive + dataset.negative if not known.find(label)):
            raise ValueError(f"`positive` and `negative`: {known.why_not('class', label)}")
        flagged, cleared = (_flagged_classes(known.names, x) for x in (dataset.positive, dataset.negative))
        if (flagged & cleared).any() or np.count_nonzero(np.diff(flagged)) != 1:
            raise ValueError("the value ranks the images, so one cut must part `positive` from `negative`")

    def validate_rule(self, rule: Rule) -> None:
        raise ValueError(f"a {self.noun} decides by its `cuts`, not by a rule; remove this table")

    def question(self, asked: Asked) -> Question:
        if not self.spec.cuts:
            return MEASURING
        of_grades = set(asked.metrics) & (GRADING.metrics.keys() - FLAGGING.metrics.keys())
        return FLAGGING if asked.dataset.positive and not of_grades else GRADING

    def why_not(self, metric: str, asked: Asked) -> str | None:
        if metric not in (*GRADING.metrics, *FLAGGING.metrics, "flip_rate"):
            return None
        if not self.spec.cuts:
            return "needs `classes` and `cuts` under [model], which turn the value into a class"
        if asked.dataset.positive:
            return "is about flagging an image, not about its value or class; give it a gate of its own"
        return f"needs `positive` and `negative` under datasets.{asked.name}"

    def settings(self) -> dict[str, str]:
        return {"cuts": ", ".join(map(str, self.spec.cuts))} if self.spec.cuts else {}

    def limitations(self, outputs: Quantities, rules: Mapping[str, Rule]) -> Iterator[str]:
        return ignored_classes(self.spec)

    def read_cases(
        self, name: str, dataset: Dataset, columns: Sequence[str] = (), labelled: bool = True
    ) -> Cases:
        return read_measured(name, dataset, self.spec, columns, labelled)

    def strata(self, cases: Cases) -> np.ndarray | None:
        if cases.labels is None:
            return None
        return class_names(cases) if self.spec.cuts else bands(cases.labels, cases.ungradable)

    def starter_ceilings(self, cases: Cases) -> dict[str, float]:
        values = true_values(require_labels("test", cases), cases.ungradable)[~cases.ungradable]
        if len(np.unique(values)) < 2:
            raise DataError("The labels hold fewer than two different numbers, so they can test no value.")
        guessing = {"mae": np.abs(values - values.mean()).mean(), "rmse": values.std()}
        return {figure: float(f"{error / 2:.2g}") for figure, error in guessing.items()}

    def read_predictions(self, path: Path, cases: Cases, excluded: Collection[str] = ()) -> Quantities:
        table = PredictionTable(path, cases, excluded, (VALUE,))
        sheet, used = table.sheet, table.sheet.used()
        # Among several columns, one may be the truth.
        if (column := sheet.find(VALUE)) is None and len(used) != 2:
            has = some(map(sheet.name, used), 30)
            raise DataError(
                f"{path} needs the ids and one other column, or one headed `value`. It has {has}."
            )
        rows = table.wide([used[1] if column is None else column])
        values = rows.numbers[:, 0]
        fault = f"the value is empty, not a number or past {LARGEST:g}, or the row is truncated."
        rows.refuse(~(np.abs(values) <= LARGEST), fault)
        return Quantities(values, cut(values, self.spec.cuts))

    def select(self, raw: Raw) -> list[np.ndarray]:
        names = offered(self.spec, raw, by_class=False)
        name = only_fitting(self.spec, raw, names, (1, 1), lambda values: values.size == 1, by_class=False)
        return finite(raw, [name])

    def decode(self, raw: Raw, framing: Framing, probes: Probes) -> np.ndarray:
        return self.raw_scores(raw)

    def accept(self, result: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        if result.size != 1:
            raise refusal(f"`predict` must return one number for a {self.noun}, not {result.size}.")
        return _bounded(result)

    def blank(self) -> np.ndarray:
        return np.zeros(1)

    def collect(self, results: Sequence[np.ndarray], sizes: np.ndarray) -> Quantities:
        values = np.array(results, np.float64).ravel()
        return Quantities(values, cut(values, self.spec.cuts))

    def as_cached(self) -> ModelSpec:
        return self.spec.model_copy(update={"cuts": None, "classes": (), "ignore": ()})

    def raw_scores(self, raw: Raw) -> np.ndarray:
        return _bounded(self.select(raw)[0])

    def count_classes(self, shapes: Mapping[str, Shape]) -> int:
        return 0

    def screen(self, material: Material, min_area: float) -> Screen:
        return _screen(material)

    def review(self, answers: Answers[Any]) -> list[Review[Any]]:
        if isinstance(answers, Graded):
            return [GradeReview(answers)]
        return [ValueReview(answers)] if isinstance(answers, Measured) else super().review(answers)

    def differences(self, reference: Quantities, candidate: Quantities, other: ModelSpec) -> np.ndarray:
        return np.abs(reference.values - candidate.values)

    def one_sided(self, outputs: Quantities) -> str | None:
        return nearly_one_class(self.spec.classes, outputs.chosen) if self.spec.cuts else None

    def gist(self, outputs: Quantities) -> np.ndarray:
        return outputs.values

    def collapsed_to(self, gist: float, wanted: np.ndarray) -> str | None:
        return f"answers {gist:.4g}" if len(set(wanted)) > 1 else None


def _bounded(value: np.ndarray) -> np.ndarray:
    value = value.astype(np.float64).ravel()
    if abs(value[0]) > LARGEST:
        raise refusal(f"The model gives a value past {LARGEST:g}, which is all but an overflow.")
    return value
