"""All that an experiment may read. A run fills it, and an archive holds exactly this."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, ClassVar, Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from visado.datasets.cases import Cases
from visado.errors import VisadoError
from visado.evidence.records import LockStatus
from visado.exhibits.parts import Picture, Record
from visado.inference.passes import UNSEEN, Source
from visado.plan.schema import Plan
from visado.tasks.outputs import Outputs
from visado.tasks.registry import task_of
from visado.tasks.task import Task

CUT_SHORT = "The run was cut short: a gate fails even if every remaining image is right."


class Observation(Record):
    """A measurement that needs the model or the images. It is taken once, and archived as JSON."""

    kind: ClassVar[str]  # Archives file it under this name, which therefore never changes.


class ImageRules(Observation):
    """How many of a dataset's images each decoding rule touched."""

    kind = "image_rules"
    images: dict[str, int]


class Locked(Observation):
    kind = "lock"
    status: LockStatus


P = ParamSpec("P")
T = TypeVar("T")
Observed = TypeVar("Observed", bound=Observation)


@dataclass(eq=False)
class Store:
    """It reads no file and runs no model. Asking for what it lacks is an error."""

    plan: Plan
    known_cases: dict[str, Cases] = field(default_factory=dict)
    known_digests: dict[str, list[str]] = field(default_factory=dict)
    known_outputs: dict[Source, Outputs] = field(default_factory=dict)
    observations: dict[tuple[str, ...], Any] = field(default_factory=dict)  # By kind and subject.
    pictures: dict[str, list[Picture]] = field(default_factory=dict)  # By gate, only with show_images.

    @cached_property
    def task(self) -> Task[Any]:
        return task_of(self.plan.model)

    def cases(self, dataset: str) -> Cases:
        return _held(self.known_cases, dataset)

    def digests(self, dataset: str) -> list[str] | None:
        """The SHA-256 of each image file, or None for a dataset without images."""
        return None if self.plan.datasets[dataset].images is None else _held(self.known_digests, dataset)

    def outputs(self, source: Source) -> Outputs:
        if self.unseen(source.dataset) is not None:
            raise VisadoError(CUT_SHORT, CUT_SHORT)
        return _held(self.known_outputs, source)

    def has(self, source: Source) -> bool:
        return source in self.known_outputs and self.unseen(source.dataset) is None

    def unseen(self, dataset: str) -> np.ndarray | None:
        """Which images were never opened, if the pass was cut short."""
        digests = self.known_digests.get(dataset, [])
        return np.array([digest == UNSEEN for digest in digests]) if UNSEEN in digests else None

    def record(self, observation: Observation, *subject: str) -> None:
        self.observations[observation.kind, *subject] = observation.model_dump(mode="json")

    def holds(self, kind: type[Observation], *subject: str) -> bool:
        return (kind.kind, *subject) in self.observations

    def observed(self, kind: type[Observed], *subject: str) -> Observed:
        return _typed(self, kind, subject)


def derived(compute: Callable[Concatenate[Store, P], T]) -> Callable[Concatenate[Store, P], T]:
    """Computed once for each store and arguments. A store only grows, so the value cannot go stale."""
    by_store: WeakKeyDictionary[Store, dict[Hashable, T]] = WeakKeyDictionary()

    @wraps(compute)
    def once(store: Store, /, *args: P.args, **kwargs: P.kwargs) -> T:
        known, key = by_store.setdefault(store, {}), (args, *kwargs.items())
        if key not in known:
            known[key] = compute(store, *args, **kwargs)
        return known[key]

    return once


@derived
def _typed(store: Store, kind: Any, subject: tuple[str, ...]) -> Any:
    return kind.model_validate(_held(store.observations, (kind.kind, *subject)))


def _held(known: dict[Any, T], key: Any) -> T:
    if key not in known:
        raise VisadoError(f"{key} was not recorded", "It was not recorded.")
    return known[key]
