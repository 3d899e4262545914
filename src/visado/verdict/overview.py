"""What no single gate shows: the rules, the cohorts and the models side by side."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from visado.checks.check import checks_of
from visado.checks.common import asking
from visado.checks.common.standing import leaks, standing
from visado.checks.common.thresholds import describe_rule, tau_notes
from visado.checks.latency import Timings
from visado.errors import UndefinedError, VisadoError
from visado.evidence.records import Provenance
from visado.evidence.store import Store
from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Chart, Exhibits, Table
from visado.inference.passes import Source
from visado.stats.metric import Sample
from visado.tasks.question import Asked, Question

RULE_FIGURES = ("sensitivity", "specificity", "ppv", "npv", "mcc")
JOINT_FPR = "A rule's joint false positive rate is 1 minus its specificity."

Row = dict[str, Any]


def overview(store: Store, provenance: Provenance) -> Exhibits:
    plan, exhibits, rules = store.plan, Exhibits(), usable_rules(store)
    loaded = [name for name in plan.datasets if store.has(Source(name))]
    rows = rule_rows(store)
    if rules:
        exhibits.tables.append(_thresholds(store, rules))
        exhibits.limitations = [note for rule in rules for note in tau_notes(store, rule)]
    if len(rows) > 1:
        note = JOINT_FPR if "specificity" in rows[0] else None
        exhibits.tables.append(display.records_table("Rules side by side", rows, note))
    if len({row["dataset"] for row in rows}) > 1:
        by_rule = sorted(rows, key=lambda row: rules.index(row["rule"]))
        exhibits.charts.append(
            _cohorts({f"{r['rule']} on {r['dataset']}": r for r in by_rule}, _shown(store)[:2])
        )
    _add_rankings(store, loaded, provenance, exhibits)
    return exhibits


def rule_rows(store: Store) -> list[Row]:
    """Each rule's figures on each screening dataset that was run."""
    rows, loaded = [], [name for name in store.plan.datasets if store.has(Source(name))]
    for dataset in (name for name in loaded if store.cases(name).positive is not None):
        for rule in usable_rules(store):
            with suppress(VisadoError, UndefinedError):  # A gate that needs it has reported the cause.
                rows.append(_rule_row(store, dataset, rule))
    return rows


def usable_rules(store: Store) -> list[str]:
    """The rules whose thresholds are known without running anything more."""
    usable = []
    for name, rule in store.plan.rules.items():
        with suppress(VisadoError, UndefinedError):
            asking.thresholds(store, rule)
            usable.append(name)
    return usable


def _cells(question: Question, sample: Sample, metrics: Sequence[str]) -> Row:
    return {name: display.cell(question.metrics[name].estimate(sample)) for name in metrics}


def _shown(store: Store) -> Sequence[str]:
    return RULE_FIGURES if None in store.task.screened else store.task.questions[0].usual


def _rule_row(store: Store, dataset: str, name: str) -> Row:
    question = store.task.question(Asked((), True, True, dataset, store.plan.datasets[dataset]))
    sample = asking.judged_sample(store, dataset, question, store.plan.rules[name], None)
    stands = standing(store, dataset, name)
    basis = stands["basis"] + (", with leakage" if leaks(store, dataset) else "")
    return {"rule": name, "dataset": dataset, "basis": basis} | _cells(question, sample, _shown(store))


def _thresholds(store: Store, names: list[str]) -> Table:
    rows = []
    for name in names:
        rule = store.plan.rules[name]
        fitted = asking.thresholds(store, rule)
        cells = [f"{number(tau)} (at floor)" if floor else tau for tau, floor in zip(*fitted, strict=True)]
        rows.append([name, describe_rule(rule), *cells])
    note = "Rounded for reading. operating_points.toml, in the archive too, has them at full precision."
    is_fitted = any(store.plan.rules[name].calibrate for name in names)
    columns = ["rule", "definition", *store.task.rule_classes]
    return Table(
        title="Rules and their thresholds", columns=columns, rows=rows, note=note if is_fitted else None
    )


def _cohorts(rows: dict[str, Row], metrics: Sequence[str]) -> Chart:
    series = [
        display.intervals(metric, {name: row[metric] for name, row in rows.items()}) for metric in metrics
    ]
    alt = f"{' and '.join(metrics)} on each dataset, never pooled."
    return display.forest("Cohorts compared", alt, "value", series)


def _add_rankings(store: Store, loaded: list[str], provenance: Provenance, exhibits: Exhibits) -> None:
    """A task that needs a rule is ranked under each that a comparison uses."""
    question, cohorts = store.task.questions[0], {}
    usual = question.usual
    compared = {(gate.dataset, gate.rule) for gate in checks_of(store.plan).values() if gate.references()}
    for dataset, rule in (
        sorted(compared, key=str) if store.task.needs_rule else ((name, None) for name in loaded)
    ):
        rows = []
        with suppress(VisadoError, UndefinedError):
            rows = list(_model_rows(store, dataset, rule, provenance)) if compared or len(loaded) > 1 else []
        if len(rows) > 1:
            where = dataset + (f", rule {rule}" if rule else "")
            is_gain = question.metrics[usual[0]].higher_is_better
            ranked = sorted(rows, key=lambda row: row[usual[0]].estimate or 0, reverse=is_gain)
            note = "A model has a latency only if a latency gate times it."
            exhibits.tables.append(
                display.records_table(f"Models ranked by {usual[0]} on {where}", ranked, note)
            )
        if rows and rule is None:
            cohorts[dataset] = rows[0]
    if len(cohorts) > 1:
        exhibits.charts.append(_cohorts(cohorts, usual))


def _model_rows(store: Store, dataset: str, rule: str | None, provenance: Provenance) -> Iterator[Row]:
    plan, question = store.plan, store.task.questions[0]
    models = (name for name, reference in plan.references.items() if reference.decisions is None)
    timings = [store.observed(Timings, gate) for gate in plan.gates if store.holds(Timings, gate)]
    for name in (name for name in (None, *models) if store.has(Source(dataset, name))):
        given = asking.answers(store, Source(dataset, name), question, plan.rules.get(rule or ""))
        if given.truth is None:
            return
        role = name or "candidate"
        timed = (t.ms if name is None else t.reference_ms for t in timings if name in (None, t.against))
        yield {
            "model": role,
            **_cells(question, given.sample(~given.material.cohort.ungradable), question.usual),
            "size_mb": next((model.size_mb for model in provenance.models if model.role == role), ""),
            "median_ms": next(map(np.median, timed), ""),
        }
