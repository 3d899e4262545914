"""How rules and their thresholds are shown."""

from typing import Any

import numpy as np

from visado.checks.common import asking
from visado.evidence.store import Store, derived
from visado.exhibits.parts import Interval
from visado.inference.passes import Source
from visado.plan.rule_spec import Calibrate, Rule
from visado.screening.rules import NO_THRESHOLD


def describe_rule(rule: Rule) -> str:
    parts = ["fixed"] if rule.tau is not None else []
    if rule.calibrate:
        parts.append(f"{_target(rule.calibrate)} on {rule.calibrate.on}")
    limits = {"min_detections": 1, "min_classes": 1, "min_area": 0}
    parts += [
        f"{key} {getattr(rule, key):g}" for key, default in limits.items() if getattr(rule, key) != default
    ]
    return "; ".join(parts)


def when_it_flags(rule: Rule) -> str:
    needs = "any class reaches its" if rule.min_classes == 1 else f"{rule.min_classes} classes reach their"
    count = f", with {rule.min_detections} or more detections in all" if rule.min_detections > 1 else ""
    area = f" Boxes under {rule.min_area:g} square pixels do not count." if rule.min_area else ""
    return f"Flags an image when {needs} threshold{count}.{area}"


def origin_of_tau(rule: Rule) -> str:
    if (target := rule.calibrate) is None:
        return "Thresholds fixed in the plan."
    aim = {
        "youden": "for each class's best sum of sensitivity and specificity",
        "sensitivity": f"to find {100 * (target.min_sensitivity or 0):g}% of positives",
        "fpr": f"so that each class flags at most {100 * (target.max_fpr or 0):g}% of negatives",
        "joint_fpr": f"so that the rule flags at most {100 * (target.max_fpr or 0):g}% of negatives",
    }[target.method]
    sure = f", with {100 * target.confidence:g}% confidence" if target.confidence else ""
    return f"Thresholds fitted on {target.on} {aim}{sure}."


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


def tau_cells(store: Store, rule: Rule, dataset: str | None = None) -> list[dict[str, Any]]:
    """Per class: its tau, with a bootstrap interval if it is calibrated, and whether it is at floor."""
    if rule.calibrate is None:
        return [{"tau": tau} for tau in asking.thresholds(store, rule).tau]
    dataset = dataset or rule.calibrate.on
    fitted = asking.thresholds(
        store, rule.model_copy(update={"calibrate": rule.calibrate.model_copy(update={"on": dataset})})
    )
    return [
        {
            "tau": Interval(estimate=tau, low=low, high=high),
            "note": "no threshold" if np.isnan(tau) else "at floor" if floor else "",
        }
        for tau, floor, low, high in zip(*fitted, *_tau_bounds(store, dataset, _as_fitted(rule)), strict=True)
    ]


def tau_notes(store: Store, name: str) -> list[str]:
    fitted = asking.thresholds(store, store.plan.rules[name])
    notes = []
    for finding, tau, at_floor in zip(store.task.rule_classes, *fitted, strict=True):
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


def _as_fitted(rule: Rule) -> Rule:
    """fpr and youden fit each class alone, so rules that differ only in their counts share a bootstrap."""
    alone = rule.calibrate and rule.calibrate.method in ("fpr", "youden")
    return rule.model_copy(update={"min_classes": 1, "min_detections": 1}) if alone else rule


@derived
def _tau_bounds(store: Store, dataset: str, rule: Rule) -> np.ndarray:
    return asking.screen(store, Source(dataset), rule).tau_bounds(rule)


def _target(target: Calibrate) -> str:
    guarantee = f" with {target.confidence:.4g} confidence" if target.confidence else ""
    if target.method == "youden":
        return "Youden per class"
    if target.method == "sensitivity":
        return f"sensitivity {target.min_sensitivity:g}{guarantee}"
    return f"FPR {target.max_fpr:g} {'per class' if target.method == 'fpr' else 'jointly'}{guarantee}"
