"""The experiments' fixtures, and running an experiment on any store: an archive, a sample or a live run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from visado.checks.check import Check, checks_of
from visado.checks.common import asking
from visado.checks.common.bases import QuestionCheck
from visado.datasets.folds import USUAL_FOLDS, Folds
from visado.errors import PlanError, UndefinedError
from visado.evidence.store import Store
from visado.exhibits.parts import Figure
from visado.experiments.entries import Entry
from visado.experiments.limits import Limit, undefined
from visado.experiments.marks import experiment_of
from visado.inference.passes import Source
from visado.plan.rule_spec import Rule
from visado.stats.metric import Metric, Sample
from visado.tasks.flagging import Screen


@dataclass(frozen=True)
class Fixtures:
    """Each attribute is the fixture of that name, after `visado_`."""

    store: Store
    entry: Entry
    record: Callable[[Figure], bool]

    @property
    def gate(self) -> Check:
        return checks_of(self.store.plan)[self.entry.gate]

    @property
    def limit(self) -> Limit:
        return Limit(self.store, self.entry, self.record)

    @property
    def rule(self) -> Rule:
        if (rule := self.gate.own_rule(self.store.plan)) is None:
            raise PlanError(f"gates.{self.gate.name}: its test needs a `rule`")
        return rule

    @property
    def screen(self) -> Screen:
        return asking.screen(self.store, Source(self.gate.dataset), self.rule)

    @property
    def folds(self) -> Folds:
        return asking.folds(self.store, self.gate.dataset, getattr(self.gate, "folds", USUAL_FOLDS))

    @property
    def sample(self) -> Sample:
        return self._asking.sample_for(self.store, self.entry.metric, self.entry.slice)

    @property
    def metric(self) -> Metric[Any]:
        if (metric := self._asking.metric(self.entry.metric, self.store.plan)) is None:
            raise PlanError(
                f"gates.{self.gate.name}: {self._asking.why_not(self.entry.metric, self.store.plan)}"
            )
        return metric

    @property
    def _asking(self) -> QuestionCheck:
        """A custom gate asks what a metrics gate with its keys would."""
        gate = self.gate
        return gate if isinstance(gate, QuestionCheck) else QuestionCheck.model_construct(**dict(gate))


def figure_of(store: Store, entry: Entry) -> Figure | None:
    """What the entry's experiment asserts on this store. None if there is none, or it asserts nothing."""
    test = experiment_of(checks_of(store.plan)[entry.gate], entry.metric, store.plan)
    if test is None:
        return None
    asserted: list[Figure] = []

    def record(figure: Figure) -> bool:
        asserted.append(figure)
        return True

    fixtures, code = Fixtures(store, entry, record), test.__code__
    try:
        test(
            *(
                getattr(fixtures, name.removeprefix("visado_"))
                for name in code.co_varnames[: code.co_argcount]
            )
        )
    except UndefinedError as reason:
        return undefined(store, entry, reason)
    return asserted[0] if asserted else None
