"""Everything that is checked before any inference: the plan, and the inputs that it must fit."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from visado.analysis.screening import require_servable
from visado.errors import DataError, ModelError, PlanError, VisadoError
from visado.evidence.live import LiveStudy
from visado.evidence.records import Evidence
from visado.plan.load import parse_plan, read_document
from visado.plan.schema import ModelSpec, Plan
from visado.session.package import Archive
from visado.verdict.registry import gate_type


def open_plan(path: Path, model: Path | None = None) -> Plan:
    """`model` is judged in place of the plan's own."""
    document = read_document(path)
    if model is not None:
        _swap_model(document, model)
    return parse_plan(document, gate_type, path.parent, _complete)


def check_stored_predictions(study: LiveStudy) -> None:
    """A rule that stored predictions cannot serve is a fault of the plan. Bad data is left to the gates."""
    for gate in study.plan.gates.values():
        if gate.needs_outputs and study.plan.datasets[gate.dataset].predictions:
            with suppress(DataError, ModelError):
                for rule in gate.rules(study.plan):
                    require_servable(study, gate.dataset, rule, study.outputs(gate.dataset))


def read_previous(path: Path, reports: Path) -> tuple[Evidence, dict[str, Any]]:
    if path.resolve() == (reports / "evidence.zip").resolve():
        raise VisadoError(
            f"--visado-previous: this run would overwrite {path}; move it out of {reports} first"
        )
    with Archive(path) as archive:
        if faults := archive.checksum_faults():
            raise VisadoError(f"--visado-previous: {path} was changed after it was written: {faults[0]}")
        return archive.evidence(), archive.plan()


def _swap_model(document: dict[str, Any], model: Path) -> None:
    datasets, table = document.get("datasets"), document.get("model", {})
    for name, dataset in datasets.items() if isinstance(datasets, dict) else ():
        if isinstance(dataset, dict) and "predictions" in dataset:
            raise PlanError(f"--visado-model cannot apply: datasets.{name} has stored `predictions`")
    if not model.is_file():
        raise PlanError(f"--visado-model: {model} is not a file")
    if isinstance(table, dict):
        document["model"] = table | {"path": str(model)}


def _complete(spec: ModelSpec) -> ModelSpec:
    if spec.path is None:
        return spec
    from visado.models.metadata import complete

    return complete(spec)
