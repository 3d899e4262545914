"""How rules and their thresholds are shown."""

from typing import Any

import numpy as np

from visado.analysis import display, screening
from visado.evidence.records import Interval
from visado.evidence.study import Study
from visado.plan.schema import Calibrate, Rule
from visado.screening.rules import NO_THRESHOLD


def describe_rule(rule: Rule) -> str:
    parts = [f"tau {display.describe_tau(rule.tau)}"] if rule.tau is not None else []
    if rule.calibrate:
        parts.append(f"{_target(rule.calibrate)} on {rule.calibrate.on}")
    limits = {"min_detections": 1, "min_classes": 1, "min_area": 0}
    parts += [
        f"{key} {getattr(rule, key):g}" for key, default in limits.items() if getattr(rule, key) != default
    ]
    return "; ".join(parts)


def calibration_method(rule: Rule) -> list[str]:
    if rule.calibrate is None:
        return []
    how = {
        "fpr": "each class takes the lowest observed score whose false positive rate is within the limit",
        "youden": "each class takes the observed score with the highest sensitivity plus specificity",
    }.get(
        rule.calibrate.method,
        "every class gets one false positive rate, set so that the whole rule meets its target",
    )
    return [
        f"Calibration by {rule.calibrate.method}: {how}. "
        "The interval of a tau is a bootstrap of 1,000 calibrations."
    ]


def tau_cells(study: Study, rule: Rule, dataset: str | None = None) -> list[dict[str, Any]]:
    """Per class: its tau, with a bootstrap interval if it is calibrated, and whether it is at floor."""
    if rule.calibrate is None:
        return [{"tau": tau} for tau in screening.thresholds(study, rule).tau]
    dataset = dataset or rule.calibrate.on
    fitted = screening.thresholds(
        study, rule.model_copy(update={"calibrate": rule.calibrate.model_copy(update={"on": dataset})})
    )
    return [
        {
            "tau": Interval(estimate=tau, low=low, high=high),
            "note": "no threshold" if np.isnan(tau) else "at floor" if floor else "",
        }
        for tau, floor, low, high in zip(*fitted, *screening.tau_bounds(study, dataset, rule), strict=True)
    ]


def tau_notes(study: Study, name: str) -> list[str]:
    fitted = screening.thresholds(study, study.plan.rules[name])
    notes = []
    for finding, tau, at_floor in zip(study.plan.model.findings, *fitted, strict=True):
        if at_floor:
            notes.append(
                f"Rule {name}: the tau of {finding} is at floor. "
                "It is the lowest score kept and could not go lower."
            )
        elif np.isnan(tau):
            notes.append(
                f"Rule {name}: the data supports no threshold for {finding}, "
                f"so it is switched off with tau {NO_THRESHOLD}."
            )
    return notes


def _target(target: Calibrate) -> str:
    guarantee = f" with {target.confidence:.4g} confidence" if target.confidence else ""
    if target.method == "youden":
        return "Youden per class"
    if target.method == "sensitivity":
        return f"sensitivity {target.min_sensitivity:g}{guarantee}"
    return f"FPR {target.max_fpr:g} {'per class' if target.method == 'fpr' else 'jointly'}{guarantee}"
