"""Tries every combination of some rule keys, and asks what the best one gains."""

import itertools
import math
from collections.abc import Collection
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from visado.analysis import display, screening
from visado.analysis.gates import AgainstRuleGate
from visado.analysis.standing import standing
from visado.decisions.rules import UndefinedError
from visado.evidence.records import Chart, Findings, Series, Table
from visado.evidence.study import Source, Study
from visado.plan import fields
from visado.plan.fields import Count, Fraction, Number
from visado.plan.schema import Plan, Rule
from visado.plan.validate import check_rule
from visado.stats.ranking import auc, auc_difference, auc_value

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


class Point(NamedTuple):
    setting: dict[str, Any]
    rule: Rule
    found: screening.Outcome
    values: dict[str, float]

    @property
    def name(self) -> str:
        return ", ".join(f"{key} {display.describe_tau(value)}" for key, value in self.setting.items())


def measure(study: Study, gate: Gate) -> Findings:
    plan = study.plan
    study.outputs(gate.dataset)
    units = screening.judged_units(study, gate.dataset, study.cohort(gate.dataset))

    def point(setting: dict[str, Any], rule: Rule) -> Point:
        found = screening.outcome(study, Source(gate.dataset), rule)
        return Point(setting, rule, found, screening.tally(found.cohort, found.predicted, units))

    baseline, points, unsupported = point({}, plan.rules[gate.against or gate.rule]), [], []
    for setting in gate.settings():
        try:
            points.append(point(setting, gate.rule_at(setting, plan)))
        except UndefinedError as error:
            unsupported.append(f"{gate.name}: at {setting}, {error}.")
    if all(np.isnan(candidate.values["mcc"]) for candidate in points):
        raise UndefinedError("MCC is undefined at every point: it needs both truths and both decisions")
    best = points[int(np.nanargmax([candidate.values["mcc"] for candidate in points]))]
    best_mcc, gain = best.values["mcc"], best.values["mcc"] - baseline.values["mcc"]
    nested = _nested(study, gate, points, units)
    about = {
        "basis": "apparent",
        "doubt": standing(study, gate.dataset)["doubt"],
        "tau": best.found.tau,
        "counts": {key: best.values[key] for key in SHOWN[:4]},
        "detail": f"{gate.dataset}: the best point is {best.name}; "
        f"nested cross-validation gives {display.number(nested['mcc'])}",
    }
    summary = [
        _row(f"rule {gate.against or gate.rule}", baseline.values),
        _row(f"best point: {best.name} (apparent)", best.values),
        _row("best point (nested cross-validated)", nested),
    ]
    findings = Findings(
        answer=f"The best point is {best.name}, with MCC {display.number(best_mcc)} (apparent) and "
        f"{display.number(nested['mcc'])} under nested cross-validation. It gains {display.number(gain)} "
        f"on rule {gate.against or gate.rule}.",
        figures=[display.exact("best_mcc", best_mcc, **about), display.exact("mcc_gain", gain, **about)],
        tables=[
            display.records_table("Best point", summary),
            display.records_table("Every point (apparent)", [_row(p.name, p.values) for p in points]),
        ],
        charts=[_trade_off(points, best), *_along_one_key(gate, points)],
        limitations=unsupported,
        methods=[METHOD],
    )
    if "min_area" in gate.varied:
        _add_area_findings(study, gate, points, findings)
    elif not plan.model.is_classifier:
        findings.tables += _score_against_count(study, gate, baseline)
    return findings


def _row(name: str, values: dict[str, float]) -> dict[str, Any]:
    return {"point": name} | {key: values[key] for key in SHOWN}


def _nested(study: Study, gate: Gate, points: list[Point], units: np.ndarray) -> dict[str, float]:
    cohort = study.cohort(gate.dataset)
    best_mcc, predicted = np.full(gate.folds, -np.inf), np.zeros(len(cohort), bool)
    try:
        fold_of = screening.folds_of(study, gate.dataset, gate.folds)
        for point in points:
            for fold, decided in enumerate(_per_fold(study, gate.dataset, point, fold_of)):
                mcc = screening.tally(cohort, decided, units & (fold_of != fold))["mcc"]
                if mcc > best_mcc[fold]:
                    best_mcc[fold] = mcc
                    predicted[fold_of == fold] = decided[fold_of == fold]
    except UndefinedError:
        best_mcc[:] = -np.inf
    return (
        screening.tally(cohort, predicted, units)
        if np.isfinite(best_mcc).all()
        else dict.fromkeys(SHOWN, np.nan)
    )


