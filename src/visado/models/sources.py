"""The predictor that a plan's keys name."""

import hashlib
from collections.abc import Collection
from pathlib import Path

import numpy as np

from visado.datasets.cases import Cases
from visado.errors import refusal
from visado.models.pipeline import Model
from visado.models.predictor import Predictor
from visado.plan.model_spec import ModelSpec
from visado.plan.schema import Plan
from visado.tasks.outputs import Outputs
from visado.tasks.registry import task_of


class StoredPredictions(Predictor):
    def __init__(self, spec: ModelSpec, path: Path) -> None:
        self.task, self._path = task_of(spec), path

    def identity(self) -> list[object]:
        return [self.files(), self.task.spec.model_dump(mode="json")]

    def files(self) -> list[str]:
        with self._path.open("rb") as file:
            return [hashlib.file_digest(file, "sha256").hexdigest()]

    def predict(self, pixels: np.ndarray) -> np.ndarray:
        raise refusal("Stored predictions cannot answer for another image. Give the model's `path`.")

    def recall(self, cases: Cases, excluded: Collection[str]) -> Outputs:
        return self.task.read_predictions(self._path, cases, excluded)


def open_model(spec: ModelSpec, threads: int = 1) -> Predictor:
    """Nothing is loaded until it is used."""
    return Model(spec, threads)


def predictor_on(plan: Plan, dataset: str, reference: str | None) -> Predictor:
    """The candidate, or a reference."""
    stored = (
        plan.datasets[dataset].predictions if reference is None else plan.references[reference].predictions
    )
    if stored is None:
        return open_model(plan.spec(reference))
    return StoredPredictions(plan.spec(reference), stored[dataset] if isinstance(stored, dict) else stored)
