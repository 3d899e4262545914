"""What a gate asks of a model's outputs, and the answers beside the truth."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.cohort import Cohort
from visado.errors import DataError, refusal
from visado.exhibits.parts import Exhibits, Table
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec
from visado.stats.estimate import Sampling
from visado.stats.flag_metrics import Flags
from visado.stats.metric import Metric, S
from visado.tasks.outputs import Outputs

ABSTAINED = "abstained"
GROUPS_METHOD = "Images of one group, and byte-identical images, count as one group in every interval."


class Asked(NamedTuple):
    """What a gate's keys say, from which a task tells the question."""

    metrics: Collection[str]  # Those with a limit on themselves or on their drop.
    has_rule: bool
    needs_labels: bool
    name: str
    dataset: Dataset


@dataclass(frozen=True)
class Material:
    """One model's outputs on a dataset, or on a sample of it."""

    name: str
    dataset: Dataset
    model: ModelSpec
    cases: Cases
    cohort: Cohort
    sampling: Sampling
    outputs: Outputs

    @cached_property
    def labels(self) -> np.ndarray:
        """Per unit. A group takes the highest of the labels that decide its truth."""
        cases, labels = self.cases, require_labels(self.name, self.cases)
        if len(self.cohort) == len(self.cohort.unit_of):
            return labels[self.cohort.first_case]
        names, code = np.unique(labels, return_inverse=True)
        deciding = np.where(False if cases.positive is None else cases.positive, 2, cases.ungradable)
        return names[self.cohort.pool(deciding * len(names) + code) % len(names)]

    def column(self, column: str) -> np.ndarray:
        """A column of the label table, per unit."""
        if self.cases.is_label_column(column):
            return self.labels
        values = self.cases.columns[column]
        per_unit = values[self.cohort.first_case]
        if (per_unit[self.cohort.unit_of] != values).any():
            reason = f'{column!r} differs within a group, so unit = "group" cannot split by it'
            raise refusal(f"datasets.{self.name}: {reason}", DataError)
        return per_unit


def require_labels(dataset: str, cases: Cases) -> np.ndarray:
    if cases.labels is None:
        raise refusal(
            f"datasets.{dataset} has no labels; give `labels`, or put its images in one sub-folder per class",
            DataError,
        )
    return cases.labels


class Answers(ABC, Generic[S]):
    """Arrays are per unit of the cohort, and `units` is a mask of them."""

    material: Material
    decisions: np.ndarray  # Two models' differ where a decision flips.
    tau: dict[str, float] | None = None
    abstained: np.ndarray | None = None  # Where the model can abstain. Their `decisions` are wrong ones.

    @property
    @abstractmethod
    def truth(self) -> np.ndarray | None:
        """The decisions that the labels ask for, or None without labels."""

    @abstractmethod
    def sample(self, units: np.ndarray, prevalence: float | None = None) -> S:
        """What metrics are computed on. An ungradable unit among `units` counts as an error."""

    def worst(self, judged: S, units: np.ndarray, metric: Metric[S], class_name: str | None) -> S | None:
        """`judged`, the sample of these units, with the truths for the ungradable that harm this metric most.

        None where they are not known. The figure then passes only if the dataset leaves those units out.
        """
        return None

    @abstractmethod
    def exhibits(self, judged: S, basis: str, case_names: Sequence[str]) -> Exhibits: ...

    @abstractmethod
    def name_of(self, decision: Any) -> str: ...

    @abstractmethod
    def misfits(self) -> np.ndarray:
        """How far each unit's scores are from its truth, from 0 to 1."""

    def ungradable(self, class_name: str | None) -> np.ndarray:
        """The units whose unknown truth bears on a figure of this class, or of the whole."""
        return self.material.cohort.ungradable

    def said(self, unit: int) -> str:
        """A unit's decision in words."""
        return (
            ABSTAINED
            if self.abstained is not None and self.abstained[unit]
            else self.name_of(self.decisions[unit])
        )

    def screenings(self) -> Mapping[str, Flags]:
        """Its yes-or-no questions on the gradable units, by class. A lone one is called ""."""
        return {}

    def errors(self) -> np.ndarray:
        """How wrong each unit is, from 0 to 1."""
        return (self.decisions != self.truth).astype(float)

    def paired(self, reference: Self, units: np.ndarray) -> tuple[S, S]:
        """The reference's sample and this one, with one truth: the worst for a drop."""
        return reference.sample(units), self.sample(units)

    def flips(self, before: Self) -> np.ndarray:
        """The units that it decides otherwise than these answers do."""
        return before.decisions != self.decisions

    def flips_in_words(self, before: Self) -> str:
        """What most of them are like. There is one or more."""
        said = Counter(map(self.said, np.flatnonzero(self.flips(before)).tolist()))
        return "{1} of them to {0}".format(*said.most_common(1)[0])

    def list_flips(self, before: Self, case_names: Sequence[str]) -> Table | None:
        """Where the names of two decisions would not say what changed."""
        return None

    def at_best(self, unseen: np.ndarray) -> Self | None:
        """As if these units were decided rightly. None where nothing follows from that."""
        return None

    def missed(self) -> np.ndarray:
        """The errors that cost most, which lists of cases put first."""
        return np.zeros(len(self.decisions), bool)

    def detail(self, whole: S, metric: str, at: int | None) -> str:
        """For a figure of the whole dataset, of which more may be known than its sample holds."""
        return whole.detail(metric, at)

    def drop_detail(self, reference: Self, samples: tuple[S, S], metric: str) -> str | None:
        """Where the decisions that flip do not explain a drop."""
        return None


@dataclass(frozen=True, eq=False)
class Question:
    metrics: Mapping[str, Metric[Any]]
    usual: tuple[str, ...]  # What tables show where no limit chooses. Models are ranked by the first.
    method: str
    answers: Callable[[Material], Answers[Any]]  # Where there is no rule.
    by_group: bool = False  # Whether it can be answered once for a group.
    of_reader: Callable[[Material], Answers[Any]] | None = None  # Where the outputs are `Decisions`.
    of_decisions: bool = True  # False where the decisions only hint at what its metrics measure.
    can_flip: bool = True  # False where the answers are quantities, which two models never share exactly.
