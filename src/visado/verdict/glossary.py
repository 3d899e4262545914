"""The figures and terms that a report uses, spelled out."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from visado.checks.check import checks_of
from visado.evidence.records import Experiment, Result, Term
from visado.exhibits.parts import Exhibits
from visado.plan.schema import Plan
from visado.stats.metric import DROP, Metric, in_full

# A metric has its own label. One that is missing here is explained by its range and direction.
OF_METRICS = {
    "sensitivity": "The share of the positives that are flagged.",
    "specificity": "The share of the negatives that are cleared.",
    "ppv": "The share of the flagged cases that are positive. It depends on how common positives are.",
    "npv": "The share of the cleared cases that are negative. It depends on how common positives are.",
    "accuracy": "The share of all cases that are decided rightly.",
    "balanced_accuracy": "The mean of the classes' recalls, so that a rare class counts as much as any.",
    "f1": "One figure for misses and false alarms together: 1 if there are none.",
    "macro_f1": "The mean of the classes' F1 scores.",
    "mcc": "How well the decisions agree with the truth: 1 is perfect, and 0 is chance.",
    "kappa": "Agreement with the truth beyond chance: 1 is perfect, and 0 is chance.",
    "youden_j": "Sensitivity plus specificity, minus 1.",
    "lr_positive": "A flag multiplies the odds that a case is positive by this. Higher is better.",
    "lr_negative": "Being cleared multiplies the odds that a case is positive by this. Lower is better.",
    "brier": "The mean squared gap between the probability and the truth, 0 or 1. Lower is better.",
    "auc": "The chance that a positive scores above a negative: 1 is perfect, and 0.5 is chance.",
    "rule_auc": "AUC, with each class's score divided by its threshold.",
    "recall": "The share of a class's cases that are found.",
    "precision": "The share of the cases taken for a class that belong to it.",
    "cross_entropy": "A penalty that grows with confidence in a wrong answer. Lower is better.",
    "ece": "The mean gap between the model's confidence and how often it is right. Lower is better.",
    "quadratic_kappa": "Agreement with the true grade beyond chance. A far miss costs more than a near one.",
    "top5_accuracy": "The share of cases whose class is among the five with the highest scores.",
    "mae": "The mean distance from the true value, in its own units.",
    "rmse": "Like the mean absolute error, but large errors weigh more.",
    "dice": "Twice the shared area over the sum of the true and the predicted: 1 if they coincide.",
    "iou": "The shared area over the joint area: 1 if they coincide.",
    "image_dice": "Dice in each image that has the class, averaged, so that a small structure counts too.",
    "mean_dice": "The mean of the classes' Dice: 1 if every true and predicted area coincides.",
    "mean_iou": "The mean, over the classes, of the shared area over the joint area.",
    "macro_auc": "The mean of the classes' areas under the ROC curve.",
    "average_precision": "Precision averaged over all thresholds: 1 if all positives rank first.",
    "hd95": "How far the true and the predicted outlines lie apart, less their furthest 5%.",
    "ap50": "How well one class's boxes are found and ranked, from 0 to 1.",
    "map50": "How well boxes are found and ranked, from 0 to 1, averaged over the classes.",
    "map50_95": "How well boxes are found, ranked and placed, from 0 to 1, averaged over the classes.",
    "map_small": "map50_95 on boxes with an area of up to 32 x 32 pixels.",
    "map_medium": "map50_95 on boxes with an area between 32 x 32 and 96 x 96 pixels.",
    "map_large": "map50_95 on boxes with an area of 96 x 96 pixels or more.",
    "box_precision": "A box is right if it overlaps a true box of its class by half, and no better one does.",
    "box_recall": "A true box is found if a box of its class reaches the threshold and overlaps it by half.",
    "froc_sensitivity": "The share of true boxes found, at the threshold that allows so many false ones.",
}
OTHERS = {
    "tau": ("Threshold", "The lowest score that counts as a finding."),
    "min_area": ("Smallest box", "Boxes with fewer square pixels than this do not count."),
    "min_detections": ("Detections needed", "How many findings it takes to flag an image."),
    "min_classes": ("Classes needed", "How many kinds of finding it takes to flag an image."),
    "tp": ("True positives", "Positives that are flagged."),
    "fp": ("False positives", "Negatives that are flagged."),
    "fn": ("False negatives", "Positives that are missed."),
    "tn": ("True negatives", "Negatives that are cleared."),
    "coverage": ("Coverage", "The share of the listed cases that are neither excluded nor ungradable."),
    "abstention_rate": ("Abstention rate", "The share of cases that the model says it cannot grade."),
    "grader_kappa": ("Agreement of the graders", "Fleiss' kappa: 1 if they always agree, and 0 is chance."),
    "flip_rate": ("Decisions changed", "The share of cases that the other model or image decides otherwise."),
    "max_score_diff": ("Largest score difference", "Between the two models, on any image."),
    "box_iou": ("Overlap of paired boxes", "Shared area over joint area: 1 if two models' boxes coincide."),
    "class_auc": ("Area under a class's ROC curve", "How well that class's score alone ranks the cases."),
    "tau_shift": ("Shift of the threshold", "How far a class's threshold lies from the other rule's."),
    "tau_cv": ("Variation of the threshold", "Its standard deviation over the folds, divided by its mean."),
    "mcc_sd": ("Spread of the correlation", "The standard deviation of MCC over the folds."),
    "best_mcc": ("Best correlation", "The highest MCC among the settings that were tried."),
    "mcc_gain": ("Gain in correlation", "How much the best setting adds to MCC."),
    "mean_ms": ("Mean time, ms", ""),
    "median_ms": ("Median time, ms", ""),
    "p95_ms": ("95th percentile of time, ms", "95 images in 100 take no longer."),
    "p99_ms": ("99th percentile of time, ms", "99 images in 100 take no longer."),
    "fps": ("Images per second", ""),
    "slowdown": ("Slowdown", "The model's time divided by its reference's."),
    "size_mb": ("File size, MB", ""),
    "peak_memory_mb": ("Peak memory, MB", ""),
    "opset": ("ONNX operator set", "The version of the format that a runtime must support."),
    "fp16_headroom": (
        "Half-precision headroom",
        "How many times larger a value could be before it overflows.",
    ),
    "contract_faults": (
        "Sanity checks failed",
        "Of checks such as that the same image gives the same, finite outputs.",
    ),
    "duplicates": ("Surplus copies", "Images that repeat another in the dataset, exactly or nearly."),
    "conflicting_duplicates": ("Copies with different labels", "Counted by sets of copies."),
    "overlap": ("Images shared with the other dataset", "As a copy, or through the same patient or group."),
    "shortcut_auc": (
        "Shortcut to the label",
        "How well size and format alone predict it: 0.5 is not at all.",
    ),
    "stability": ("Stability of the explanation", "The correlation of two maps made from different seeds."),
    "faithfulness": ("Faithfulness", "How much more the top regions matter to the score than random ones."),
    "agreement": ("Agreement of two explanations", "The correlation of two methods' maps."),
    "pointing": ("Pointing", "The share of images whose top region lies on a marked box."),
}
DROP_MEANING = "How much worse a figure is than with the reference model, or the unchanged images."


def glossary(
    plan: Plan, results: Sequence[Result], experiments: Sequence[Experiment], across: Exhibits
) -> dict[str, Term]:
    """A project's own figures keep the names that it gave them."""
    gates = checks_of(plan)
    ours = [part for part in experiments if gates[part.gate].experiments.startswith("visado.suite.")]
    names = {part.gate for part in ours}
    measured = [(r.gate, r.metric) for r in results if r.gate in names]
    used = {figure for _, figure in measured} | set(_words([across, *ours]))
    used |= {"tau"} if plan.rules else set()
    measured += [(part.gate, figure.metric) for part in ours for figure in part.figures]
    # "overlap" and "agreement" are everyday words too: they are terms only where they were measured.
    figures = {figure for _, figure in measured}
    terms = {
        name: Term(label=label, meaning=meaning)
        for name, (label, meaning) in OTHERS.items()
        if name in figures or name not in ("overlap", "agreement", "stability", "pointing", "coverage")
    }
    for gate, figure in dict.fromkeys(measured):
        if metric := gates[gate].metric(figure, plan):
            terms[metric.name] = Term(label=metric.label, meaning=_meaning(metric))
            if figure.endswith(DROP):
                terms[figure] = Term(label=f"{metric.label}: drop")
    terms = {name: term for name, term in terms.items() if name in used or name + DROP in used}
    if any(name.endswith(DROP) for name in terms):
        terms[DROP] = Term(label="Drop", meaning=DROP_MEANING)
    terms |= {in_full(name): Term(label=term.label) for name, term in terms.items() if in_full(name) != name}
    return dict(sorted(terms.items(), key=lambda item: item[1].label.lower()))


def _meaning(metric: Metric[Any]) -> str:
    low, high = metric.bounds
    span = f"From {low:g} to {high:g}. " if math.isfinite(low + high) else ""
    return (
        OF_METRICS.get(metric.name) or f"{span}{'Higher' if metric.higher_is_better else 'Lower'} is better."
    )


def _words(parts: Iterable[Exhibits]) -> Iterator[str]:
    for part in parts:
        texts = [part.answer, part.conclusion, *(chart.title for chart in part.charts)]
        for table in (table for table in part.tables if not table.matrix):
            texts += [table.title, *table.columns]
            texts += [str(row[0]) for row in table.rows if table.columns[0] in ("figure", "point")]
        yield from re.findall(r"\w+", " ".join(texts).lower())
