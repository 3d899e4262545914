"""Calibrates inside each fold, and judges the pooled decisions and the stability of tau."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from visado.analysis import display, screening, screening_findings
from visado.analysis.gates import RuleGate
from visado.analysis.standing import standing
from visado.analysis.thresholds import calibration_method, tau_cells
from visado.evidence.records import Figure, Findings, Interval, Table
from visado.evidence.study import Source, Study
from visado.plan.fields import Count
from visado.plan.schema import Plan
from visado.screening.fitting import Thresholds
from visado.stats.samples import variation

SHOWN = ("sensitivity", "specificity", "mcc")
METHOD = (
    "Folds are stratified, seeded, and never split a cluster. tau is calibrated without the fold it is "
    "judged on, and gates judge the pooled decisions. Training folds overlap, so the spread of tau across "
    "them understates its uncertainty; the bootstrap interval beside it does not."
)


class Gate(RuleGate):
    question = "Do the calibrated thresholds hold on images they were not fitted on?"
    needs_unseen_data = True

    folds: Annotated[Count, Field(ge=2, le=100)] = 5
    """The number of stratified folds."""

    def figures(self, plan: Plan) -> Collection[str]:
        return [*screening.FIGURES, "mcc_sd", "tau_cv"]

    def slices(self, figure: str, study: Study) -> Sequence[str | None]:
        return study.plan.model.findings if figure == "tau_cv" else [None]

    def validate_in(self, plan: Plan) -> None:
        super().validate_in(plan)
        if "tau_cv" in self.limited and plan.rules[self.rule].calibrate is None:
            raise ValueError(f"tau_cv needs a rule with `calibrate`; the tau of {self.rule!r} is fixed")


def measure(study: Study, gate: Gate) -> Findings:
    rule, source = study.plan.rules[gate.rule], Source(gate.dataset)
    screening.require_servable(study, gate.dataset, rule, study.outputs(gate.dataset))
    cohort, fold_of = study.cohort(gate.dataset), screening.folds_of(study, gate.dataset, gate.folds)
    stands = standing(study, gate.dataset, rule)
    findings = Findings(methods=[screening_findings.METHOD, METHOD, *calibration_method(rule)])
    if rule.calibrate is None:  # Nothing is fitted in the folds, so they do not change the basis.
        found = screening.outcome(study, source, rule)
    else:
        fitted, decided = screening.fold_decisions(study, gate.dataset, rule, fold_of)
        highest = cohort.pool(screening.scores_of(study, source, rule.min_area).top.max(axis=1))
        found = screening.Outcome(cohort, np.array(decided)[fold_of, np.arange(len(cohort))], highest)
        if study.plan.datasets[gate.dataset].role != "training":
            stands["basis"] = "cross-validated"
        _add_stability(study, gate, fitted, findings)
        if rule.calibrate.on != gate.dataset:
            findings.limitations.append(
                f"{gate.name} calibrates anew on {gate.dataset}. It judges the method of rule {gate.rule}, "
                f"and not the thresholds that it has from {rule.calibrate.on}."
            )

    units = screening.judged_units(study, gate.dataset, cohort)
    pooled = screening.assess(found, found.worst_truth, units, study.sampling(cohort))
    per_fold = [
        screening.tally(cohort, found.predicted, units & (fold_of == fold)) for fold in range(gate.folds)
    ]
    where = f"{gate.dataset}, rule {gate.rule}, out of fold"
    where += screening_findings.as_errors(cohort.ungradable[units])
    misses = screening_findings.commonest_miss(study, gate.dataset, found)
    findings.answer = screening_findings.answer(pooled, "Out of fold, it") + _least_stable(findings.figures)
    findings.figures += [
        *screening_findings.figures(pooled, where, misses, tau=found.tau, **stands),
        display.exact("mcc_sd", float(np.std([fold["mcc"] for fold in per_fold], ddof=1)), **stands),
    ]
    findings.tables[:0] = [
        screening_findings.metrics_table(study, found, pooled, stands["basis"], None),
        screening_findings.confusion_table(pooled.counts),
        _fold_table(per_fold),
    ]
    return findings


def _least_stable(figures: list[Figure]) -> str:
    varying = {f.slice: f.estimate for f in figures if f.metric == "tau_cv" and f.estimate is not None}
    if not varying:
        return ""
    name = max(varying, key=varying.__getitem__)
    return f" The least stable tau is that of {name}, with a tau_cv of {display.number(varying[name])}."


def _fold_table(per_fold: list[dict[str, float]]) -> Table:
    rows: list[dict[str, Any]] = [
        {"fold": str(number)} | {key: values[key] for key in ("tp", "fp", "fn", "tn", *SHOWN)}
        for number, values in enumerate(per_fold, 1)
    ]
    columns = {metric: [values[metric] for values in per_fold] for metric in SHOWN}
    rows.append({"fold": "mean"} | {metric: np.mean(column) for metric, column in columns.items()})
    rows.append({"fold": "SD"} | {metric: np.std(column, ddof=1) for metric, column in columns.items()})
    return display.records_table("Each fold", rows)


def _add_stability(study: Study, gate: Gate, fitted: Thresholds, findings: Findings) -> None:
    names, at_floor = study.plan.model.findings, np.all(fitted.at_floor, axis=0).tolist()
    overall = tau_cells(study, study.plan.rules[gate.rule], gate.dataset)
    rows, spread = [], {}
    for name, tau, floor, cells in zip(names, fitted.tau.T, at_floor, overall, strict=True):
        figure = _tau_cv(name, tau, floor, all(at_floor))
        findings.figures.append(figure)
        folds = {f"fold {number}": value for number, value in enumerate(tau, 1)}
        rows.append(
            {
                "class": name,
                **folds,
                "tau_cv": "at floor" if floor else figure.estimate,
                "tau, bootstrap": cells["tau"],
            }
        )
        spread[name] = Interval(estimate=tau.mean(), low=tau.min(), high=tau.max())
        if floor:
            findings.limitations.append(
                f"{gate.name}: the tau of {name} is at floor in every fold, and is left out of tau_cv."
            )
    findings.tables.append(display.records_table("tau in each fold", rows))
    bootstrap = {name: cells["tau"] for name, cells in zip(names, overall, strict=True)}
    series = [
        display.intervals("range over folds", spread),
        display.intervals("bootstrap interval", bootstrap),
    ]
    findings.charts.append(
        display.forest(
            "Uncertainty of tau", "Each tau's range over folds and its bootstrap interval.", "tau", series
        )
    )


def _tau_cv(name: str, tau: np.ndarray, at_floor: bool, all_at_floor: bool) -> Figure:
    if at_floor:
        doubt = (
            "every class's tau is at the score floor, which is no evidence of stability"
            if all_at_floor
            else None
        )
        return display.exact(
            "tau_cv", None, slice=name, at_floor=True, doubt=doubt, detail="at floor in every fold"
        )
    detail = f"tau runs from {display.number(tau.min())} to {display.number(tau.max())} over the folds"
    if np.isnan(tau).any():
        detail = f"in {np.isnan(tau).sum()} of {len(tau)} folds the data supports no threshold for {name}"
    return display.exact("tau_cv", variation(tau), slice=name, detail=detail)
