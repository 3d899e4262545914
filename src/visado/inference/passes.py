"""What one pass over a dataset's images gathers."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from visado.images.decoding import misnamed
from visado.inference.engine import Done, Engine
from visado.inference.jobs import Describe, Fingerprint, Job, Predict
from visado.plan.schema import Plan
from visado.tasks.outputs import Outputs

UNSEEN = ""  # The digest of an image that a pass cut short never opened.
FIRST_LOOK = 16  # Images before the first look at whether to stop; then every tenth more.


class Source(NamedTuple):
    """One model's outputs on one dataset, or on a perturbed sample of it."""

    dataset: str
    reference: str | None = None
    perturbation: tuple[str, float] | None = None
    sample: int | None = None


class Pass:
    def __init__(self, plan: Plan, paths: list[Path], sources: list[Source], fingerprints: bool) -> None:
        self._paths = paths
        self._jobs = {s: Predict(plan.spec(s.reference), s.perturbation, plan.visado.seed) for s in sources}
        self._results = {source: [job.task.blank()] * len(paths) for source, job in self._jobs.items()}
        self.digests = [UNSEEN] * len(paths)
        self.sizes = np.zeros((len(paths), 2), np.int32)
        self.formats = [""] * len(paths)
        self.stopped: str | None = None  # Why it was cut short.
        self.image_rules: list[str] = []
        self.fingerprints = [np.empty(0)] * len(paths) if fingerprints else []

    def run(
        self,
        engine: Engine,
        title: str,
        order: np.ndarray,
        stop: Callable[[], str | None] | None,
        bits: int | None,
    ) -> None:
        jobs: list[Job] = [*self._jobs.values(), *([Fingerprint()] if self.fingerprints else [])]
        next_look, computed = FIRST_LOOK, engine.computed
        with closing(engine.run(title, self._paths, order.tolist(), jobs, bits, self._reducer())) as results:
            for count, done in enumerate(results, 1):
                self._add(done)
                # While the cache answers, going on costs less than looking.
                if stop and next_look <= count < len(order) and engine.computed > computed:
                    self.stopped = stop()
                    if self.stopped:
                        return
                    next_look, computed = count + count // 10 + 1, engine.computed

    def outputs(self, cases: np.ndarray) -> dict[Source, Outputs]:
        return {
            source: job.task.collect([self._results[source][case] for case in cases], self.sizes[cases])
            for source, job in self._jobs.items()
        }

    def forget_outputs(self) -> None:
        self._results.clear()

    def _reducer(self) -> Callable[[Done], Done] | None:
        """What gives the part of an image's results that is kept. It runs on the engine's threads."""
        return None

    def _read(self, source: Source, value: bytes) -> np.ndarray:
        return self._jobs[source].read(value)

    def _add(self, done: Done) -> None:
        described = Describe().read(done.description)
        self.digests[done.case] = done.digest
        self.sizes[done.case] = described[:2]
        self.formats[done.case] = described.format
        self.image_rules += described.rules
        if misnamed(self._paths[done.case], described.format):
            self.image_rules.append("read by content, against its extension")
        for (source, results), value in zip(self._results.items(), done.results, strict=False):
            results[done.case] = self._read(source, value)
        if self.fingerprints:
            self.fingerprints[done.case] = Fingerprint().read(done.results[-1])
