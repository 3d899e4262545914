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

UNSEEN = ""  # The digest of an image that a pass ended without opening.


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
        self.image_rules: list[str] = []
        self.fingerprints = [np.empty(0)] * len(paths) if fingerprints else []

    def run(
        self, engine: Engine, title: str, order: np.ndarray, ends: Callable[[int], bool], bits: int | None
    ) -> None:
        """`ends` is asked after each image, with how many are done, until one is unreadable."""
        jobs: list[Job] = [*self._jobs.values(), *([Fingerprint()] if self.fingerprints else [])]
        with closing(engine.run(title, self._paths, order.tolist(), jobs, bits, self._reducer())) as results:
            for count, done in enumerate(results, 1):
                self._add(done)
                if count < len(order) and done.case == order[count - 1] and ends(count):
                    return

    def outputs(self, cases: np.ndarray) -> dict[Source, Outputs]:
        return {
            source: job.task.collect([self._results[source][case] for case in cases], self.sizes[cases])
            for source, job in self._jobs.items()
        }

    def keep(self, cases: np.ndarray | None) -> None:
        """Forget the outputs, which the store has by now, and all but these cases."""
        self._results.clear()
        if cases is not None:
            self.sizes, self.formats = self.sizes[cases], [self.formats[case] for case in cases]
            self.fingerprints = self.fingerprints and [self.fingerprints[case] for case in cases]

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
