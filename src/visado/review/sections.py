"""Which answers of a run there are to look through, and which of their cases."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from visado.checks.check import Reviewed, checks_of
from visado.errors import UndefinedError, VisadoError
from visado.evidence import views
from visado.evidence.records import Evidence
from visado.evidence.store import Store
from visado.inference.passes import Source
from visado.tasks.reviewing import Review

UNGRADABLE = "ungradable"
CHANGES = (
    "newly missed",
    "newly wrong",
    "worse",
    "changed",
    "scores or boxes moved",
    "newly right",
    "better",
)


@dataclass(eq=False)
class Part:
    """One question's answers: by one model, or by an old and a new one."""

    reviews: tuple[Review[Any], ...]
    moved: np.ndarray | None
    lists_unchanged: bool

    @cached_property
    def kinds(self) -> np.ndarray:
        """For each unit, why it is listed. Empty if it is not."""
        new, material = self.reviews[-1], self.reviews[-1].material
        if len(self.reviews) > 1:
            return self._changes(self.reviews[0], new)
        kinds = np.full(len(material.cohort), "", object)
        kinds[new.wrong] = [new.kind(unit) for unit in np.flatnonzero(new.wrong).tolist()]
        if not material.dataset.leave_out_ungradable:
            kinds[material.cohort.ungradable] = UNGRADABLE
        return kinds

    @cached_property
    def ranks(self) -> np.ndarray:
        """Two keys for each unit. Sorted by them, the worst come first."""
        old, new = self.reviews[0], self.reviews[-1]
        if old is new:
            place = np.where(self.kinds == UNGRADABLE, 2, ~new.answers.missed())
            return np.column_stack([place, -np.nan_to_num(new.severity)])
        places = {kind: at for at, kind in enumerate(CHANGES)}
        apart = new.severity - old.severity if new.has_truth else new.scores - old.scores
        return np.column_stack([[places.get(kind, len(places)) for kind in self.kinds], -np.abs(apart)])

    def _changes(self, old: Review[Any], new: Review[Any]) -> np.ndarray:
        cohort, changed = new.material.cohort, new.changed(old)
        moved = np.zeros(len(cohort), bool) if self.moved is None else cohort.pool(self.moved)
        newly_wrong, both = changed & new.wrong & ~old.wrong, old.wrong & new.wrong
        conditions = {
            "newly missed": newly_wrong & new.answers.missed(),
            "newly wrong": newly_wrong,
            "newly right": changed & old.wrong & ~new.wrong,
            "worse": changed & both & (new.severity > old.severity),
            "better": changed & both & (new.severity < old.severity),
            "changed": changed,
            "scores or boxes moved": moved,
            "wrong in both": both & self.lists_unchanged,
        }
        return np.select(list(conditions.values()), list(conditions), "").astype(object)


@dataclass(eq=False)
class GateErrors:
    """Gates that judge the same answers share one."""

    store: Store
    sources: tuple[Source, ...]
    parts: list[Part]
    gates: list[str] = field(default_factory=list)
    is_failing: bool = False

    @property
    def dataset(self) -> str:
        return self.sources[-1].dataset

    @property
    def sides(self) -> list[str]:
        if perturbation := self.sources[-1].perturbation:
            return ["unchanged", "{} {:g}".format(*perturbation)]
        return ["model"] if len(self.sources) == 1 else [str(self.sources[0].reference), "candidate"]

    @cached_property
    def cases(self) -> np.ndarray:
        """The case of each image."""
        return views.sampled(self.store, self.dataset, self.sources[-1].sample)

    @cached_property
    def listed(self) -> list[tuple[int, int]]:
        """Parts and units, the worst first."""
        units = [np.flatnonzero(part.kinds != "") for part in self.parts]
        ranks = np.concatenate([part.ranks[own] for part, own in zip(self.parts, units, strict=True)])
        pairs = [(at, unit) for at, own in enumerate(units) for unit in own.tolist()]
        return [pairs[at] for at in np.lexsort(ranks.T[::-1])]

    def images_of(self, unit: int) -> list[int]:
        order, starts = self._by_unit
        return order[starts[unit] : starts[unit + 1]].tolist()

    @cached_property
    def _by_unit(self) -> tuple[np.ndarray, np.ndarray]:
        unit_of = self.parts[0].reviews[-1].material.cohort.unit_of
        return np.argsort(unit_of, kind="stable"), np.append(0, np.bincount(unit_of).cumsum())


def sections_of(store: Store, evidence: Evidence) -> list[GateErrors]:
    """Of the gates that were measured, the failing ones first."""
    measured = [part.gate for part in evidence.experiments if part.problem is None]
    failing = {entry.gate for entry in evidence.gates if entry.status in ("FAIL", "INCONCLUSIVE")}
    found: dict[tuple[object, ...], GateErrors] = {}
    for name in sorted(measured, key=lambda name: name not in failing):
        with suppress(VisadoError, UndefinedError):  # The verdict says what could not be measured.
            for reviewed in checks_of(store.plan)[name].reviewed(store):
                if name not in failing and reviewed.sources[-1].perturbation:
                    continue  # Their pictures would all have to be made.
                key = (*map(id, reviewed.answers), None if reviewed.moved is None else name)
                if key not in found:
                    found[key] = GateErrors(store, reviewed.sources, list(_parts(store, reviewed)))
                if name not in found[key].gates:
                    found[key].gates.append(name)
                found[key].is_failing |= name in failing
    return list(found.values())


def _parts(store: Store, reviewed: Reviewed) -> Iterator[Part]:
    for reviews in zip(*map(store.task.review, reviewed.answers), strict=True):
        part = Part(reviews, reviewed.moved, lists_unchanged=reviewed.sources[-1].perturbation is None)
        assert len(part.ranks) == len(part.kinds)  # Now, so that answers that cannot be given are left out.
        yield part
