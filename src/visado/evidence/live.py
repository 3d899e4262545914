"""The study of a run in progress: it reads the data and runs the models, once each."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

import numpy as np

from visado.datasets.absent import present_beside_missing
from visado.datasets.cases import Cases
from visado.datasets.reading import read_cases
from visado.errors import DataError
from visado.evidence.records import Picture
from visado.evidence.study import Source, Study
from visado.plan.schema import ModelSpec, Plan
from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.classification.stored import read_probabilities
from visado.tasks.detection.stored import read_detections
from visado.tasks.outputs import Outputs

if TYPE_CHECKING:
    from visado.inference.engine import Engine
    from visado.inference.passes import Pass

T = TypeVar("T")


class LiveStudy(Study):
    def __init__(self, plan: Plan, cache_folder: Path, progress: TextIO | None = None) -> None:
        super().__init__(plan)
        self.cache_folder = cache_folder
        self.pictures: dict[str, list[Picture]] = {}  # By gate, and only with show_images.
        # Under -x: given the study so far and a dataset, may the pass over it stop?
        self.may_stop: Callable[[Study, str], bool] | None = None
        self._progress = progress

    @cached_property
    def engine(self) -> Engine:
        from visado.inference.engine import Engine

        return Engine(self.cache_folder, self.plan.visado, self._progress)

    def cases(self, dataset: str) -> Cases:
        self.known_cases[dataset] = self.once(LiveStudy._list, dataset)
        return super().cases(dataset)

    def digests(self, dataset: str) -> list[str] | None:
        if self.plan.datasets[dataset].images is not None:
            self.whole_pass(dataset)
        return super().digests(dataset)

    def load(self, sources: Sequence[Source]) -> list[Outputs]:
        wanted = [source for source in sources if source not in self.known_outputs]
        for source in wanted:
            if self._stored(source):
                self.known_outputs[source] = self.once(LiveStudy._read_stored, source)
            elif source.sample is None:
                self.whole_pass(source.dataset)
        if rest := [source for source in wanted if source not in self.known_outputs]:
            self.once(LiveStudy._run, rest[0].dataset, rest, fingerprints=False)
        return super().load(sources)

    def observe(self, key: str, take: Callable[[LiveStudy], Any]) -> Any:
        if key not in self.observations:
            # Through JSON, so that a run sees exactly what `visado verify` will.
            self.observations[key] = json.loads(json.dumps(take(self), default=lambda array: array.tolist()))
        return self.observed(key)

    def whole_pass(self, dataset: str) -> Pass:
        """The one pass over a dataset's images. It does the work of every gate, so each is decoded once."""
        return self.once(LiveStudy._whole_pass, dataset)

    def fingerprints(self, dataset: str) -> np.ndarray:
        done = self.whole_pass(dataset)
        if not done.fingerprints:
            done = self.once(LiveStudy._run, dataset, [], fingerprints=True)
        return np.array(done.fingerprints)

    def paths(self, dataset: str) -> list[Path]:
        paths = self.cases(dataset).paths
        assert paths is not None
        return paths

    def pixels(self, dataset: str, cases: Sequence[int] | np.ndarray) -> Iterator[np.ndarray]:
        from visado.images.decoding import decode
        from visado.models.machine import keep_opencv_serial

        keep_opencv_serial()  # As in a pass, so that timings do not depend on whether one ran.
        return self._read(dataset, cases, lambda data: decode(data).pixels)

    def file_digests(self, dataset: str, cases: Sequence[int] | np.ndarray) -> list[str]:
        """The digests of a few cases, without a pass over all."""
        return list(self._read(dataset, cases, lambda data: hashlib.sha256(data).hexdigest()))

    def counted(self, title: str, cases: Collection[int]) -> Iterator[int]:
        """The cases, while the screen shows how many are done."""
        from visado.inference.progress import Progress

        with closing(Progress(self._progress, title, len(cases))) as progress:
            for done, case in enumerate(cases, 1):
                yield case
                progress.show(done)

    def remember(self, parts: Sequence[Any], compute: Callable[[], Any]) -> Any:
        """A JSON value about the candidate, cached on disk under its identity and `parts`."""
        from visado.inference.cache import content_key
        from visado.inference.jobs import Predict
        from visado.models.machine import cpu_kind

        key = content_key(Predict(self.plan.model).key(cpu_kind()), parts)
        with closing(self.engine.cache) as cache:
            return json.loads(cache.fetch(key, lambda: json.dumps(compute()).encode()))

    def _list(self, dataset: str) -> Cases:
        try:
            return _read_cases(self, dataset)
        except DataError as missing:
            # One message names the missing and the damaged images, so that one round of repairs is enough.
            try:
                if paths := present_beside_missing(dataset, self.plan.datasets[dataset]):
                    list(self.engine.run(dataset, paths, range(len(paths)), []))
            except DataError as damaged:
                raise DataError(f"{missing}\n{damaged}") from None
            raise

    def _read(
        self, dataset: str, cases: Sequence[int] | np.ndarray, use: Callable[[bytes], T]
    ) -> Iterator[T]:
        from visado.images.decoding import read_bytes

        for path in (self.paths(dataset)[case] for case in cases):
            try:
                yield use(read_bytes(path))
            except DataError as error:
                raise DataError(f"{path}: {error}") from None

    def _whole_pass(self, dataset: str) -> Pass:
        plan = self.plan
        gates = [gate for gate in plan.gates.values() if gate.dataset == dataset]
        references = dict.fromkeys(name for gate in gates for name in gate.references(plan))
        sources = [Source(dataset, name) for name in references]
        if dataset in _predicted(plan):
            sources.insert(0, Source(dataset))
        sources = [source for source in sources if not self._stored(source)]
        done = self._run(dataset, sources, _looks_for_copies(plan, dataset), may_stop=self.may_stop)
        self.known_digests[dataset] = done.digests
        self.observations[f"image rules of {dataset}"] = dict(Counter(done.image_rules))
        return done

    def _run(
        self,
        dataset: str,
        sources: list[Source],
        fingerprints: bool,
        may_stop: Callable[[Study, str], bool] | None = None,
    ) -> Pass:
        from visado.inference.passes import Pass

        sample = sources[0].sample if sources else None
        work = Pass(self.plan, self.paths(dataset), sources, fingerprints)

        def stop() -> bool:
            return may_stop is not None and may_stop(self._so_far(dataset, work), dataset)

        work.run(self.engine, dataset, self.order(dataset)[:sample], stop if may_stop else None)
        self.known_outputs |= self._collect(work, self.sample(dataset, sample))
        work.forget_outputs()
        self.notes += [trouble for trouble in self.engine.troubles if trouble not in self.notes]
        return work

    def _so_far(self, dataset: str, work: Pass) -> Study:
        trial = Study(self.plan)
        trial.known_cases = self.known_cases
        trial.known_digests = self.known_digests | {dataset: work.digests}
        trial.known_outputs = self.known_outputs | self._collect(work, self.sample(dataset, None))
        return trial

    def _collect(self, work: Pass, cases: np.ndarray) -> dict[Source, Outputs]:
        return {
            source: _in_class_order(outputs, self.plan.spec(source.reference), self.plan.model)
            for source, outputs in work.outputs(cases).items()
        }

    def _stored(self, source: Source) -> Path | None:
        if source.reference is None:
            return self.plan.datasets[source.dataset].predictions
        stored = self.plan.references[source.reference].predictions
        return stored[source.dataset] if isinstance(stored, dict) else stored

    def _read_stored(self, source: Source) -> Outputs:
        spec, path = self.plan.spec(source.reference), self._stored(source)
        assert path is not None
        read = read_probabilities if spec.is_classifier else read_detections
        outputs = read(path, self.cases(source.dataset), spec, self.plan.datasets[source.dataset].exclude)
        return _in_class_order(outputs, spec, self.plan.model)


