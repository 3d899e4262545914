"""Turns a plan into pytest nodes: one module per check, one test per entry."""

import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import pytest

from visado.checks.check import checks_of
from visado.evidence.store import Store
from visado.experiments.entries import Entry, computed_for
from visado.experiments.marks import Test, experiment_of, module_of
from visado.plan.schema import Plan

Assigned = dict[str, dict[Test | None, list[Entry]]]  # By check and test. None has the custom entries.


class Experiments(pytest.Module):
    """A check's module of experiments, named after the check."""

    imported: ModuleType
    tests: dict[Test | None, list[Entry]]

    def _getobj(self) -> ModuleType:
        """pytest would import it by its path, and so put site-packages on sys.path a second time."""
        return self.imported

    def istestfunction(self, obj: object, name: str) -> bool:
        """A project's `python_functions` is meant for its own tests."""
        return any(obj is test for test in self.tests if test)

    def istestclass(self, obj: object, name: str) -> bool:
        return False


class PlanFile(pytest.File):
    plan: Plan
    assigned: Assigned

    def collect(self) -> Iterator[Experiments]:
        gates = sorted(checks_of(self.plan).values(), key=lambda gate: gate.cost)
        for name, check in {gate.check: type(gate) for gate in gates}.items():
            if any(self.assigned[name]):
                module = module_of(check)
                node = Experiments.from_parent(
                    self, path=Path(str(module.__file__)), nodeid=f"{self.nodeid}::{name}"
                )
                node.name, node.imported, node.tests = name, module, self.assigned[name]
                yield node


def assign_tests(store: Store, entries: list[Entry]) -> Assigned:
    assigned: Assigned = {}
    for entry in entries:
        gate = checks_of(store.plan)[entry.gate]
        test = experiment_of(gate, computed_for(store, entry).metric, store.plan)
        assigned.setdefault(gate.check, {}).setdefault(test, []).append(entry)
    return assigned


def entry_id(entry: Entry) -> str:
    """pytest-html does not escape ids, and -k cannot match every character."""
    return re.sub(r"[^\w.+-]+", "_", "-".join(part for part in entry.key if part is not None))


def data_folders(plan: Plan) -> set[Path]:
    return {
        path.resolve()
        for dataset in plan.datasets.values()
        for path in (dataset.images, dataset.boxes, dataset.masks)
        if path
    }