def _per_fold(study: Study, dataset: str, point: Point, fold_of: np.ndarray) -> list[np.ndarray]:
    """The point's decisions on every unit, as they are when each fold is kept out of its calibration."""
    rule = point.rule
    if rule.calibrate is None or rule.calibrate.on != dataset:
        return [point.found.predicted] * (fold_of.max() + 1)
    scores = screening.scores_of(study, Source(dataset), rule.min_area)
    fitted = screening.fold_thresholds(study, dataset, rule, fold_of)
    return [point.found.cohort.pool(scores.decide(tau, rule)) for tau in fitted.tau]


def _trade_off(points: list[Point], best: Point) -> Chart:
    def series(name: str, shown: list[Point]) -> Series:
        x, y = ([point.values[metric] for point in shown] for metric in ("specificity", "sensitivity"))
        return Series(name=name, x=list(x), y=list(y), style="points")

    return Chart(
        title="Sensitivity against specificity",
        alt=f"Each point of the sweep. The best MCC is at {best.name}.",
        x_label="specificity",
        y_label="sensitivity",
        series=[series("points", [p for p in points if p is not best]), series("best MCC", [best])],
    )


def _along_one_key(gate: Gate, points: list[Point]) -> list[Chart]:
    """Metrics against the key with the most values, the other keys held at their first."""
    key = max(gate.varied, key=lambda name: len(gate.varied[name]))
    line = _line(points, key)
    if any(isinstance(point.setting[key], dict) for point in line):
        return []
    return [_chart("Metrics", key, line, {metric: [p.values[metric] for p in line] for metric in SHOWN[4:]})]


def _line(points: list[Point], key: str) -> list[Point]:
    return [point for point in points if point.setting | {key: None} == points[0].setting | {key: None}]


def _chart(what: str, key: str, line: list[Point], curves: dict[str, list[float]]) -> Chart:
    x = [point.setting[key] for point in line]
    series = [Series(name=name, x=x, y=list(y), style="marked") for name, y in curves.items()]
    alt = f"{what} as {key} goes from {x[0]:g} to {x[-1]:g}. The tables give the values."
    return Chart(title=f"{what} against {key}", alt=alt, x_label=key, y_label=what.lower(), series=series)


def _add_area_findings(study: Study, gate: Gate, points: list[Point], findings: Findings) -> None:
    source, cohort, names = Source(gate.dataset), study.cohort(gate.dataset), study.plan.model.findings
    line, graded = _line(points, "min_area"), ~cohort.ungradable
    everything = np.bincount(screening.scores_of(study, source, 0).found.label, minlength=len(names))
    scores = [screening.scores_of(study, source, point.rule.min_area) for point in line]
    by_area = {
        "Detections removed": [everything - np.bincount(s.found.label, minlength=len(names)) for s in scores]
    }
    if line[0].rule.calibrate:
        by_area["tau"] = [screening.thresholds(study, point.rule).tau for point in line]
        by_area["Class AUC"] = [
            np.array([auc_value(cohort.truth[graded], top) for top in cohort.pool(s.top)[graded].T])
            for s in scores
        ]
    for what, values in by_area.items():
        rows = [[point.setting["min_area"], *row] for point, row in zip(line, values, strict=True)]
        findings.tables.append(Table(title=f"{what} by min_area", columns=["min_area", *names], rows=rows))
        curves = dict(zip(names, np.transpose(values).tolist(), strict=True))
        findings.charts.append(_chart(what, "min_area", line, curves))


def _score_against_count(study: Study, gate: Gate, baseline: Point) -> list[Table]:
    scores = screening.scores_of(study, Source(gate.dataset), baseline.rule.min_area)
    if scores.found.top_only:
        return []
    cohort = baseline.found.cohort
    graded = ~cohort.ungradable
    truth, sampling = cohort.truth[graded], study.sampling(cohort).select(graded)
    highest = baseline.found.score[graded]
    count = cohort.pool(scores.counted(screening.thresholds(study, baseline.rule).tau))[graded]
    difference, p = auc_difference(truth, count, highest, sampling)
    rows: list[list[Any]] = [
        ["highest score", display.cell(auc(truth, highest, sampling)), ""],
        [
            f"count at the tau of rule {gate.against or gate.rule}",
            display.cell(auc(truth, count, sampling)),
            "",
        ],
        ["count minus highest score", display.cell(difference), p],
    ]
    return [
        Table(title="AUC by highest score and by count", columns=["ranked by", "auc", "paired p"], rows=rows)
    ]
