"""A pass that reduces large results as they come, while every model's result for the image is at hand."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from visado.inference.cache import Cache, content_key
from visado.inference.engine import Done
from visado.inference.jobs import software
from visado.inference.passes import Pass, Source
from visado.models.machine import keep_opencv_serial, usable_cores
from visado.models.sources import stored_on
from visado.plan.schema import Plan
from visado.tasks.outputs import Outputs
from visado.tasks.registry import task_of
from visado.tasks.tallier import Packed, Tallier


class Tallying:
    """A reference, or a perturbed candidate, is also tallied against the plain candidate."""

    def __init__(self, plan: Plan, sources: Sequence[Source], tallier: Tallier, cache: Cache) -> None:
        self.plan, self.task, self._tallier, self._cache = plan, task_of(plan.model), tallier, cache
        self.sources = list(dict.fromkeys([*sources, *map(_plain, sources)]))
        self._stored = {
            source: tallier.stored(path, plan.spec(source.reference).classes)
            for source in self.sources
            if (path := stored_on(plan, source.dataset, source.reference))
        }
        self.to_run = [source for source in self.sources if source not in self._stored]

    def of(self, case: int, computed: Sequence[bytes] = ()) -> list[bytes]:
        """A tally for each of `sources`. `computed` holds the results of `to_run`."""
        results = {source: read(case) for source, read in self._stored.items()}
        for source, data in zip(self.to_run, computed, strict=True):
            results[source] = Packed(data, self.plan.spec(source.reference).classes)
        return [self._tally(case, source, results) for source in self.sources]

    def read(self, tally: bytes) -> np.ndarray:
        return np.frombuffer(tally, self.task.blank().dtype)

    def without_images(self, cases: int) -> dict[Source, Outputs]:
        keep_opencv_serial()
        with closing(self._cache), ThreadPoolExecutor(usable_cores()) as pool:
            by_source = zip(*pool.map(self.of, range(cases)), strict=True)
        return {
            source: self.task.collect(list(map(self.read, tallies)), np.zeros((cases, 2), int))
            for source, tallies in zip(self.sources, by_source, strict=True)
        }

    def _tally(self, case: int, source: Source, results: Mapping[Source, Packed]) -> bytes:
        own, beside = results[source], None if source == _plain(source) else results[_plain(source)]
        read = [x and (hashlib.sha256(x.data).hexdigest(), x.classes, x.file is None) for x in (own, beside)]
        key = content_key("tally", self._tallier.identity(case), read, source.perturbation, software())
        tally = partial(self._tallier.tally, case, own, beside, source.perturbation)
        return self._cache.fetch(key, lambda: tally().tobytes())


def _plain(source: Source) -> Source:
    return source._replace(reference=None, perturbation=None)


class TallyingPass(Pass):
    def __init__(self, tallying: Tallying, paths: list[Path], fingerprints: bool) -> None:
        super().__init__(tallying.plan, paths, tallying.to_run, fingerprints)
        self._tallying = tallying
        self._results = {source: [tallying.task.blank()] * len(paths) for source in tallying.sources}

    def outputs(self, cases: np.ndarray) -> dict[Source, Outputs]:
        return {
            source: self._tallying.task.collect([tallies[case] for case in cases], self.sizes[cases])
            for source, tallies in self._results.items()
        }

    def _reducer(self) -> Callable[[Done], Done]:
        return self._reduce

    def _reduce(self, done: Done) -> Done:
        count = len(self._tallying.to_run)
        return done._replace(
            results=self._tallying.of(done.case, done.results[:count]) + done.results[count:]
        )

    def _read(self, source: Source, value: bytes) -> np.ndarray:
        return self._tallying.read(value)
