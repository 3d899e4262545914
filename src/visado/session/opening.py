"""Everything that is checked before any inference: the plan, and the inputs that it must fit."""

from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from visado.checks.check import checks_of
from visado.checks.common import asking
from visado.checks.consistency import validate
from visado.checks.custom import OutsideCheck
from visado.checks.planning import Checks, needs_of, parse_plan
from visado.checks.shipped import SHIPPED
from visado.datasets.redaction import redacted
from visado.errors import DataError, ModelError, PlanError, VisadoError
from visado.evidence.archive import Archive
from visado.evidence.runner import Runner
from visado.experiments.entries import refuse_too_many
from visado.inference.passes import Source
from visado.models.metadata import complete
from visado.plan.functions import file_of
from visado.plan.load import as_table, read_document
from visado.plan.schema import Plan
from visado.session.conflicts import conflicts
from visado.verdict.history import Archived

DATA_KEYS = {"images", "labels", "predictions", "boxes", "masks"}


def open_plan(path: Path, model: Path | None = None, checks: Checks = SHIPPED) -> Plan:
    """`model` is judged in place of the plan's own."""
    document = read_document(path)
    if model is not None:
        _swap_model(document, model)
    return redacted(validate(parse_plan(document, checks, path.parent, complete)))


def open_plan_alone(path: Path, with_data: bool = True) -> Plan:
    """Without pytest, and so without other plugins' checks. Unless `with_data`, that need not exist yet."""
    try:
        document = read_document(path)
        for dataset in () if with_data else as_table(document.get("datasets", {}), "datasets").values():
            dataset |= dict.fromkeys(as_table(dataset, "datasets.NAME").keys() & DATA_KEYS, ".")
            if isinstance(dataset.get("graders"), list):
                dataset["graders"] = ["."] * len(dataset["graders"])
        gates = as_table(document.get("gates", {}), "gates")
        named = (str(as_table(gate, f"gates.{name}").get("check", "metrics")) for name, gate in gates.items())
        checks = {name: SHIPPED.get(name, OutsideCheck) for name in named}
        return redacted(validate(parse_plan(document, checks, path.absolute().parent, complete)))
    except PlanError as error:
        raise PlanError(f"{path}: {error}") from None


def open_runner(plan: Plan, cache: Path, progress: TextIO) -> Runner:
    """With all that can show a fault of the plan before any inference. Bad data is left to the gates."""
    runner = Runner(plan, needs_of(plan), cache, progress)
    for gate in checks_of(plan).values():
        with suppress(DataError, ModelError):
            if gate.columns():  # Its entries are the column's values.
                runner.cases(gate.dataset)
            if gate.needs_outputs and plan.datasets[gate.dataset].predictions and (rules := gate.rules(plan)):
                runner.recall(source := Source(gate.dataset))
                for rule in rules:
                    asking.require_servable(runner.store, source, rule)
    refuse_too_many(runner.store)
    if plan.model.path is not None:
        runner.notes += conflicts()
    return runner


def read_archive(path: Path, flag: str) -> Archived:
    with Archive(path) as archive:
        if faults := archive.checksum_faults():
            raise VisadoError(f"{flag}: {path} was changed after it was written: {faults[0]}")
        return Archived(archive.evidence(), archive.plan(), archive.manifest["images"])


def _swap_model(document: dict[str, Any], model: Path) -> None:
    datasets, table = document.get("datasets"), document.get("model", {})
    for name, dataset in datasets.items() if isinstance(datasets, dict) else ():
        if isinstance(dataset, dict) and "predictions" in dataset:
            raise PlanError(f"--visado-model cannot apply: datasets.{name} has stored `predictions`")
    if not file_of(model).is_file():
        raise PlanError(f"--visado-model: {model} is not a file")
    if isinstance(table, dict):
        document["model"] = table | {"path": str(model)}
