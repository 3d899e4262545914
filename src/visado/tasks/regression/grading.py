"""With cuts, a value also chooses a class. One gate may limit the figures of both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from visado.exhibits.parts import Exhibits
from visado.stats.class_metrics import Choices
from visado.stats.metric import Metric, Support
from visado.stats.value_metrics import VALUE_METRICS, Readings
from visado.tasks.classification.choosing import CHOOSING, Chosen
from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.question import GROUPS_METHOD, Material, Question
from visado.tasks.regression.measuring import Measured
from visado.tasks.regression.quantities import quantities_of

# A value gives no probabilities.
OF_CLASSES = {name: metric for name, metric in CHOOSING.metrics.items() if metric.reads == "decisions"}


@dataclass(frozen=True, eq=False)
class Grades(Choices, Readings):
    def support(self, metric: str, at: int | None) -> Support:
        return (Readings if metric in VALUE_METRICS else Choices).support(self, metric, at)

    def detail(self, metric: str, at: int | None) -> str:
        return (Readings if metric in VALUE_METRICS else Choices).detail(self, metric, at)


def _both(choices: Choices, readings: Readings) -> Grades:
    return Grades(
        choices.truth,
        choices.probabilities,
        choices.averaged,
        np.arange(len(choices.classes)),  # Cuts give the classes their order.
        measured=readings.measured,
        predicted=readings.predicted,
        sampling=choices.sampling,
        classes=choices.classes,
    )


class Graded(Chosen):
    """It answers as a classifier that is sure of the class in which its value lies."""

    def __init__(self, material: Material) -> None:
        sure = np.eye(len(material.model.classes))[quantities_of(material).chosen]
        super().__init__(replace(material, outputs=Probabilities(sure)))
        self.metrics, self.measured = OF_CLASSES, Measured(material)

    def sample(self, units: np.ndarray, prevalence: float | None = None) -> Grades:
        return _both(super().sample(units), self.measured.sample(units))

    def worst(
        self, judged: Choices, units: np.ndarray, metric: Metric[Choices], class_name: str | None
    ) -> Choices | None:
        return super().worst(judged, units, metric, class_name) if metric.name in OF_CLASSES else None

    def paired(self, reference: Self, units: np.ndarray) -> tuple[Grades, Grades]:
        before, after = map(
            _both, super().paired(reference, units), self.measured.paired(reference.measured, units)
        )
        return before, after

    def at_best(self, unseen: np.ndarray) -> Self:
        material = self.measured.material
        chosen = np.where(unseen, self._labelled, self.decisions)
        return type(self)(replace(material, outputs=replace(quantities_of(material), chosen=chosen)))

    def misfits(self) -> np.ndarray:
        return self.measured.misfits()

    def exhibits(self, judged: Choices, basis: str, case_names: Sequence[str]) -> Exhibits:
        assert isinstance(judged, Grades)
        values = self.measured.exhibits(judged, basis, case_names)
        classes = super().exhibits(judged, basis, case_names)
        return Exhibits(
            answer=f"{values.answer} {classes.answer}",
            tables=values.tables + classes.tables,
            charts=values.charts + classes.charts,
            worst=values.worst,
        )


GRADING = Question(VALUE_METRICS | OF_CLASSES, ("mae", "quadratic_kappa"), GROUPS_METHOD, Graded)
