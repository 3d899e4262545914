"""The figures, tables and charts of one screening outcome."""

from collections import Counter
from typing import Any

import numpy as np

from visado.analysis import display
from visado.analysis.screening import Assessment, Outcome, assess
from visado.analysis.units import unit_labels
from visado.evidence.records import Chart, Figure, Series, Support, Table
from visado.evidence.study import Study
from visado.stats.binary import Counts
from visado.stats.proportions import proportion

METHOD = (
    "Proportions and F1 have Clopper-Pearson intervals, AUC has DeLong's, and MCC and Youden's J have seeded "
    "bootstrap intervals. Images of one group, and byte-identical images, count as one cluster."
)


def figures(assessed: Assessment, where: str, missed_labels: str = "", **fields: Any) -> list[Figure]:
    tp, fp, fn, tn = assessed.counts
    missed = f"{fn} of {tp + fn} positives missed{missed_labels}"
    flagged = f"{fp} of {fp + tn} negatives flagged"
    bases = {
        "sensitivity": (tp + fn, "positives", missed),
        "specificity": (tn + fp, "negatives", flagged),
        "ppv": (tp + fp, "flagged cases", f"{fp} of {tp + fp} flagged cases are negative"),
        "npv": (tn + fn, "cleared cases", f"{fn} of {tn + fn} cleared cases are positive"),
    }
    made = []
    for metric, estimate in assessed.estimates.items():
        cases, noun, detail = bases.get(metric, (tp + fp + fn + tn, "cases", f"{missed}; {flagged}"))
        if metric == "auc" and np.isnan(estimate.value) and tp + fn and fp + tn:
            detail = "every case has the same score"
        support = Support(
            cases=cases, noun=noun, proportion=metric in ("sensitivity", "specificity", "accuracy")
        )
        counts = assessed.counts._asdict()
        made.append(
            display.figure(
                metric, estimate, counts=counts, support=support, detail=f"{where}: {detail}", **fields
            )
        )
    return made


def as_errors(ungradable: np.ndarray) -> str:
    """Without these words, the counts under a failure would not match the user's own."""
    return f", with {ungradable.sum()} ungradable counted as wrong" if ungradable.any() else ""


def commonest_miss(study: Study, dataset: str, found: Outcome) -> str:
    labels = unit_labels(study, dataset, found.cohort)
    missed = Counter(labels[found.cohort.truth & ~found.predicted].tolist())
    if not missed or len(set(labels[found.cohort.truth].tolist())) < 2:
        return ""
    label, count = missed.most_common(1)[0]
    return f", {count} of them {study.plan.datasets[dataset].label or 'label'}={label}"


def answer(assessed: Assessment, subject: str = "It") -> str:
    tp, fp, fn, tn = assessed.counts
    values = {name: display.number(estimate.value) for name, estimate in assessed.estimates.items()}
    return (
        f"{subject} finds {tp} of {tp + fn} positives (sensitivity {values['sensitivity']}) and clears "
        f"{tn} of {tn + fp} negatives (specificity {values['specificity']}). MCC is {values['mcc']}."
    )


def metrics_table(
    study: Study, found: Outcome, judged: Assessment, basis: str, prevalence: float | None
) -> Table:
    cohort, sampling = found.cohort, study.sampling(found.cohort)
    everyone = np.ones(len(cohort), bool)
    views = {basis: judged}
    if cohort.ungradable.any():
        views = {
            f"judged ({basis})": judged,
            "gradable only": assess(found, cohort.truth, ~cohort.ungradable, sampling, prevalence),
            "worst case": assess(found, found.worst_truth, everyone, sampling, prevalence),
            "best case": assess(found, cohort.truth_if(found.predicted), everyone, sampling, prevalence),
        }
    rows = [
        {"figure": metric} | {name: display.cell(view.estimates[metric]) for name, view in views.items()}
        for metric in judged.estimates
    ]
    note = (
        None if prevalence is None else f"ppv, npv and mcc are restated for a prevalence of {prevalence:.4g}."
    )
    return display.records_table("Metrics", rows, note)


def confusion_table(counts: Counts) -> Table:
    rows: list[list[Any]] = [["positive", counts.tp, counts.fn], ["negative", counts.fp, counts.tn]]
    return Table(title="Confusion matrix", columns=["truth", "flagged", "cleared"], rows=rows, matrix=True)


def per_label_table(study: Study, dataset: str, found: Outcome) -> Table:
    cohort, sampling = found.cohort, study.sampling(found.cohort)
    labels = unit_labels(study, dataset, cohort)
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
        flagged = found.predicted[units]
        share = display.cell(proportion(flagged, sampling.select(units)))
        rows.append(
            {"label": label, "truth": truth, "cases": units.sum(), "flagged": flagged.sum(), "share": share}
        )
    return display.records_table(
        "Flagged per label", rows, "For a positive label, the share is its sensitivity."
    )


def charts(found: Outcome, assessed: Assessment) -> list[Chart]:
    graded = ~found.cohort.ungradable
    truth, scores = found.cohort.truth[graded], found.score[graded]
    values = {name: estimate.value for name, estimate in assessed.estimates.items()}
    point = Series(name="this rule", x=[1 - values["specificity"]], y=[values["sensitivity"]], style="points")
    edges = np.linspace(0, 1, 21)
    return [
        display.roc_chart(
            "ROC by highest score",
            f"ROC curve with an area of {display.number(values['auc'])}, and the rule's operating point.",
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
        ),
    ]


def worst_errors(study: Study, dataset: str, found: Outcome) -> Table | None:
    cohort = found.cohort
    missed = np.flatnonzero(cohort.truth & ~found.predicted)
    false = np.flatnonzero(~cohort.truth & ~cohort.ungradable & found.predicted)
    half = display.MOST_CASES_LISTED // 2
    worst = [
        *missed[np.argsort(found.score[missed], kind="stable")][:half],
        *false[np.argsort(-found.score[false], kind="stable")][:half],
    ]
    names, labels = study.case_names(dataset), unit_labels(study, dataset, cohort)
    rows = (
        [
            names[cohort.first_case[u]],
            "missed" if cohort.truth[u] else "false alarm",
            labels[u],
            found.score[u],
        ]
        for u in worst
    )
    return display.listed_cases(
        "Most confident errors", ["error", "label", "highest score"], rows, len(missed) + len(false)
    )
