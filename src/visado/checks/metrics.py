"""Accuracy under a fixed or calibrated rule, overall or per value of a column."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from visado.analysis import classes, display, screening, screening_findings
from visado.analysis.gates import DecisionGate
from visado.analysis.standing import standing
from visado.analysis.units import is_label_column, unit_column
from visado.datasets.spelling import fold
from visado.errors import PlanError
from visado.evidence.records import Figure, Findings, Support
from visado.evidence.study import CUT_SHORT, Source, Study
from visado.plan.fields import Number
from visado.plan.schema import Plan
from visado.stats import multiclass
from visado.stats.proportions import proportion

MOST_SLICES = 200


class Gate(DecisionGate):
    question = "Is the model accurate enough?"
    needs_unseen_data = True
    refuses_early = True

    by: str | None = None
    """A column of the label table: one result per value."""
    prevalence: Annotated[Number, Field(gt=0, lt=1)] | None = None
    """Restates ppv, npv and mcc for a population with this share of positives."""

    def figures(self, plan: Plan) -> Collection[str]:
        return [*self.metrics(plan), "coverage"]

    def columns(self) -> list[str]:
        return [] if self.by is None else [self.by]

    def slices(self, figure: str, study: Study) -> Sequence[str | None]:
        if figure == "coverage":
            return [None]
        parts = [None] if self.by is None else self._values_with(figure, self.by, study)
        return [
            classes.join_slices(part, name) for part in parts for name in self.classes_of(figure, study.plan)
        ]

    def validate_in(self, plan: Plan) -> None:
        super().validate_in(plan)
        dataset = plan.datasets[self.dataset]
        if self.by is not None and dataset.labels is None:
            raise ValueError("`by` names a column of the dataset's `labels`, which it lacks")
        if self.by is not None and fold(self.by) in {
            fold(column or "") for column in (dataset.group, dataset.id)
        }:
            raise ValueError("`by` would print ids in the report; split by another column, such as a site")
        if self.prevalence is not None and not self.screens(plan):
            raise ValueError("`prevalence` needs a screening decision; give `positive` and `negative`")

    def _values_with(self, figure: str, column: str, study: Study) -> list[str]:
        cases = study.cases(self.dataset)
        values = cases.columns[column]
        if len(distinct := np.unique(values).tolist()) > MOST_SLICES:
            raise PlanError(
                f"gates.{self.name}.by: {column!r} has {len(distinct)} values; the limit is {MOST_SLICES}"
            )
        if not is_label_column(study, self.dataset, column):
            return distinct
        graded = ~cases.ungradable
        able = {"accuracy": graded, "cross_entropy": graded}
        if cases.positive is not None:
            able |= {"sensitivity": cases.positive, "specificity": graded & ~cases.positive}
        if figure not in able:
            raise PlanError(f"gates.{self.name}: one label alone has no {figure}; gate it without `by`")
        return np.unique(values[able[figure]]).tolist()


def measure(study: Study, gate: Gate) -> Findings:
    if rule := gate.own_rule(study.plan):
        screening.thresholds(study, rule)  # First, so that the pass below can be cut short.
    study.load([Source(gate.dataset)])
    if (unseen := study.unseen(gate.dataset)) is not None:
        return _best_case(study, gate, unseen)
    findings = _screening(study, gate) if gate.screens(study.plan) else _classes(study, gate)
    findings.figures.append(_coverage(study, gate.dataset))
    return findings


def _parts(study: Study, gate: Gate, units: np.ndarray) -> dict[str | None, np.ndarray]:
    """The units behind each slice."""
    if gate.by is None:
        return {None: units}
    cohort = study.cohort(gate.dataset)
    values = unit_column(study, gate.dataset, cohort, gate.by)
    # An ungradable unit could have any label, so in the worst case it counts against each.
    anywhere = cohort.ungradable & is_label_column(study, gate.dataset, gate.by)
    present = np.unique(values[units & ~anywhere]).tolist()
    return {value: units & ((values == value) | anywhere) for value in present}


def _where(gate: Gate, part: str | None = None) -> str:
    return (
        gate.dataset + (f", rule {gate.rule}" if gate.rule else "") + (f", {gate.by}={part}" if part else "")
    )


def _screening(study: Study, gate: Gate) -> Findings:
    rule = gate.own_rule(study.plan)
    found = screening.outcome(study, Source(gate.dataset), rule)
    stands = standing(study, gate.dataset, rule)
    overall = study.once(screening.assess_rule, gate.dataset, rule, gate.prevalence)
    findings = Findings(
        answer=screening_findings.answer(overall),
        tables=[
            screening_findings.metrics_table(study, found, overall, stands["basis"], gate.prevalence),
            screening_findings.confusion_table(overall.counts),
            screening_findings.per_label_table(study, gate.dataset, found),
        ],
        charts=screening_findings.charts(found, overall),
        worst=screening_findings.worst_errors(study, gate.dataset, found),
        methods=[screening_findings.METHOD],
    )
    cohort = found.cohort
    for part, units in _parts(study, gate, screening.judged_units(study, gate.dataset, cohort)).items():
        if part is None:
            assessed, misses = overall, screening_findings.commonest_miss(study, gate.dataset, found)
        else:
            sampling = study.sampling(cohort)
            assessed, misses = (
                screening.assess(found, found.worst_truth, units, sampling, gate.prevalence),
                "",
            )
        where = _where(gate, part) + screening_findings.as_errors(cohort.ungradable[units])
        findings.figures += screening_findings.figures(
            assessed, where, misses, slice=part, tau=found.tau, **stands
        )
    if gate.by is not None:
        _add_slice_table(findings, gate, ["sensitivity", "specificity", "mcc"])
    return findings


def _classes(study: Study, gate: Gate) -> Findings:
    names, cohort = study.plan.model.classes, study.cohort(gate.dataset)
    values = classes.probabilities(study.outputs(gate.dataset))
    truth = classes.true_classes(study, gate.dataset, cohort.first_case, values)
    stands = standing(study, gate.dataset)
    units = screening.judged_units(study, gate.dataset, cohort)
    estimates, matrix = _assess_classes(study, gate, truth, values, units)
    findings = Findings(
        answer=f"It is right on {np.trace(matrix)} of {matrix.sum()} images. "
        f"Macro-F1 is {display.number(estimates['macro_f1', None].value)}.",
        tables=classes.tables(estimates, matrix, names, stands["basis"]),
        charts=classes.charts(estimates, names, truth[units], values[units]),
        worst=classes.worst_errors(study, gate.dataset, truth, values),
        methods=[classes.METHOD],
    )
    if cohort.ungradable.any():
        cases = {"worst case": truth, "best case": np.where(cohort.ungradable, values.argmax(axis=1), truth)}
        rows = [
            {"view": name, "accuracy": np.mean(as_if == values.argmax(axis=1))}
            for name, as_if in cases.items()
        ]
        findings.tables.append(display.records_table("With the ungradable images", rows))
    for part, chosen in _parts(study, gate, units).items():
        assessed = (
            (estimates, matrix) if part is None else _assess_classes(study, gate, truth, values, chosen)
        )
        where = _where(gate, part) + screening_findings.as_errors(cohort.ungradable[chosen])
        findings.figures += classes.figures(*assessed, names, where, part, **stands)
    if gate.by is not None:
        _add_slice_table(findings, gate, ["accuracy", "macro_f1"])
    return findings


def _assess_classes(
    study: Study, gate: Gate, truth: np.ndarray, values: np.ndarray, units: np.ndarray
) -> tuple[classes.Estimates, np.ndarray]:
    sampling = study.sampling(study.cohort(gate.dataset)).select(units)
    matrix = multiclass.confusion(truth[units], values[units].argmax(axis=1), values.shape[1])
    return multiclass.estimates(truth[units], values[units], sampling), matrix


def _add_slice_table(findings: Findings, gate: Gate, usual: list[str]) -> None:
    shown = [name for name in gate.limited if name != "coverage"] or usual
    by_metric = {m: {str(f.slice): display.cell(f) for f in findings.figures if f.metric == m} for m in shown}
    parts = dict.fromkeys(part for cells in by_metric.values() for part in cells)
    rows = [
        {str(gate.by): part} | {m: cells.get(part, "") for m, cells in by_metric.items()} for part in parts
    ]
    series = [display.intervals(metric, cells) for metric, cells in by_metric.items()]
    findings.tables.insert(0, display.records_table(f"By {gate.by}", rows))
    findings.charts.insert(
        0, display.forest(f"By {gate.by}", f"Intervals for each value of {gate.by}.", "value", series)
    )


def _coverage(study: Study, dataset: str) -> Figure:
    cases = study.cases(dataset)
    listed, ungradable = len(cases) + len(cases.excluded), int(cases.ungradable.sum())
    covered = np.append(~cases.ungradable, np.zeros(len(cases.excluded), bool))
    clusters = study.image_cohort(dataset, np.arange(len(cases))).clusters
    alone = np.arange(len(cases), listed)  # The group of an excluded image is not read.
    return display.figure(
        "coverage",
        proportion(covered, replace(study.sampling(), clusters=np.append(clusters, alone))),
        support=Support(cases=listed, noun="images", proportion=True),
        detail=f"{dataset}: {len(cases.excluded)} of {listed} images are excluded, {ungradable} ungradable",
    )


def _best_case(study: Study, gate: Gate, unseen: np.ndarray) -> Findings:
    """The count-based figures as if every unseen image were right, and no image ungradable."""
    cohort, figures = study.cohort(gate.dataset), []
    source, screens = Source(gate.dataset), gate.screens(study.plan)
    for part, units in _parts(study, gate, ~cohort.ungradable).items():
        where = f"{_where(gate, part)}, after {(~unseen).sum()} of {len(unseen)} images"
        if screens:
            found = screening.outcome(study, source, gate.own_rule(study.plan))
            found = replace(found, predicted=found.predicted | (cohort.pool(unseen) & cohort.truth))
            assessed = screening.assess(found, cohort.truth, units, study.sampling(cohort), gate.prevalence)
            figures += screening_findings.figures(assessed, where, slice=part, tau=found.tau, best_case=True)
        else:
            values = classes.probabilities(study.load([source])[0]).copy()
            truth = classes.true_classes(study, gate.dataset, cohort.first_case, values)
            values[unseen, truth[unseen]] = 1
            best = _assess_classes(study, gate, truth, values, units)
            figures += classes.figures(*best, study.plan.model.classes, where, part, best_case=True)
    return Findings(
        answer=CUT_SHORT, figures=[f for f in figures if f.metric not in ("auc", "cross_entropy", "ece")]
    )
