"""What a figure of accuracy is: its name, range and direction, its interval and its paired drop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from visado.stats.estimate import Estimate, Sampling

DROP = "_drop"

Estimates = Mapping[tuple[str, int | None], Estimate]  # By metric and class; None for the whole.


@dataclass(frozen=True)
class Support:
    """The cases behind a figure, from which the number still needed follows."""

    cases: int
    noun: str = "cases"
    proportion: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample(ABC):
    """A model's answers beside the truth, for the units that are judged."""

    sampling: Sampling
    classes: tuple[str, ...] = ()  # Those that its per-class metrics have a value for.
    computed: dict[Any, Estimates] = field(default_factory=dict, init=False, repr=False)

    @abstractmethod
    def support(self, metric: str, at: int | None) -> Support: ...

    @abstractmethod
    def detail(self, metric: str, at: int | None) -> str:
        """Where the errors behind a figure are, in words."""

    def counts(self, at: int | None) -> dict[str, int] | None:
        return None

    def left_out(self, metric: str) -> list[int]:
        """The classes that a mean passes over for want of a case. Most means are undefined instead."""
        return []

    def position(self, class_name: str | None) -> int | None:
        return None if class_name is None else self.classes.index(class_name)


S = TypeVar("S", bound=Sample)


@dataclass(frozen=True)
class Metric(Generic[S]):
    """Metrics that share a bootstrap share `intervals` and `drops`, which run once for a sample."""

    name: str
    label: str
    intervals: Callable[[S], Estimates]
    drops: Callable[[S, S], Estimates] | None = None  # Of the reference and the candidate.
    bounds: tuple[float, float] = (0, 1)
    higher_is_better: bool = True
    per_class: bool = False
    reads: Literal["decisions", "ranks", "values"] = "decisions"
    one_label: Literal["any", "positive", "negative"] | None = None  # The labels that have it on their own.
    drop_needs_truth: bool = False  # No worst case is known for its drop, where cases are ungradable.
    version: int = 1  # Raised whenever its value, interval or drop changes for the same sample.
    method: str = ""  # How its interval is made, so that a statistician can reproduce it.
    drop_method: str = ""  # Likewise for its drop.

    def estimate(self, sample: S, class_name: str | None = None) -> Estimate:
        if self.intervals not in sample.computed:
            sample.computed[self.intervals] = self.intervals(sample)
        return sample.computed[self.intervals][self.name, sample.position(class_name)]

    def drop(self, reference: S, candidate: S, class_name: str | None = None) -> Estimate:
        """How much worse the candidate is, on the same units."""
        assert self.drops is not None
        if (key := (self.drops, reference)) not in candidate.computed:
            candidate.computed[key] = self.drops(reference, candidate)
        return candidate.computed[key][self.name, candidate.position(class_name)]


def in_full(figure: str) -> str:
    """A figure's name as people read it. A bare kappa would be taken for the weighted one."""
    return f"unweighted {figure}" if figure.removesuffix(DROP) == "kappa" else figure


def by_name(*metrics: Metric[Any]) -> dict[str, Metric[Any]]:
    return {metric.name: metric for metric in metrics}
