"""Some images of a failing gate, and how wrong a set of outputs is on them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from visado.checks.check import checks_of
from visado.checks.common import asking
from visado.checks.common.bases import QuestionCheck
from visado.errors import UndefinedError
from visado.evidence.records import Result
from visado.evidence.store import Store
from visado.experiments.entries import sliced
from visado.experiments.replay import figure_of
from visado.inference.passes import Source
from visado.plan.rule_spec import Rule
from visado.plan.schema import Plan
from visado.screening.rules import shipped
from visado.tasks.flagging import named_tau
from visado.tasks.outputs import Outputs
from visado.tasks.question import Answers


class Trials:
    """`cases` ascend. The run's store is only read: every trial is measured in a store of its own."""

    def __init__(self, store: Store, failures: list[Result], cases: np.ndarray) -> None:
        gate = checks_of(store.plan)[failures[0].gate]
        assert isinstance(gate, QuestionCheck)
        self.failures, self.cases, self.gate, self.task = failures, cases, gate, store.task
        self.question = gate.asks(store.plan)
        self.labelled = replace(store.cases(gate.dataset).of(cases), groups=None, excluded=[])
        self.against = next(iter(gate.references()), None)
        self.reference = store.outputs(Source(gate.dataset, self.against)).of(cases) if self.against else None
        self._store = store

    def values(self, outputs: Outputs) -> list[float | None]:
        """What the gate's own experiments would find, for each failure."""
        scratch = self._scratch(outputs)
        failed = {failure.metric for failure in self.failures}
        entries = {entry.key: entry for figure in failed for entry in sliced(scratch, self.gate, figure)}
        figures = (f.key in entries and figure_of(scratch, entries[f.key]) for f in self.failures)
        return [figure.estimate if figure else None for figure in figures]

    def decisions(self, outputs: Outputs) -> np.ndarray:
        return self._answers(outputs).decisions

    @cached_property
    def truth(self) -> np.ndarray | None:
        """The decisions that the labels ask for."""
        if self._store.has(source := Source(self.gate.dataset)):  # Tallies are where true masks show.
            return self._answers(self._store.outputs(source).of(self.cases)).truth
        blanks = [self.task.blank()] * len(self.cases)
        return self._answers(self.task.collect(blanks, np.ones((len(blanks), 2), int))).truth

    @cached_property
    def wanted(self) -> np.ndarray:
        """The decisions that the gate asks for: the reference's, or else the labels'."""
        wanted = self.truth if self.reference is None else self.decisions(self.reference)
        assert wanted is not None
        return wanted

    def flips(self, outputs: Outputs) -> np.ndarray:
        assert self.reference is not None
        return self._answers(outputs).flips(self._answers(self.reference))

    def errors(self, outputs: Outputs) -> np.ndarray:
        """One number in 0..1 per image, of the kind that the gate is about."""
        if self.reference is not None:
            return self.task.differences(self.reference, outputs, self._store.plan.spec(self.against))
        # Some figures can fail while every decision is right.
        of_values = all(self.question.metrics[failure.metric].reads == "values" for failure in self.failures)
        return self._answers(outputs).misfits() if of_values else self._answers(outputs).errors()

    def fine_errors(self, outputs: Outputs) -> np.ndarray:
        """Scores tell remedies apart where decisions tie. They are no proof: mere sharpening helps them."""
        if self.reference is not None:
            return self.errors(outputs)
        return (self.errors(outputs) + self._answers(outputs).misfits()) / 2

    def _answers(self, outputs: Outputs) -> Answers[Any]:
        scratch, source = self._scratch(outputs), Source(self.gate.dataset)
        rule = self.gate.own_rule(self._plan) if self.question.of_decisions else None
        try:
            return asking.answers(scratch, source, self.question, rule)
        except UndefinedError:  # No tau can be fitted on these outputs, so none flags an image.
            return asking.answers(scratch, source, self.question, Rule.model_construct(tau=np.inf))

    @cached_property
    def _plan(self) -> Plan:
        plan, name = self._store.plan, self.gate.dataset
        return plan.model_copy(
            update={
                "datasets": {name: plan.datasets[name].model_copy(update={"unit": "image"})},
                "rules": {key: self._rule(rule) for key, rule in plan.rules.items() if key == self.gate.rule},
                "gates": {self.gate.name: self.gate},
            }
        )

    def _rule(self, rule: Rule) -> Rule:
        """A tau fitted on broken outputs says nothing: take the reference's, or fit one on the sample."""
        update: dict[str, object] = {"fitted_on": None}
        if rule.calibrate and self.against:
            tau = shipped(asking.thresholds(self._store, rule, self.against).tau)
            update |= {"calibrate": None, "tau": named_tau(self.task.rule_classes, tau)}
        elif rule.calibrate:
            update["calibrate"] = rule.calibrate.model_copy(
                update={"on": self.gate.dataset, "confidence": None}
            )
        return rule.model_copy(update=update)

    def _scratch(self, outputs: Outputs) -> Store:
        name, both = self.gate.dataset, {Source(self.gate.dataset): outputs}
        if self.reference is not None:
            both[Source(name, self.against)] = self.reference
        return Store(self._plan, {name: self.labelled}, {name: list(map(str, self.cases))}, both)
