"""All that an experiment may read. A run fills it, and an archive holds exactly this."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, ClassVar, Concatenate, ParamSpec, TypeVar

import numpy as np

from visado.datasets.cases import Cases
from visado.errors import VisadoError, refusal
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


class Look(Observation):
    """Under `sequential`: after how many of its images a dataset is judged, and at what level."""

    kind = "look"
    images: int
    confidence: float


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
    derived: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def task(self) -> Task[Any]:
        return task_of(self.plan.model)

    def listed(self, dataset: str) -> Cases:
        """All of its cases, read or not."""
        return _held(self.known_cases, dataset)

    def read(self, dataset: str) -> np.ndarray | None:
        """The ascending listed cases that were read, if the pass ended at an early look."""
        return _read(self, dataset) if self.holds(Look, dataset) else None

    def cases(self, dataset: str) -> Cases:
        """Those that are judged: the listed ones, or those that were read, numbered again from 0."""
        return _cases(self, dataset) if self.holds(Look, dataset) else self.listed(dataset)

    def digests(self, dataset: str) -> list[str] | None:
        """The SHA-256 of each case's image file, or None for a dataset without images."""
        if self.plan.datasets[dataset].images is None:
            return None
        listed = _held(self.known_digests, dataset)
        return listed if (read := self.read(dataset)) is None else [listed[case] for case in read]

    def confidence(self, dataset: str) -> float:
        """Of the intervals that rest on the pass over it."""
        is_sequential = self.holds(Look, dataset)
        return self.observed(Look, dataset).confidence if is_sequential else self.plan.visado.confidence

    def copy(self) -> "Store":
        """One that can grow on its own."""
        return Store(
            self.plan,
            {**self.known_cases},
            {**self.known_digests},
            {**self.known_outputs},
            {**self.observations},
        )

    def end_pass(self, dataset: str, digests: list[str], look: Look | None) -> None:
        """From here on, the dataset is as far as the look has seen it."""
        self.known_digests[dataset] = digests
        if look is not None:
            self.record(look, dataset)
            self.derived.clear()
            earlier = [source for source in self.known_outputs if source.dataset == dataset]
            self.known_outputs |= {own: self.as_read(dataset, self.known_outputs[own]) for own in earlier}

    def as_read(self, dataset: str, listed: Outputs) -> Outputs:
        return listed if (read := self.read(dataset)) is None else listed.of(read)

    def outputs(self, source: Source) -> Outputs:
        if self.unseen(source.dataset) is not None:
            raise refusal(CUT_SHORT, VisadoError)
        return _held(self.known_outputs, source)

    def has(self, source: Source) -> bool:
        return source in self.known_outputs and self.unseen(source.dataset) is None

    def unseen(self, dataset: str) -> np.ndarray | None:
        """Which images were never opened, if the pass was cut short."""
        digests = self.known_digests.get(dataset, [])
        is_cut = UNSEEN in digests and self.read(dataset) is None
        return np.array([digest == UNSEEN for digest in digests]) if is_cut else None

    def record(self, observation: Observation, *subject: str) -> None:
        self.observations[observation.kind, *subject] = observation.model_dump(mode="json")

    def holds(self, kind: type[Observation], *subject: str) -> bool:
        return (kind.kind, *subject) in self.observations

    def observed(self, kind: type[Observed], *subject: str) -> Observed:
        return _typed(self, kind, subject)


def derived(compute: Callable[Concatenate[Store, P], T]) -> Callable[Concatenate[Store, P], T]:
    """Computed once for each store and arguments. A store only grows, but for `end_pass`, which forgets."""

    @wraps(compute)
    def once(store: Store, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if (key := (compute, args, *kwargs.items())) not in store.derived:
            store.derived[key] = compute(store, *args, **kwargs)
        return store.derived[key]

    return once


@derived
def _read(store: Store, dataset: str) -> np.ndarray | None:
    if store.observed(Look, dataset).images == len(store.listed(dataset)):
        return None
    return np.flatnonzero([digest != UNSEEN for digest in store.known_digests[dataset]])


@derived
def _cases(store: Store, dataset: str) -> Cases:
    return store.listed(dataset) if (read := store.read(dataset)) is None else store.listed(dataset).of(read)


@derived
def _typed(store: Store, kind: Any, subject: tuple[str, ...]) -> Any:
    return kind.model_validate(_held(store.observations, (kind.kind, *subject)))


def _held(known: dict[Any, T], key: Any) -> T:
    if key not in known:
        raise VisadoError(f"{key} was not recorded", "It was not recorded.")
    return known[key]
