"""Tries every combination of some rule keys, and asks what the best one gains."""

import itertools
import math
from collections.abc import Collection
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from visado.analysis import display, sweep_findings
from visado.analysis.gates import AgainstRuleGate
from visado.analysis.standing import standing
from visado.analysis.sweeping import Point, describe_setting, nested, try_point
from visado.evidence.records import Findings
from visado.evidence.study import Study
from visado.plan import fields
from visado.plan.fields import Count, Fraction, Number
from visado.plan.schema import Plan, Rule
from visado.plan.validate import check_rule
from visado.screening.rules import UndefinedError

MOST_POINTS = 2000
SHOWN = ("tp", "fp", "fn", "tn", "sensitivity", "specificity", "mcc")
METHOD = (
    "A sweep's best point is chosen on the images it is scored on, so it is apparent. Its nested value "
    "calibrates and chooses on the other folds, and is scored on the fold held out."
)


class Vary(fields.Table):
    tau: list[Fraction | dict[str, Fraction]] | None = None
    min_detections: list[Count] | None = None
    min_classes: list[Count] | None = None
    min_area: list[Annotated[Number, Field(ge=0)]] | None = None


class Gate(AgainstRuleGate):
    question = "Would another setting of the rule do better?"

    vary: Vary
    """Rule keys, each with a list of values. All combinations are tried."""
    folds: Annotated[Count, Field(ge=2, le=100)] = 5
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

    def rules(self, plan: Plan) -> list[Rule]:
        return super().rules(plan) + [self.rule_at(setting, plan) for setting in self.settings()]

    def validate_in(self, plan: Plan) -> None:
        super().validate_in(plan)
        if not self.varied or not 0 < math.prod(map(len, self.varied.values())) <= MOST_POINTS:
            raise ValueError(f"`vary` must give between 1 and {MOST_POINTS} combinations")
        for rule in self.rules(plan):
            check_rule(rule, plan)


def measure(study: Study, gate: Gate) -> Findings:
    plan, against = study.plan, gate.against or gate.rule
    study.outputs(gate.dataset)
    baseline = try_point(study, gate.dataset, {}, plan.rules[against], gate.folds)
    points, unsupported = _try_all(study, gate)
    mcc = [point.values["mcc"] for point in points]
    if np.isnan(mcc).all():
        raise UndefinedError("MCC is undefined at every point: it needs both truths and both decisions")
    best = points[np.nanargmax(mcc)]
    best_mcc, gain = best.values["mcc"], best.values["mcc"] - baseline.values["mcc"]
    honest = nested(points) or dict.fromkeys(SHOWN, np.nan)
    about: dict[str, Any] = {
        "basis": "apparent",
        "doubt": standing(study, gate.dataset)["doubt"],
        "tau": best.tau,
        "counts": {key: best.values[key] for key in SHOWN[:4]},
        "detail": f"{gate.dataset}: the best point is {best.name}; "
        f"nested cross-validation gives {display.number(honest['mcc'])}",
    }
    summary = [
        _row(f"rule {against}", baseline.values),
        _row(f"best point: {best.name} (apparent)", best.values),
        _row("best point (nested cross-validated)", honest),
    ]
    findings = Findings(
        answer=f"The best point is {best.name}, with MCC {display.number(best_mcc)} (apparent) and "
        f"{display.number(honest['mcc'])} under nested cross-validation. It gains {display.number(gain)} "
        f"on rule {against}.",
        figures=[display.exact("best_mcc", best_mcc, **about), display.exact("mcc_gain", gain, **about)],
        tables=[
            display.records_table("Best point", summary),
            display.records_table("Every point (apparent)", [_row(p.name, p.values) for p in points]),
        ],
        charts=[sweep_findings.trade_off(points, best), *sweep_findings.along_one_key(gate.varied, points)],
        limitations=unsupported,
        methods=[METHOD],
    )
    if "min_area" in gate.varied:
        sweep_findings.add_by_area(study, gate.dataset, points, findings)
    elif not plan.model.is_classifier:
        sweep_findings.add_score_against_count(study, gate.dataset, against, findings)
    return findings


def _try_all(study: Study, gate: Gate) -> tuple[list[Point], list[str]]:
    """The points in the plan's order, and why the others could not be calibrated."""
    points, unsupported = {}, []
    # By area, since the detections are filtered anew whenever it changes.
    for at, setting in sorted(enumerate(gate.settings()), key=lambda pair: pair[1].get("min_area", 0)):
        try:
            points[at] = try_point(
                study, gate.dataset, setting, gate.rule_at(setting, study.plan), gate.folds
            )
        except UndefinedError as error:
            unsupported.append(f"{gate.name}: at {describe_setting(setting)}, {error}.")
    return [points[at] for at in sorted(points)], unsupported


def _row(name: str, values: dict[str, float]) -> dict[str, Any]:
    return {"point": name} | {key: values[key] for key in SHOWN}
