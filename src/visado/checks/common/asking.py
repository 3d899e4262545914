"""Puts a question to the outputs in a store: thresholds, answers, and the sample that is judged."""

from typing import Any

import numpy as np

from visado.datasets.cohort import Cohort
from visado.datasets.folds import Folds, assign_folds
from visado.errors import PlanError, UndefinedError
from visado.evidence import views
from visado.evidence.store import Store, derived
from visado.inference.passes import Source
from visado.plan.rule_spec import Rule
from visado.screening.fitting import Thresholds
from visado.screening.rules import fixed_tau
from visado.stats.metric import Sample
from visado.tasks.flagging import Screen
from visado.tasks.question import Answers, Question


def screen(store: Store, source: Source, rule: Rule) -> Screen:
    """Only the latest `min_area` is kept beside 0, since each is a copy of the detections."""
    require_servable(store, source, rule)
    screens, key = _screens(store), (source, rule.min_area)
    if key not in screens:
        for stale in [other for other in screens if other[1] and rule.min_area]:
            del screens[stale]
        screens[key] = store.task.screen(views.material(store, source, True), rule.min_area)
    return screens[key]


@derived
def _screens(_store: Store) -> dict[tuple[Source, float], Screen]:
    return {}


def require_servable(store: Store, source: Source, rule: Rule) -> None:
    if reason := store.task.unservable(rule, store.outputs(source)):
        raise PlanError(f"datasets.{source.dataset}: {reason}", public=reason)


@derived
def thresholds(store: Store, rule: Rule, reference: str | None = None) -> Thresholds:
    """A calibrated rule is fitted for each model on its own outputs."""
    classes = store.task.rule_classes
    if rule.calibrate is None:
        return Thresholds(fixed_tau(rule, classes), np.zeros(len(classes), bool))
    fitted_on = screen(store, Source(rule.calibrate.on, reference), rule)
    try:
        fitted = fitted_on.calibrate(rule, np.ones((1, len(fitted_on.material.cohort)), bool))
    except UndefinedError as reason:  # The gate that shows it may judge another dataset.
        raise UndefinedError(f"in calibration on {rule.calibrate.on}, {reason}") from None
    return Thresholds(fitted.tau[0], fitted.at_floor[0])


def tau_for(store: Store, rule: Rule, screen: Screen) -> np.ndarray:
    """Those of the rule's thresholds that a screen decides by."""
    return thresholds(store, rule).tau[np.isin(store.task.rule_classes, screen.classes)]


@derived
def folds(store: Store, dataset: str, count: int) -> Folds:
    cohort = views.material(store, Source(dataset), True).cohort
    return Folds(assign_folds(cohort, count, store.plan.visado.seed))


@derived
def answers(store: Store, source: Source, question: Question, rule: Rule | None) -> Answers[Any]:
    """A reference's own rule stands in for the one given, and a reader's decisions need none."""
    if source.reference is not None:
        reference = store.plan.references[source.reference]
        if reference.decisions is not None and question.of_reader is not None:
            return question.of_reader(views.material(store, source, question.by_group))
        if reference.rule is not None and question.by_group:
            rule = store.plan.rules[reference.rule]
    if rule is None:
        return question.answers(views.material(store, source, question.by_group))
    return screen(store, source, rule).answers(rule, thresholds(store, rule, source.reference).tau)


def judged_units(store: Store, dataset: str, cohort: Cohort) -> np.ndarray:
    """Ungradable units count, as the worst case, unless the dataset leaves them out."""
    leaves_out = store.plan.datasets[dataset].leave_out_ungradable
    return ~cohort.wholly_ungradable if leaves_out else np.ones(len(cohort), bool)


@derived
def judged_sample(
    store: Store, dataset: str, question: Question, rule: Rule | None, prevalence: float | None
) -> Sample:
    given = answers(store, Source(dataset), question, rule)
    return given.sample(judged_units(store, dataset, given.material.cohort), prevalence)


def no_worst_case(dataset: str) -> str:
    return (
        "the ungradable cases could make it worse, by an amount that is not known. "
        f"Set leave_out_ungradable = true under datasets.{dataset}, and give coverage a `min`"
    )


def as_errors(ungradable: np.ndarray) -> str:
    """Without these words, the counts under a failure would not match the user's own."""
    return f", with {ungradable.sum()} ungradable counted as wrong" if ungradable.any() else ""
