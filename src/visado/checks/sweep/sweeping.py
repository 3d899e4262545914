"""Tries every combination of some rule keys, and asks what the best one gains."""

import itertools
import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from visado.checks.check import About, Slice
from visado.checks.common.bases import TuningCheck
from visado.checks.common.rule_keys import check_rule
from visado.checks.common.standing import has_tau_of, standing
from visado.checks.sweep import sweep_exhibits
from visado.checks.sweep.points import Point, best_of, describe_setting, nested, try_point
from visado.datasets.folds import USUAL_FOLDS
from visado.errors import UndefinedError
from visado.evidence.store import Store, derived
from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Exhibits, Figure
from visado.plan import fields
from visado.plan.fields import Count, FoldCount, Fraction, Number
from visado.plan.rule_spec import Rule
from visado.plan.schema import Plan

MAX_COMBINATIONS = 2000
POINT_FIGURES = ("tp", "fp", "fn", "tn", "sensitivity", "specificity", "ppv", "npv", "youden_j", "mcc")
AUCS = ("auc", "rule_auc")
EVERY_POINT = "Every point (apparent)"
METHOD = (
    "A sweep's best point is chosen on the images it is scored on, so it is apparent. Its nested value "
    "calibrates and chooses on the other folds, and is scored on the fold held out. auc ranks by the highest "
    "score, which only min_area changes; rule_auc by the highest score over its class's tau."
)


class Vary(fields.Section):
    tau: list[Fraction | dict[str, Fraction]] | None = None
    min_detections: list[Count] | None = None
    min_classes: list[Count] | None = None
    min_area: list[Annotated[Number, Field(ge=0)]] | None = None


