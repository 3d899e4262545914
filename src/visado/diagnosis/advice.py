"""A remedy as the lines of the plan that apply it."""

import re
from typing import Any

import numpy as np
import tomli_w

from visado.datasets.cases import Cases
from visado.errors import DataError
from visado.evidence.records import Cause
from visado.evidence.store import Store
from visado.plan.model_spec import Reference
from visado.plan.schema import Plan
from visado.tasks.registry import task_of
from visado.tasks.task import Remedy

TRIPLE = re.compile(r"\[\n" + r" +([-+.\de]+),\n" * 3 + r"\]")  # tomli_w gives each number a line.
KEEPS_REFERENCES = " Those under `references` keep each reference from inheriting the change."
BY_POSITION = (
    "The labels are tied to the order of `classes`, so changing that key would not help. Export the model "
    "again in the labels' order, or renumber the labels. The model's order is: "
)


def advise(store: Store, gate: str, remedy: Remedy, shown_by: str) -> Cause:
    plan = store.plan
    cause = Cause(gate=gate, cause=remedy.cause, shown_by=shown_by, fix=remedy.fix)
    if "classes" in remedy.model and _labels_would_move(store, plan.gates[gate].dataset, remedy):
        cause.fix = f"{BY_POSITION}{', '.join(remedy.model['classes'])}."
    elif tables := _tables(plan, remedy):
        cause.toml = TRIPLE.sub(r"[\1, \2, \3]", tomli_w.dumps(tables))
        cause.fix += KEEPS_REFERENCES if "references" in tables else ""
    return cause


def _tables(plan: Plan, remedy: Remedy) -> dict[str, Any]:
    kept = {name: _as_it_is(reference, remedy) for name, reference in plan.references.items()}
    model = _filled({**remedy.model, "preprocess": remedy.preprocess})
    return _filled({"model": model, "references": _filled(kept)})


def _as_it_is(reference: Reference, remedy: Remedy) -> dict[str, Any]:
    """The reference's present values of the keys that the remedy changes."""
    if reference.path is None:  # Stored predictions are read by `classes` and `output` alone.
        return {key: getattr(reference, key) for key in ("classes", "output") if key in remedy.model}
    values = dict(reference) | dict(task_of(reference).implied())
    preprocess = {key: getattr(reference.preprocess, key) for key in remedy.preprocess}
    return _filled({**{key: values[key] for key in remedy.model}, "preprocess": preprocess})


def _filled(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value}


def _labels_would_move(store: Store, dataset: str, remedy: Remedy) -> bool:
    """Labels that give a class by its number, as YOLO's do, follow `classes` wherever it goes."""
    plan, old = store.plan, store.cases(dataset)
    reordered = plan.model.model_copy(update={"classes": tuple(remedy.model["classes"])})
    try:
        new = task_of(reordered).read_cases(dataset, plan.datasets[dataset], labelled=old.labels is not None)
    except DataError:
        return True
    return _names(old, plan.model.classes) != _names(new, reordered.classes)


def _names(cases: Cases, classes: tuple[str, ...]) -> list[str]:
    labels = [] if cases.labels is None else cases.labels.tolist()
    return labels + ([] if cases.boxes is None else np.array(classes)[cases.boxes.label].tolist())
