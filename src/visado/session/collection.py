"""Turns a plan into pytest nodes: one module per check, one test per entry."""

import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import pytest

from visado.plan.schema import Plan
from visado.verdict.entries import Entry


class Experiment(pytest.Module):
    """A module of `visado.suite`, named after its check."""

    def funcnamefilter(self, name: str) -> bool:
        """A project's `python_functions` is meant for its own tests."""
        return name.startswith("test_")


class PlanFile(pytest.File):
    plan: Plan

    def collect(self) -> Iterator[Experiment]:
        gates = sorted(self.plan.gates.values(), key=lambda gate: gate.cost)
        for check in dict.fromkeys(gate.check for gate in gates):
            path = Path(str(files("visado.suite") / f"test_{check}.py"))
            if path.exists():  # The tests of a custom gate are the user's own.
                experiment = Experiment.from_parent(self, path=path, nodeid=f"{self.nodeid}::{check}")
                experiment.name = check
                yield experiment


def entry_id(entry: Entry) -> str:
    """pytest-html does not escape ids, and -k cannot match every character."""
    return re.sub(r"[^\w.+-]+", "_", "-".join(part for part in entry if part is not None))


def data_folders(plan: Plan) -> set[Path]:
    return {
        path.resolve()
        for dataset in plan.datasets.values()
        for path in (dataset.images, dataset.boxes)
        if path
    }
