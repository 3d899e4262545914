"""The limit that an experiment asserts its figure against."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from visado.checks.check import checks_of
from visado.errors import UndefinedError
from visado.evidence.store import Store
from visado.exhibits.parts import Figure
from visado.experiments.entries import Entry
from visado.stats.estimate import Estimate


@dataclass(frozen=True)
class Claim:
    """Asserting it is what records it, so an experiment without its assertion has measured nothing."""

    settle: Callable[[], bool]

    def __bool__(self) -> bool:
        return self.settle()


class Limit:
    def __init__(self, store: Store, entry: Entry, record: Callable[[Figure], bool]) -> None:
        self.metric = entry.metric
        self.part, self.class_name = entry.slice
        self._store, self._entry, self._record = store, entry, record

    def met_by(self, value: Estimate | float | None, **about: Any) -> Claim:
        """An `Estimate` is judged on its bounds, and a plain number as it is. None is undefined."""
        store, entry = self._store, self._entry
        if isinstance(value, Estimate):
            about |= {"estimate": value.value, "low": value.low, "high": value.high}
            about.setdefault("effective_size", value.effective_size)
        else:
            about |= {"estimate": value, "exact": True}
        about = checks_of(store.plan)[entry.gate].about(store, entry.metric, entry.slice) | about
        figure = Figure(metric=entry.metric, slice=entry.slice.name, **about)
        return Claim(cache(lambda: self._record(figure)))


def undefined(store: Store, entry: Entry, reason: UndefinedError) -> Figure:
    detail = f"Undefined on {store.plan.gates[entry.gate].dataset}: {reason}."
    return Figure(metric=entry.metric, slice=entry.slice.name, detail=detail)
