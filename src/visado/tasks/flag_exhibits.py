"""The tables and charts of screening."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Chart, Series, Table
from visado.stats.flag_metrics import FLAG_METRICS, RULE_AUC, Flags
from visado.stats.proportions import proportion
from visado.tasks.question import Material

MOST_THRESHOLDS_MARKED = 4


def _values(sample: Flags) -> dict[str, float]:
    return {name: metric.estimate(sample).value for name, metric in FLAG_METRICS.items()}


def span(scores: np.ndarray) -> tuple[float, float]:
    """0 to 1, unless the scores are quantities that lie beyond."""
    if ((scores >= 0) & (scores <= 1)).all():
        return 0, 1
    return scores.min(), scores.max() + (scores.min() == scores.max())


def answer(graded: Flags, judged: Flags, subject: str = "It") -> str:
    """Positives and negatives are those of the labels, as in the case flow."""
    tp, fp, fn, tn = graded.confusion
    said = f"{subject} finds {tp:,} of {tp + fn:,} positives and clears {tn:,} of {tn + fp:,} negatives."
    if not (ungradable := len(judged.truth) - len(graded.truth)):
        return said
    values = {name: number(value) for name, value in _values(judged).items()}
    return (
        f"{said} With the {ungradable:,} ungradable counted as wrong, "
        f"sensitivity is {values['sensitivity']} and specificity {values['specificity']}."
    )


def metrics_table(views: Mapping[str, tuple[Flags, ...]]) -> Table:
    """Each view has a sample for the metrics of decisions, one for auc, and one for rule_auc."""
    shown = [(metric, int(metric.reads == "ranks")) for metric in FLAG_METRICS.values()]
    if next(iter(views.values()))[0].over_tau is not None:
        shown.append((RULE_AUC, 2))
    rows = [
        {"figure": metric.name}
        | {name: display.cell(metric.estimate(view[at])) for name, view in views.items()}
        for metric, at in shown
    ]
    prevalence = next(iter(views.values()))[0].prevalence
    note = (
        None
        if prevalence is None
        else f"ppv, npv, accuracy, f1 and mcc are restated for a prevalence of {prevalence:g}."
    )
    return display.records_table("Metrics", rows, note)


def confusion_table(graded: Flags, judged: Flags) -> Table:
    counts, worst = graded.confusion, judged.confusion
    rows: list[list[Any]] = [["positive", counts.tp, counts.fn], ["negative", counts.fp, counts.tn]]
    if worst != counts:
        rows.append(["ungradable, counted as wrong", worst.fp - counts.fp, worst.fn - counts.fn])
    return Table(title="Confusion matrix", columns=["truth", "flagged", "cleared"], rows=rows, matrix=True)


def per_label_table(material: Material, decisions: np.ndarray) -> Table:
    cohort, sampling, labels = material.cohort, material.sampling, material.labels
    rows = []
    for label in np.unique(labels).tolist():
        units = labels == label
        truth = (
            "ungradable"
            if cohort.ungradable[units].any()
            else "positive"
            if cohort.truth[units].any()
            else "negative"
        )
        flagged = decisions[units]
        share = display.cell(proportion(flagged, sampling.select(units)))
        rows.append(
            {"label": label, "truth": truth, "cases": units.sum(), "flagged": flagged.sum(), "share": share}
        )
    return display.records_table(
        "Flagged per label", rows, "For a positive label, the share is its sensitivity."
    )


def _threshold_marks(tau: Mapping[str, float]) -> dict[str, float]:
    if len(distinct := set(tau.values())) == 1:
        return {f"threshold {number(value)}": value for value in distinct}
    if len(tau) <= MOST_THRESHOLDS_MARKED:
        return {f"threshold of {name}": value for name, value in tau.items()}
    return {"lowest threshold": min(distinct), "highest threshold": max(distinct)}


def charts(graded: Flags, judged: Flags, tau: Mapping[str, float] | None) -> list[Chart]:
    """The curve, its area and the rule's point are all of the gradable cases."""
    truth, scores, values = graded.truth, graded.score, _values(graded)
    which = "" if len(judged.truth) == len(truth) else " of the gradable cases only,"
    point = Series(name="this rule", x=[1 - values["specificity"]], y=[values["sensitivity"]], style="points")
    area = number(FLAG_METRICS["auc"].estimate(graded).value)
    edges = np.linspace(*span(scores), 21)
    return [
        display.roc_chart(
            "ROC by highest score",
            f"ROC curve{which} with an area of {area}, and the rule's operating point.",
            [display.roc("highest score", truth, scores), point],
        ),
        Chart(
            title="Score distributions",
            alt="Histograms of each case's highest score, for positives and for negatives.",
            x_label="highest score",
            y_label="share of cases",
            series=[
                display.histogram("positives", scores[truth], edges),
                display.histogram("negatives", scores[~truth], edges),
            ],
            marks=_threshold_marks(tau or {}),
        ),
    ]


def worst_errors(
    material: Material, decisions: np.ndarray, score: np.ndarray, names: Sequence[str]
) -> Table | None:
    cohort, labels = material.cohort, material.labels
    missed = np.flatnonzero(cohort.truth & ~decisions)
    false = np.flatnonzero(~cohort.truth & ~cohort.ungradable & decisions)
    half = display.MOST_CASES_LISTED // 2
    worst = [
        *missed[np.argsort(score[missed], kind="stable")][:half],
        *false[np.argsort(-score[false], kind="stable")][:half],
    ]
    rows = (
        [
            names[cohort.first_case[u]],
            "missed" if cohort.truth[u] else "false alarm",
            labels[u],
            score[u],
        ]
        for u in worst
    )
    return display.listed_cases(
        "Most confident errors", ["error", "label", "highest score"], rows, len(missed) + len(false)
    )
