"""Brings what an earlier format stored up to today's. Nothing here may ever be removed."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

from visado.plan.load import Document


def observations_of_format_1(stored: dict[str, Any], plan: Document) -> Iterator[dict[str, Any]]:
    """Format 1 filed each under a phrase. Names may hold any word, so the plan's own are tried."""
    datasets, gates, rules = (list(plan.get(table, ())) for table in ("datasets", "gates", "rules"))

    def under(field: str) -> Callable[[Any], Any]:
        return lambda value: {field: value}

    phrases: list[tuple[str, str, list[list[str]], Callable[[Any], Any]]] = [
        ("image rules of {}", "image_rules", [datasets], under("images")),
        ("cases of {} in {}", "shared_cases", [datasets, datasets], under("cases")),
        ("copies within {}", "copies_within", [datasets], under("pairs")),
        ("images of {} without a fingerprint", "featureless", [datasets], under("images")),
        ("{} fitted on {}", "fitted_here", [rules, datasets], under("found")),
        ("shortcut of {}", "shortcut", [datasets], dict),
        ("timings of {}", "timings", [gates], dict),
        ("model of {}", "inspection", [gates], dict),
        ("breaking input of {}", "breaking", [gates], under("input")),
        ("explanations of {}", "explained", [gates], dict),
    ]
    for phrase, kind, names, convert in phrases:
        for subject in product(*names):
            if (key := phrase.format(*subject)) in stored:
                yield {"kind": kind, "subject": subject, "value": convert(stored[key])}


def plan_of_any_format(plan: Document) -> Document:
    """Before `leave_out_ungradable`, a floor on a dataset's coverage did what that key does."""
    covered = {
        gate["dataset"]
        for gate in plan.get("gates", {}).values()
        if gate["check"] == "metrics" and "coverage" in gate["min"]
    }
    for name, dataset in plan.get("datasets", {}).items():
        dataset.setdefault("leave_out_ungradable", name in covered and bool(dataset.get("ungradable")))
    for gate in plan.get("gates", {}).values():
        if gate["check"] == "boxes":  # Before it had its own, it ranked what the model's kept.
            gate.setdefault("min_score", plan["model"]["min_score"])
    return plan


def index_of_format_1(index: dict[str, Any]) -> dict[str, Any]:
    """Format 1 did not name the task of each output."""
    tasks = (
        ("classification" if "probabilities" in entry else "detection", entry) for entry in index["outputs"]
    )
    return index | {"outputs": [entry | {"task": task} for task, entry in tasks]}