class SweepCheck(TuningCheck):
    question = "Would another setting of the rule do better?"
    experiments = "visado.suite.test_sweep"

    vary: Vary
    """Rule keys, each with a list of values. All combinations are tried."""
    folds: FoldCount = USUAL_FOLDS
    """For the nested cross-validation of the best point."""

    @property
    def varied(self) -> dict[str, list[Any]]:
        return self.vary.model_dump(exclude_none=True)

    def settings(self) -> list[dict[str, Any]]:
        varied = self.varied
        return [dict(zip(varied, values, strict=True)) for values in itertools.product(*varied.values())]

    def rule_at(self, setting: dict[str, Any], plan: Plan) -> Rule:
        return plan.rules[self.rule].model_copy(
            update=setting | ({"calibrate": None} if "tau" in setting else {})
        )

    def figures(self, plan: Plan) -> Collection[str]:
        return ["best_mcc", "mcc_gain"]

    def slices(self, figure: str, store: Store) -> Sequence[Slice]:
        return [Slice(class_name=name) for name in store.task.screened]

    def rules(self, plan: Plan) -> list[Rule]:
        return super().rules(plan) + [self.rule_at(setting, plan) for setting in self.settings()]

    def validate_in(self, plan: Plan) -> None:
        super().validate_in(plan)
        if not self.varied or not 0 < math.prod(map(len, self.varied.values())) <= MAX_COMBINATIONS:
            raise ValueError(f"`vary` must give between 1 and {MAX_COMBINATIONS} combinations")
        for rule in self.rules(plan):
            check_rule(rule, plan)

    def points(self, store: Store, class_name: str | None = None) -> list[Point]:
        return _try_all(store, self, class_name)[0]

    def chose(self, store: Store, rule: Rule) -> bool:
        for name in store.task.screened:
            with suppress(UndefinedError):  # A class with no best point says nothing of the others.
                if self._chose(store, rule, name):
                    return True
        return False

    def _chose(self, store: Store, rule: Rule, class_name: str | None) -> bool:
        """By the best point's tau, or by its other values where they are not the defaults."""
        best, chosen = (
            best_of(self.points(store, class_name)).rule,
            {k for k, v in self.varied.items() if len(v) > 1},
        )
        is_tau_from_here = "tau" in chosen or (best.calibrate and best.calibrate.on == self.dataset)
        if is_tau_from_here and has_tau_of(store, rule, best, class_name):
            return True
        own, picked = (
            each.model_dump(include=chosen - {"tau"}, exclude_defaults=True) for each in (rule, best)
        )
        return bool(picked) and own == picked

    def baseline(self, store: Store, class_name: str | None = None) -> Point:
        """The rule that the best point must beat."""
        rule = store.plan.rules[self.against or self.rule]
        return try_point(store, self.dataset, {}, rule, self.folds, class_name)

    def about(self, store: Store, figure: str, part: Slice) -> About:
        best, honest = best_of(self.points(store, part.class_name)), self._nested(store, part.class_name)
        return {
            "basis": "apparent",
            "doubt": standing(store, self.dataset)["doubt"],
            "tau": best.tau,
            "counts": {key: best.values[key] for key in POINT_FIGURES[:4]},
            "detail": f"{self.dataset}: the best point is {best.name}; "
            f"nested cross-validation gives {number(honest['mcc'])}",
        }

    def describe(self, store: Store, figures: list[Figure]) -> Exhibits:
        each = [display.about_class(name, self._describe(store, name)) for name in store.task.screened]
        return Exhibits(
            answer=" ".join(own.answer for own in each),
            conclusion=" ".join(own.conclusion for own in each if own.conclusion),
            tables=[table for own in each for table in own.tables],
            charts=[chart for own in each for chart in own.charts],
            limitations=list(dict.fromkeys(note for own in each for note in own.limitations)),
            methods=[METHOD],
        )

    def _describe(self, store: Store, class_name: str | None) -> Exhibits:
        against, (points, unsupported) = self.against or self.rule, _try_all(store, self, class_name)
        every = [_row(point.name, point.values) for point in points]
        try:
            baseline, best = self.baseline(store, class_name), best_of(points)
        except UndefinedError as error:
            if class_name is None:
                raise
            tables = [display.records_table(EVERY_POINT, every)] if every else []  # The others keep theirs.
            return Exhibits(answer=f"No point is best. {error}.", tables=tables, limitations=unsupported)
        honest = self._nested(store, class_name)
        summary = [
            _row(f"rule {against}", baseline.values),
            _row(f"best point: {best.name} (apparent)", best.values),
            _row("best point (nested cross-validated)", honest),
        ]
        exhibits = Exhibits(
            answer=f"The best point is {best.name}, with MCC {number(best.mcc)} (apparent) and "
            f"{number(honest['mcc'])} under nested cross-validation. "
            f"It gains {number(best.mcc - baseline.mcc)} on rule {against}.",
            conclusion=sweep_exhibits.whether_it_helps(self.varied, self.against, baseline, points),
            tables=[
                display.records_table("Best point", summary),
                display.records_table(EVERY_POINT, every),
            ],
            charts=[
                *sweep_exhibits.along_one_key(self.varied, points),
                sweep_exhibits.trade_off(points, best),
            ],
            limitations=unsupported,
        )
        if class_name is not None:
            return exhibits
        if "min_area" in self.varied:
            sweep_exhibits.add_by_area(store, self.dataset, points, exhibits)
        else:
            sweep_exhibits.add_score_against_count(store, self.dataset, against, exhibits)
        return exhibits

    def _nested(self, store: Store, class_name: str | None) -> dict[str, float]:
        return nested(self.points(store, class_name)) or dict.fromkeys(POINT_FIGURES, np.nan)


@derived
def _try_all(store: Store, gate: SweepCheck, class_name: str | None) -> tuple[list[Point], list[str]]:
    """The points in the plan's order, and why the others could not be calibrated."""
    points, unsupported = {}, []
    # By area, since the detections are filtered anew whenever it changes.
    for at, setting in sorted(enumerate(gate.settings()), key=lambda pair: pair[1].get("min_area", 0)):
        try:
            points[at] = try_point(
                store, gate.dataset, setting, gate.rule_at(setting, store.plan), gate.folds, class_name
            )
        except UndefinedError as error:
            unsupported.append(f"{gate.name}: at {describe_setting(setting)}, {error}.")
    return [points[at] for at in sorted(points)], unsupported


def _row(name: str, values: dict[str, float]) -> dict[str, Any]:
    return {"point": name} | {key: values.get(key, "") for key in (*POINT_FIGURES, *AUCS)}
