"""The predictor that a plan's keys name."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.files import digest_of, list_files
from visado.errors import refusal
from visado.models.people import read_decisions
from visado.models.pipeline import Model
from visado.models.predictor import Predictor
from visado.plan.model_spec import ModelSpec
from visado.plan.schema import Plan
from visado.tasks.decisions import Decisions
from visado.tasks.outputs import Outputs
from visado.tasks.registry import task_of


class StoredPredictions(Predictor):
    def __init__(self, spec: ModelSpec, path: Path) -> None:
        self.task, self._path = task_of(spec), path

    def identity(self) -> list[object]:
        return [self.files(), self.task.spec.model_dump(mode="json")]

    def files(self) -> list[str]:
        names = list_files(self._path) if self._path.is_dir() else [""]
        return [digest_of(self._path / name) for name in names]

    def predict(self, pixels: np.ndarray) -> np.ndarray:
        raise refusal("Stored predictions cannot answer for another image. Give the model's `path`.")

    def recall(self, cases: Cases, excluded: Collection[str]) -> Outputs:
        return self.task.read_predictions(self._path, cases, excluded)


class Reader(StoredPredictions):
    """A person's `decisions` on one dataset."""

    def __init__(self, plan: Plan, dataset: str, path: Path) -> None:
        super().__init__(plan.model, path)
        self._name, self._dataset = dataset, plan.datasets[dataset]

    def recall(self, cases: Cases, excluded: Collection[str]) -> Decisions:
        return read_decisions(self.task, self._path, self._name, self._dataset, cases, of_flags=True)


def open_model(spec: ModelSpec, threads: int = 1) -> Predictor:
    """Nothing is loaded until it is used."""
    return Model(spec, threads)


def predictor_on(plan: Plan, dataset: str, reference: str | None) -> Predictor:
    """The candidate, or a reference."""
    if reference is not None and (decisions := plan.references[reference].decisions):
        return Reader(plan, dataset, decisions)
    spec, stored = plan.spec(reference), stored_on(plan, dataset, reference)
    return open_model(spec) if stored is None else StoredPredictions(spec, stored)


def stored_on(plan: Plan, dataset: str, reference: str | None) -> Path | None:
    stored = (plan.datasets[dataset] if reference is None else plan.references[reference]).predictions
    return stored[dataset] if isinstance(stored, dict) else stored
