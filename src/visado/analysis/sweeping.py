"""The points of a sweep, and the nested cross-validation of choosing among them."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from visado.analysis import display, screening
from visado.evidence.study import Source, Study
from visado.plan.schema import Rule
from visado.screening.rules import UndefinedError
from visado.stats import binary


class Fold(NamedTuple):
    """A point with one fold kept out of its calibration."""

    mcc_elsewhere: float
    held_out: binary.Counts


class Point(NamedTuple):
    """It keeps counts and no decisions, so that thousands fit in memory."""

    setting: dict[str, Any]
    rule: Rule
    tau: dict[str, float] | None
    values: dict[str, float]
    folds: list[Fold]  # Empty where the data cannot support them.

    @property
    def name(self) -> str:
        return describe_setting(self.setting)


def describe_setting(setting: dict[str, Any]) -> str:
    return ", ".join(f"{key} {display.describe_tau(value)}" for key, value in setting.items())


def try_point(study: Study, dataset: str, setting: dict[str, Any], rule: Rule, folds: int) -> Point:
    found = screening.outcome(study, Source(dataset), rule)
    cohort, per_fold = found.cohort, []
    units = screening.judged_units(study, dataset, cohort)
    with suppress(UndefinedError):
        fold_of = screening.folds_of(study, dataset, folds)
        decisions = [found.predicted] * folds
        if rule.calibrate is not None and rule.calibrate.on == dataset:
            decisions = screening.fold_decisions(study, dataset, rule, fold_of)[1]
        per_fold = [
            Fold(
                screening.tally(cohort, decided, units & (fold_of != fold))["mcc"],
                screening.count(cohort, decided, units & (fold_of == fold)),
            )
            for fold, decided in enumerate(decisions)
        ]
    return Point(setting, rule, found.tau, screening.tally(cohort, found.predicted, units), per_fold)


def nested(points: list[Point]) -> dict[str, float] | None:
    """Each fold is decided by the point that is best on the others. None if some fold has no best point."""
    chosen = []
    for fold in zip(*(point.folds for point in points if point.folds), strict=True):
        mcc = [candidate.mcc_elsewhere for candidate in fold]
        if np.isnan(mcc).all():
            return None
        chosen.append(fold[np.nanargmax(mcc)].held_out)
    if not chosen:
        return None
    pooled = binary.Counts(*np.sum(chosen, axis=0).tolist())
    return {**pooled._asdict(), **binary.values(pooled)}
