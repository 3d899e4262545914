"""The figures, tables and charts of a classifier that chooses among its classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from visado.analysis import display
from visado.analysis.units import require_labels
from visado.evidence.records import Chart, Figure, Series, Support, Table
from visado.evidence.study import Study
from visado.stats import multiclass
from visado.stats.estimate import Estimate
from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.outputs import Outputs

Estimates = Mapping[tuple[str, int | None], Estimate]

METHOD = (
    "Accuracy, recall, precision and F1 have Clopper-Pearson intervals; macro-F1, balanced accuracy, MCC and "
    "kappa have bootstrap intervals. Images of one group, and byte-identical images, count as one cluster."
)
MOST_PAIRS = 5


def probabilities(outputs: Outputs) -> np.ndarray:
    assert isinstance(outputs, Probabilities)
    return outputs.values


def true_classes(study: Study, dataset: str, cases: np.ndarray, values: np.ndarray) -> np.ndarray:
    """An ungradable image gets the class that the model finds least likely: the worst case."""
    index = {name: at for at, name in enumerate(study.plan.model.classes)}
    truth = np.array([index.get(label, -1) for label in require_labels(study, dataset)[cases].tolist()])
    least_likely = values.shape[1] - 1 - values[:, ::-1].argmin(axis=1)  # Never the argmax, even in a tie.
    return np.where(study.cases(dataset).ungradable[cases], least_likely, truth)


def join_slices(*parts: str | None) -> str | None:
    return " / ".join(part for part in parts if part is not None) or None


def figures(
    estimates: Estimates,
    matrix: np.ndarray,
    names: Sequence[str],
    where: str,
    part: str | None = None,
    **fields: Any,
) -> list[Figure]:
    true, chosen, total = matrix.sum(axis=1), matrix.sum(axis=0), int(matrix.sum())
    overall = f"{total - np.trace(matrix)} of {total} images are wrong"
    if absent := [name for name, count in zip(names, true, strict=True) if not count]:
        overall += f"; no image is labelled {', '.join(absent[:5])}"
    elif pairs := confused_pairs(matrix, names):
        overall += ", most often {} taken for {} ({})".format(*pairs[0])
    made = []
    for (metric, at), estimate in estimates.items():
        name, detail = None, overall
        support = Support(cases=total, noun="images", proportion=metric == "accuracy")
        if at is not None:
            name = names[at]
            found = matrix[at, at]
            detail = (
                f"{found} of {true[at]} {name} images found, and {chosen[at] - found} others taken for it"
            )
            support = Support(cases=true[at], noun=f"{name} images", proportion=metric == "recall")
        made.append(
            display.figure(
                metric,
                estimate,
                slice=join_slices(part, name),
                support=support,
                detail=f"{where}: {detail}",
                **fields,
            )
        )
    return made


def confused_pairs(matrix: np.ndarray, names: Sequence[str]) -> list[tuple[str, str, int]]:
    true, chosen = np.nonzero(matrix - np.diag(matrix.diagonal()))
    order = np.argsort(-matrix[true, chosen], kind="stable")[:MOST_PAIRS]
    return [(names[a], names[b], int(matrix[a, b])) for a, b in zip(true[order], chosen[order], strict=True)]


def tables(estimates: Estimates, matrix: np.ndarray, names: Sequence[str], basis: str) -> list[Table]:
    overall = [
        {"figure": metric, basis: display.cell(estimates[metric, None])} for metric in multiclass.OVERALL
    ]
    per_class = [
        {"class": name, "support": matrix[at].sum()}
        | {m: display.cell(estimates[m, at]) for m in multiclass.PER_CLASS}
        for at, name in enumerate(names)
    ]
    confusion = [[name, *row] for name, row in zip(names, matrix.tolist(), strict=True)]
    made = [
        display.records_table("Metrics", overall),
        display.records_table("Per class", per_class),
        Table(title="Confusion matrix", columns=["truth", *names], rows=confusion, matrix=True),
    ]
    if pairs := confused_pairs(matrix, names):
        made.append(
            Table(
                title="Most confused pairs",
                columns=["truth", "taken for", "images"],
                rows=[list(p) for p in pairs],
            )
        )
    return made


def charts(estimates: Estimates, names: Sequence[str], truth: np.ndarray, values: np.ndarray) -> list[Chart]:
    confidence, accuracy, _ = multiclass.reliability(truth, values)
    lowest = sorted(range(len(names)), key=lambda at: np.nan_to_num(estimates["recall", at].value))[:15]
    recall = display.intervals("recall", {names[at]: display.cell(estimates["recall", at]) for at in lowest})
    return [
        display.forest(
            "Recall per class, lowest first",
            f"Recall with its interval; {names[lowest[0]]} is lowest.",
            "recall",
            [recall],
        ),
        Chart(
            title="Reliability diagram",
            alt="Accuracy against confidence. "
            f"The expected calibration error is {display.number(estimates['ece', None].value)}.",
            x_label="confidence",
            y_label="accuracy",
            series=[Series(name="model", x=confidence.tolist(), y=accuracy.tolist(), style="marked")],
            unit_square=True,
            diagonal=True,
        ),
    ]


def worst_errors(study: Study, dataset: str, truth: np.ndarray, values: np.ndarray) -> Table | None:
    chosen, confidence = values.argmax(axis=1), values.max(axis=1)
    wrong = np.flatnonzero((chosen != truth) & ~study.cases(dataset).ungradable)
    names, classes = study.case_names(dataset), study.plan.model.classes
    rows = (
        [names[at], classes[truth[at]], classes[chosen[at]], confidence[at]]
        for at in wrong[np.argsort(-confidence[wrong], kind="stable")][: display.MOST_CASES_LISTED]
    )
    return display.listed_cases(
        "Most confident errors", ["truth", "taken for", "confidence"], rows, len(wrong)
    )
