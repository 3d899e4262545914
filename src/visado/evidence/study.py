"""Everything that a check may ask about a run. An archive holds exactly this, so checks run on both."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.cohort import Cohort, build_cohort
from visado.errors import VisadoError
from visado.evidence.records import Findings
from visado.plan.gate import Gate
from visado.plan.schema import Plan
from visado.screening.rules import UndefinedError
from visado.stats.estimate import Sampling
from visado.tasks.outputs import Outputs

if TYPE_CHECKING:
    from visado.evidence.live import LiveStudy

P = ParamSpec("P")
T = TypeVar("T")
G = TypeVar("G", bound=Gate)

UNSEEN = ""  # The digest of an image that a run cut short never opened.
CUT_SHORT = "The run was cut short: a gate fails even if every remaining image is right."


class Source(NamedTuple):
    """One model's outputs on one dataset, or on a perturbed sample of it."""

    dataset: str
    reference: str | None = None
    perturbation: tuple[str, float] | None = None
    sample: int | None = None


class Study:
    """This class answers from what it holds. `LiveStudy` also reads files and runs models."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.known_cases: dict[str, Cases] = {}
        self.known_digests: dict[str, list[str]] = {}
        self.known_outputs: dict[Source, Outputs] = {}
        self.observations: dict[str, Any] = {}
        self.notes: list[str] = []  # For the terminal only, so they may name files.
        self._answers: dict[tuple[Callable, str], Any] = {}

    def once(self, function: Callable[Concatenate[Any, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """`function(self, ...)`, computed at most once a run, whether it returns or refuses."""
        key = function, repr((args, kwargs))
        if key not in self._answers:
            try:
                self._answers[key] = function(self, *args, **kwargs)
            except (VisadoError, UndefinedError) as error:
                self._answers[key] = error
        if isinstance(answer := self._answers[key], Exception):
            raise answer
        return answer

    def as_it_stands(self) -> Study:
        """A view that answers only from what is known by now."""
        view = Study(self.plan)
        vars(view).update({name: vars(self)[name] for name in vars(view)})
        return view

    def findings(self, measure: Callable[[Study, G], Findings], gate: G) -> Findings:
        """What a check finds for a gate. Where the data cannot support it, there are no figures."""
        try:
            return self.once(measure, gate)
        except UndefinedError as reason:
            return Findings(answer=f"Undefined on {gate.dataset}: {reason}.")

    def cases(self, dataset: str) -> Cases:
        return _held(self.known_cases, dataset)

    def digests(self, dataset: str) -> list[str] | None:
        """The SHA-256 of each image file, or None for a dataset without images."""
        return None if self.plan.datasets[dataset].images is None else _held(self.known_digests, dataset)

    def load(self, sources: Sequence[Source]) -> list[Outputs]:
        """Sources of one dataset and sample. In a run cut short, unseen images have empty outputs."""
        return [_held(self.known_outputs, source) for source in sources]

    def observe(self, key: str, take: Callable[[LiveStudy], Any]) -> Any:
        """A measurement that needs the model or the images, as JSON. It is taken once and archived."""
        return self.observed(key)

    def observed(self, key: str) -> Any:
        return _held(self.observations, key)

    def outputs(self, dataset: str, reference: str | None = None) -> Outputs:
        """The candidate's outputs, or a reference's, on every image."""
        (outputs,) = self.load([Source(dataset, reference)])
        if self.unseen(dataset) is not None:
            raise VisadoError(CUT_SHORT, CUT_SHORT)
        return outputs

    def unseen(self, dataset: str) -> np.ndarray | None:
        """Which images were never opened, if the pass was cut short."""
        digests = self.known_digests.get(dataset, [])
        return np.array([digest == UNSEEN for digest in digests]) if UNSEEN in digests else None

    def cohort(self, dataset: str, sample: int | None = None) -> Cohort:
        return self.once(_cohort, dataset, sample)

    def image_cohort(self, dataset: str, cases: np.ndarray) -> Cohort:
        """These cases one by one, whatever the dataset's `unit`."""
        return _cohort_of(self, dataset, cases, by_group=False)

    def sampling(self, cohort: Cohort | None = None) -> Sampling:
        settings = self.plan.visado
        return Sampling(settings.confidence, settings.seed, None if cohort is None else cohort.clusters)

    def order(self, dataset: str) -> np.ndarray:
        """A seeded order of the cases, any stretch of which holds the labels in proportion."""
        return self.once(_mixed_order, dataset)

    def sample(self, dataset: str, size: int | None) -> np.ndarray:
        """Ascending cases: a seeded, stratified sample, or all of them for None."""
        return np.sort(self.order(dataset)[:size])

    def case_names(self, dataset: str) -> list[str]:
        """What a report calls each case: a short content hash, or its row in the label table."""
        return self.once(_case_names, dataset)


def _held(known: dict[Any, T], key: Any) -> T:
    if key not in known:
        raise VisadoError(f"{key} was not recorded", "It was not recorded.")
    return known[key]


def _cohort(study: Study, dataset: str, sample: int | None) -> Cohort:
    return _cohort_of(
        study, dataset, study.sample(dataset, sample), study.plan.datasets[dataset].unit == "group"
    )


def _cohort_of(study: Study, dataset: str, kept: np.ndarray, by_group: bool) -> Cohort:
    digests = study.digests(dataset)
    distinct = None if digests is None else [digests[case] or str(case) for case in kept]
    return build_cohort(study.cases(dataset), kept, distinct, by_group)


def _mixed_order(study: Study, dataset: str) -> np.ndarray:
    cases = study.cases(dataset)
    shuffled = np.random.RandomState(study.plan.visado.seed).permutation(len(cases))
    if cases.labels is None:
        return shuffled
    _, label, sizes = np.unique(cases.labels[shuffled], return_inverse=True, return_counts=True)
    rank = np.empty(len(cases))
    rank[np.argsort(label, kind="stable")] = np.concatenate([np.arange(size) / size for size in sizes])
    return shuffled[np.argsort(rank, kind="stable")]


def _case_names(study: Study, dataset: str) -> list[str]:
    rows = study.cases(dataset).rows.tolist()
    digests = study.digests(dataset) or [UNSEEN] * len(rows)
    return [digest[:10] or f"row {row}" for digest, row in zip(digests, rows, strict=True)]