def _read_cases(study: Study, name: str) -> Cases:
    plan = study.plan
    dataset = plan.datasets[name]
    gates = [gate for gate in plan.gates.values() if gate.dataset == name]
    columns = list(dict.fromkeys(column for gate in gates for column in gate.columns()))
    labelled = dataset.is_binary or any(gate.needs_labels for gate in gates)
    return read_cases(name, dataset, plan.model, columns, labelled=labelled)


def _predicted(plan: Plan) -> set[str]:
    """The datasets on which some gate or rule needs the candidate's outputs."""
    calibrated_on = {rule.calibrate.on for rule in plan.rules.values() if rule.calibrate}
    return calibrated_on | {gate.dataset for gate in plan.gates.values() if gate.needs_outputs}


def _looks_for_copies(plan: Plan, dataset: str) -> bool:
    seen_before = any(
        other == dataset or name == dataset for name in _predicted(plan) for other in plan.seen_before(name)
    )
    return seen_before or any(dataset in gate.fingerprinted() for gate in plan.gates.values())


def _in_class_order(outputs: Outputs, spec: ModelSpec, candidate: ModelSpec) -> Outputs:
    """Classes match by name, never by position."""
    if spec.classes == candidate.classes:
        return outputs
    if isinstance(outputs, Probabilities):
        return Probabilities(outputs.values[:, [spec.classes.index(name) for name in candidate.classes]])
    position = {name: index for index, name in enumerate(candidate.classes)}
    label = np.array([position.get(name, -1) for name in spec.classes], np.int32)[outputs.label]
    return replace(outputs, label=label).where(label >= 0)
