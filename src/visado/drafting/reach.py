"""Starter limits that the data could meet: a gate that even a perfect model fails is of no use."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from visado.datasets.cases import PRESENT, UNKNOWN, Cases
from visado.errors import PlanError, some
from visado.plan.model_spec import ModelSpec
from visado.stats.estimate import Sampling
from visado.stats.mask_metrics import MASK_METRICS, Marks
from visado.stats.proportions import proportion

USUAL_FLOORS = {
    "accuracy": 0.9,
    "macro_f1": 0.85,
    "sensitivity": 0.9,
    "specificity": 0.8,
    "map50": 0.5,
    "mean_dice": 0.7,
}
_STEP = 0.05


@dataclass(frozen=True)
class Reach:
    limits: dict[str, float] = field(default_factory=USUAL_FLOORS.copy)
    absent: list[str] = field(default_factory=list)  # A classifier's classes that no image has.
    ceilings: dict[str, float] = field(default_factory=dict)  # On errors in the truth's own units.

    @property
    def lowered(self) -> list[str]:
        return [figure for figure, limit in self.limits.items() if limit < USUAL_FLOORS[figure]]


def reach_of(cases: Cases, classes: Sequence[str], is_screened: bool) -> Reach:
    """`classes` are those that the labels name, if they do."""
    if cases.findings:
        return _of_weakest_class(cases)
    parts: dict[str, list[np.ndarray]] = {}  # The sets of images that each figure is a mean over.
    absent = []
    if cases.boxes is not None:
        case, label = cases.boxes.case[~cases.boxes.crowd], cases.boxes.label[~cases.boxes.crowd]
        parts["map50"] = [np.unique(case[label == own]) for own in np.unique(label)]
    if is_screened and cases.positive is not None:
        parts["sensitivity"] = [np.flatnonzero(cases.positive)]
        parts["specificity"] = [np.flatnonzero(~cases.positive & ~cases.ungradable)]
    elif classes and cases.labels is not None:
        gradable = np.flatnonzero(~cases.ungradable)
        meant = {label: cases.classes_of(label) for label in set(cases.labels[gradable].tolist())}
        if open_ended := [label for label, own in meant.items() if len(own) != 1]:
            raise PlanError(
                f"the label {some(open_ended)} is no single class; add --positive, to gate on flags"
            )
        names = np.array([meant[label][0] for label in cases.labels[gradable].tolist()])
        parts = {"accuracy": [gradable], "macro_f1": [gradable[names == own] for own in np.unique(names)]}
        absent = [name for name in classes if [name] not in meant.values()]
    if empty := [figure for figure, own in parts.items() if not (own and len(own[0]))]:
        raise PlanError(f"the data has no case on which to measure {some(empty)}")
    return _within(
        {name: np.mean([_at_best(cases, part) for part in own]) for name, own in parts.items()}, absent
    )


def reach_of_masks(cases: Cases, areas: np.ndarray, model: ModelSpec) -> Reach:
    """An ungradable image is held to be as large as the largest, and missed."""
    is_gated, is_shown = model.is_counted, areas.any(axis=0)
    if not (found := areas[:, is_gated & is_shown]).size:
        raise PlanError("no mask has any class that is not in `ignore`")
    true = np.where(cases.ungradable[:, None], areas.sum(axis=1).max(), found)
    sampling = Sampling(clusters=None if cases.groups is None else pd.factorize(cases.groups)[0])
    perfect = Marks(true, found, found, 0 * found, np.ones(len(cases)), sampling=sampling)
    absent = np.compress(is_gated & ~is_shown, model.classes).tolist()
    return _within({"mean_dice": MASK_METRICS["mean_dice"].estimate(perfect).low}, absent)


def _within(best: Mapping[str, Any], absent: list[str]) -> Reach:
    steps = {figure: max(math.floor(bound / _STEP) * _STEP, 0.01) for figure, bound in best.items()}
    return Reach(
        USUAL_FLOORS | {figure: min(USUAL_FLOORS[figure], round(own, 2)) for figure, own in steps.items()},
        absent,
    )


def _of_weakest_class(cases: Cases) -> Reach:
    each = {
        name: reach_of(
            replace(cases, positive=own == PRESENT, ungradable=own == UNKNOWN, findings={}), (), True
        )
        for name, own in cases.findings.items()
        if (own == PRESENT).any()
    }
    if not each:
        raise PlanError("no image has any of the model's classes")
    limits = {figure: min(own.limits[figure] for own in each.values()) for figure in USUAL_FLOORS}
    return Reach(limits, [name for name in cases.findings if name not in each])


def _at_best(cases: Cases, part: np.ndarray) -> float:
    """The lower bound for a model that is right on all these images, and is held wrong on the ungradable."""
    members = np.concatenate([part, np.flatnonzero(cases.ungradable)])
    clusters = None if cases.groups is None else pd.factorize(cases.groups[members])[0]
    return proportion(~cases.ungradable[members], Sampling(clusters=clusters)).low
