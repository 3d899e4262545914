"""What no single gate shows: the rules, the cohorts and the models side by side."""

from contextlib import suppress
from typing import Any

import numpy as np

from visado.analysis import classes, display, screening
from visado.analysis.standing import standing
from visado.analysis.thresholds import describe_rule, tau_notes
from visado.errors import VisadoError
from visado.evidence.records import Chart, Findings, Provenance, Table
from visado.evidence.study import Source, Study
from visado.screening.rules import UndefinedError
from visado.stats import multiclass

SHOWN = ("sensitivity", "specificity", "ppv", "npv", "mcc")
JOINT_FPR = "A rule's joint false positive rate is 1 minus its specificity."


def overview(study: Study, provenance: Provenance) -> Findings:
    plan = study.plan
    findings = Findings()
    loaded = [
        name for name in plan.datasets if Source(name) in study.known_outputs and study.unseen(name) is None
    ]
    rules = usable_rules(study)
    rows = []
    for dataset in (name for name in loaded if plan.datasets[name].is_binary):
        for rule in rules:
            with suppress(VisadoError, UndefinedError):  # A gate that needs it has reported the cause.
                rows.append(_rule_row(study, dataset, rule))
    if rules:
        findings.tables.append(_thresholds(study, rules))
        findings.limitations = [note for rule in rules for note in tau_notes(study, rule)]
    if len(rows) > 1:
        findings.tables.append(display.records_table("Rules side by side", rows, JOINT_FPR))
    cohorts = {
        f"{row['rule']} on {row['dataset']}": row
        for row in sorted(rows, key=lambda r: rules.index(r["rule"]))
    }
    if len({row["dataset"] for row in rows}) > 1:
        findings.charts.append(_cohorts(cohorts, ["sensitivity", "specificity"]))
    if plan.model.is_classifier:
        with suppress(VisadoError):
            _add_classifiers(study, loaded, provenance, findings)
    elif plan.references:
        _add_detectors(study, loaded, provenance, findings)
    return findings


def usable_rules(study: Study) -> list[str]:
    """The rules whose thresholds are known without running anything more."""
    usable = []
    for name, rule in study.plan.rules.items():
        if rule.calibrate is None or Source(rule.calibrate.on) in study.known_outputs:
            with suppress(VisadoError, UndefinedError):
                screening.thresholds(study, rule)
                usable.append(name)
    return usable


def _rule_row(study: Study, dataset: str, name: str) -> dict[str, Any]:
    rule = study.plan.rules[name]
    assessed = study.once(screening.assess_rule, dataset, rule, None)
    stands = standing(study, dataset, rule)
    row = {
        "rule": name,
        "dataset": dataset,
        "basis": stands["basis"] + (", with leakage" if stands["doubt"] else ""),
    }
    return row | {metric: display.cell(assessed.estimates[metric]) for metric in SHOWN}


def _thresholds(study: Study, names: list[str]) -> Table:
    rows = []
    for name in names:
        rule = study.plan.rules[name]
        fitted = screening.thresholds(study, rule)
        cells = [f"{tau:.3f} (at floor)" if floor else tau for tau, floor in zip(*fitted, strict=True)]
        rows.append([name, describe_rule(rule), *cells])
    note = "Rounded for reading. operating_points.toml has calibrated thresholds at full precision."
    return Table(
        title="Rules and their tau",
        columns=["rule", "definition", *study.plan.model.findings],
        rows=rows,
        note=note,
    )


def _cohorts(rows: dict[str, dict[str, Any]], metrics: list[str]) -> Chart:
    series = [
        display.intervals(metric, {name: row[metric] for name, row in rows.items()}) for metric in metrics
    ]
    return display.forest(
        "Cohorts compared", f"{' and '.join(metrics)} on each dataset, never pooled.", "value", series
    )


def _models_on(study: Study, dataset: str) -> list[str | None]:
    return [name for name in (None, *study.plan.references) if Source(dataset, name) in study.known_outputs]


def _add_classifiers(study: Study, loaded: list[str], provenance: Provenance, findings: Findings) -> None:
    cohorts = {}
    for dataset in loaded:
        models = _models_on(study, dataset)
        if study.cases(dataset).labels is None or len(loaded) + len(models) < 3:
            continue
        cases, rows = np.flatnonzero(~study.cases(dataset).ungradable), []
        cohort = study.image_cohort(dataset, cases)
        for name in models:
            values = classes.probabilities(study.outputs(dataset, name))[cases]
            estimates = multiclass.estimates(
                classes.true_classes(study, dataset, cases, values), values, study.sampling(cohort)
            )
            figures = {metric: display.cell(estimates[metric, None]) for metric in ("macro_f1", "accuracy")}
            rows.append(_model_row(study, provenance, name, figures))
        cohorts[dataset] = rows[0]
        if len(rows) > 1:
            findings.tables.append(_ranking(dataset, rows, "macro_f1"))
    if len(cohorts) > 1:
        findings.charts.append(_cohorts(cohorts, ["macro_f1", "accuracy"]))


def _add_detectors(study: Study, loaded: list[str], provenance: Provenance, findings: Findings) -> None:
    compared = {(g.dataset, g.rule) for g in study.plan.gates.values() if g.references(study.plan) and g.rule}
    for dataset, rule in sorted(compared):
        if dataset not in loaded or not study.plan.datasets[dataset].is_binary:
            continue
        with suppress(VisadoError, UndefinedError):
            rows = []
            for name in _models_on(study, dataset):
                found = screening.outcome(study, Source(dataset, name), study.plan.rules[rule])
                assessed = screening.assess(
                    found, found.cohort.truth, ~found.cohort.ungradable, study.sampling(found.cohort)
                )
                figures = {metric: display.cell(assessed.estimates[metric]) for metric in ("mcc", *SHOWN[:2])}
                rows.append(_model_row(study, provenance, name, figures))
            findings.tables.append(_ranking(f"{dataset}, rule {rule}", rows, "mcc"))


def _model_row(
    study: Study, provenance: Provenance, name: str | None, figures: dict[str, Any]
) -> dict[str, Any]:
    role = name or "candidate"
    size = next((model.size_mb for model in provenance.models if model.role == role), "")
    timed = (
        taken["ms" if name is None else "reference_ms"]
        for key, taken in study.observations.items()
        if key.startswith("timings of ") and name in (None, taken["against"])
    )
    return {"model": role, **figures, "size_mb": size, "median_ms": next(map(np.median, timed), "")}


def _ranking(where: str, rows: list[dict[str, Any]], metric: str) -> Table:
    ranked = sorted(rows, key=lambda row: -(row[metric].estimate or 0))
    note = "A model has a latency only if a latency gate times it."
    return display.records_table(f"Models ranked by {metric} on {where}", ranked, note)
