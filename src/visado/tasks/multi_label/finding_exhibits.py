"""The tables and charts of findings."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Chart, Table
from visado.stats.finding_metrics import FINDING_METRICS, MACRO_METRICS, Findings
from visado.tasks.flagging import Flagged

MOST_FINDINGS_DRAWN = 20
COLUMNS_IN_A_TABLE = 5


def answer(each: Mapping[str, Flagged], judged: Findings, subject: str) -> str:
    tp, fp, fn, _ = np.sum([own.counts(~own.material.cohort.ungradable) for own in each.values()], axis=0)
    auc, f1 = (number(MACRO_METRICS[name].estimate(judged).value) for name in ("macro_auc", "macro_f1"))
    return (
        f"{subject} finds {tp} of {tp + fn} known findings, and reports {fp} that are not there. "
        f"Macro-AUC is {auc} and macro-F1 {f1}."
    )


def tables(each: Mapping[str, Flagged], judged: Findings, basis: str) -> list[Table]:
    means = [{"figure": name, basis: display.cell(m.estimate(judged))} for name, m in MACRO_METRICS.items()]
    counts = [
        {"class": name}
        | ({"tau": tau[name]} if (tau := each[name].tau) else {})
        | own.counts(None)
        | {"unknown": each[name].material.cohort.ungradable.sum()}
        for name, own in judged.each.items()
    ]
    material = next(iter(each.values())).material
    counted = "left out for that class" if material.dataset.leave_out_ungradable else "counted as wrong"
    note = f"A case whose truth is unknown is {counted}." if any(row["unknown"] for row in counts) else None
    made = [display.records_table("Metrics", means), display.records_table("Counts per class", counts, note)]
    metrics = [metric for metric in FINDING_METRICS.values() if metric.per_class]
    for start in range(0, len(metrics), COLUMNS_IN_A_TABLE):
        shown = metrics[start : start + COLUMNS_IN_A_TABLE]
        rows = [
            {"class": name} | {m.name: display.cell(m.estimate(judged, name)) for m in shown} for name in each
        ]
        made.append(display.records_table(f"Per class: {shown[0].name} to {shown[-1].name}", rows))
    return made


def charts(each: Mapping[str, Flagged], judged: Findings) -> list[Chart]:
    def lowest(metric: str, most: int) -> list[str]:
        values = {name: np.nan_to_num(FINDING_METRICS[metric].estimate(judged, name).value) for name in each}
        return sorted(values, key=values.__getitem__)[:most]

    drawn = lowest("sensitivity", MOST_FINDINGS_DRAWN)
    series = [
        display.intervals(
            m, {name: display.cell(FINDING_METRICS[m].estimate(judged, name)) for name in drawn}
        )
        for m in ("sensitivity", "specificity")
    ]
    curves = []
    for name in lowest("auc", display.MOST_CURVES):
        graded = each[name].sample(~each[name].material.cohort.ungradable)
        curves.append(display.roc(name, graded.truth, graded.score))
    alt = f"Sensitivity and specificity with their intervals; {drawn[0]} is found least often."
    title = (
        "ROC per class"
        if len(each) <= display.MOST_CURVES
        else f"ROC of the {display.MOST_CURVES} weakest classes"
    )
    return [
        display.forest("Each class, least sensitive first", alt, "value", series),
        display.roc_chart(title, "One ROC curve per class; the table gives the areas.", curves),
    ]


def worst_errors(each: Mapping[str, Flagged], names: Sequence[str]) -> Table | None:
    """The classes take turns, since their scores are not on one scale."""
    errors: list[tuple[int, list[Any]]] = []
    total = 0
    for name, own in each.items():
        cohort, misfits = own.material.cohort, own.misfits()
        wrong = (own.decisions != cohort.truth) & ~cohort.ungradable
        total += int(wrong.sum())
        for kind, side in (("missed", cohort.truth), ("false alarm", ~cohort.truth)):
            units = np.flatnonzero(wrong & side)
            worst = units[np.argsort(-misfits[units], kind="stable")][: display.MOST_CASES_LISTED]
            errors += [
                (rank, [names[cohort.first_case[at]], kind, name, own.score[at]])
                for rank, at in enumerate(worst)
            ]
    errors.sort(key=lambda error: (error[0], error[1][1] != "missed"))
    rows = (row for _, row in errors[: display.MOST_CASES_LISTED])
    return display.listed_cases("Most confident errors", ["error", "class", "score"], rows, total)
