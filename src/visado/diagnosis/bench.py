"""Runs the candidate on a few images under other settings, with one runtime for them all."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np

from visado.diagnosis.keeping import Keeper, keeping
from visado.diagnosis.remedies import spec_under
from visado.diagnosis.trials import Trials
from visado.errors import VisadoError
from visado.evidence.runner import Runner
from visado.inference.passes import Source
from visado.models.machine import usable_cores
from visado.models.pipeline import Model
from visado.models.runtimes import RawOutputs
from visado.plan.model_spec import ModelSpec
from visado.tasks.outputs import Outputs
from visado.tasks.registry import task_of
from visado.tasks.task import Remedy


class Bench:
    """It keeps decoded results only: an image is dropped once every setting has seen it."""

    def __init__(self, runner: Runner, model: Model) -> None:
        self.inferences = 0
        self._runner = runner
        self._model = model
        self._sizes: dict[tuple[str, int], tuple[int, int]] = {}
        self._results: dict[tuple[Source, int, ModelSpec], np.ndarray | None] = {}

    def outputs(self, sample: Trials, remedies: Sequence[Remedy]) -> list[Outputs | None]:
        """Under each remedy; None where the model refuses it, as a uint8 input refuses a mean."""
        dataset, keeper = sample.gate.dataset, keeping(self._runner, sample)
        declared = self._runner.plan_on(dataset).model
        readers = {spec: Model(spec) for spec in (spec_under(remedy, declared) for remedy in remedies)}
        with ThreadPoolExecutor(usable_cores()) as pool:
            self.inferences += sum(
                pool.map(partial(self._try, sample, keeper, readers), sample.cases.tolist())
            )
        return [self._collect(sample, remedy) for remedy in remedies]

    def _try(self, sample: Trials, keeper: Keeper, readers: dict[ModelSpec, Model], case: int) -> int:
        dataset, source = sample.gate.dataset, Source(sample.gate.dataset, sample.against)
        wanted = [spec for spec in readers if (source, case, spec) not in self._results]
        if not wanted:
            return 0
        (pixels,) = self._runner.pixels(dataset, [case])
        self._sizes[dataset, case] = pixels.shape[1], pixels.shape[0]
        answers: dict[tuple[object, ...], RawOutputs] = {}

        def run(tensor: np.ndarray) -> RawOutputs:
            if (key := (tensor.shape, hashlib.sha256(tensor.data).digest())) not in answers:
                answers[key] = self._model.run(tensor)
            return answers[key]

        keep = keeper(case, pixels)
        for spec in wanted:
            self._results[source, case, spec] = None
            with suppress(VisadoError):
                self._results[source, case, spec] = keep(readers[spec], readers[spec].predict(pixels, run))
        return len({spec.preprocess for spec in wanted})

    def _collect(self, sample: Trials, remedy: Remedy) -> Outputs | None:
        dataset, cases, source = (
            sample.gate.dataset,
            sample.cases,
            Source(sample.gate.dataset, sample.against),
        )
        spec = spec_under(remedy, self._runner.plan_on(dataset).model)
        results = [found for case in cases if (found := self._results[source, case, spec]) is not None]
        if len(results) < len(cases):
            return None
        outputs = task_of(spec).collect(results, np.array([self._sizes[dataset, case] for case in cases]))
        return remedy.repair(outputs) if remedy.repair else outputs
