"""The points of a sweep, and the nested cross-validation of choosing among them."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from visado.checks.common import asking
from visado.errors import UndefinedError
from visado.evidence.store import Store, derived
from visado.exhibits.numbers import describe_tau
from visado.inference.passes import Source
from visado.plan.rule_spec import Rule
from visado.stats import binary
from visado.stats.flag_metrics import FLAG_METRICS, RULE_AUC, Flags
from visado.stats.metric import Metric
from visado.stats.ranking import auc_value
from visado.tasks.flagging import Flagged


class PointInFold(NamedTuple):
    """A point with one fold kept out of its calibration."""

    mcc_elsewhere: float
    held_out: binary.Counts


class Point(NamedTuple):
    """It keeps counts and no decisions, so that thousands fit in memory."""

    setting: dict[str, Any]
    rule: Rule
    tau: dict[str, float] | None
    values: dict[str, float]
    folds: list[PointInFold]  # Empty where the data cannot support them.

    @property
    def name(self) -> str:
        return describe_setting(self.setting)

    @property
    def mcc(self) -> float:
        return self.values["mcc"]


def describe_setting(setting: dict[str, Any]) -> str:
    return ", ".join(f"{key} {describe_tau(value)}" for key, value in setting.items())


def try_point(
    store: Store, dataset: str, setting: dict[str, Any], rule: Rule, count: int, class_name: str | None
) -> Point:
    screen, per_fold = asking.screen(store, Source(dataset), rule).of(class_name), []
    tau = asking.tau_for(store, rule, screen)
    given, units = screen.answers(rule, tau), asking.judged_units(store, dataset, screen.material.cohort)
    with suppress(UndefinedError):
        folds, by_fold = asking.folds(store, dataset, count), [given] * count
        if rule.calibrate is not None and rule.calibrate.on == dataset:
            by_fold = [screen.answers(rule, own) for own in screen.calibrate(rule, folds.training).tau]
        per_fold = [
            PointInFold(decided.tally(units & ~fold)["mcc"], decided.counts(units & fold))
            for fold, decided in zip(folds.held_out, by_fold, strict=True)
        ]
    known = _known_areas(store, dataset, rule.min_area, class_name)
    if (key := None if given.over_tau is None else tau.tobytes()) not in known or None not in known:
        known[None], known[key] = (_area(given, units, metric) for metric in (FLAG_METRICS["auc"], RULE_AUC))
    areas = {"auc": known[None], "rule_auc": known[key]}
    return Point(setting, rule, given.tau, given.tally(units) | areas, per_fold)


@derived
def _known_areas(_store: Store, *_scores: object) -> dict[bytes | None, float]:
    """By tau, or None for one tau. Most points rank the images alike."""
    return {}


def _area(given: Flagged, units: np.ndarray, metric: Metric[Flags]) -> float:
    sample = given.sample(units)
    if given.material.cohort.ungradable[units].any():
        sample = given.worst(sample, units, metric, None) or sample
    return auc_value(sample.truth, sample.rule_score if metric is RULE_AUC else sample.score)


def best_of(points: list[Point]) -> Point:
    """The first with the highest MCC."""
    if np.isnan(mcc := [point.mcc for point in points]).all():
        raise UndefinedError("MCC is undefined at every point: it needs both truths and both decisions")
    return points[np.nanargmax(mcc)]


def nested(points: list[Point]) -> dict[str, float] | None:
    """Each fold is decided by the point that is best on the others. None if some fold has no best point."""
    chosen = []
    for fold in zip(*(point.folds for point in points if point.folds), strict=True):
        mcc = [candidate.mcc_elsewhere for candidate in fold]
        if np.isnan(mcc).all():
            return None
        chosen.append(fold[np.nanargmax(mcc)].held_out)
    return binary.tally(binary.Counts(*np.sum(chosen, axis=0).tolist())) if chosen else None
