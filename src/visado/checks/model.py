"""The file itself: its size, opset and memory, and whether it keeps the model contract."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, ClassVar

from visado.analysis import display
from visado.analysis.gates import ModelGate
from visado.evidence.records import Findings
from visado.evidence.study import Study
from visado.plan.schema import Plan
from visado.plan.validate import require_model

if TYPE_CHECKING:
    from visado.evidence.live import LiveStudy

PICTURES = 6


class Gate(ModelGate):
    question = "Is the file small enough, and does it behave as a model must?"
    cost = 0
    always_max: ClassVar[dict[str, float]] = {"contract_faults": 0}

    def figures(self, plan: Plan) -> Collection[str]:
        return ["size_mb", "opset", "peak_memory_mb"]

    def validate_in(self, plan: Plan) -> None:
        require_model(plan)


def measure(study: Study, gate: Gate) -> Findings:
    seen = study.observe(f"model of {gate.name}", lambda live: _inspect(live, gate))
    faults = [f"{clause}: {fault}" for clause, fault in seen["contract"].items() if fault]
    clauses = [{"clause": clause, "result": fault or "holds"} for clause, fault in seen["contract"].items()]
    size = f"The file takes {seen['facts']['size_mb']:.3g} MB. " if seen["facts"] else ""
    return Findings(
        answer=size
        + (f"It breaks the model contract, on {faults[0]}" if faults else "It keeps the model contract."),
        figures=[
            display.exact("contract_faults", len(faults), detail="; ".join(faults) or None),
            *(display.exact(name, value) for name, value in seen["facts"].items()),
        ],
        tables=[
            display.records_table(
                "The file", [{"figure": name, "value": value} for name, value in seen["facts"].items()]
            ),
            display.records_table("The contract", clauses),
        ],
    )


def _inspect(live: LiveStudy, gate: Gate) -> dict[str, Any]:
    from visado.errors import ModelError
    from visado.models.contract import check_contract
    from visado.models.memory import peak_memory_mb
    from visado.models.metadata import read_info

    spec = live.plan.model
    assert spec.path
    try:
        info = read_info(spec.path)
    except ModelError as error:
        live.notes.append(str(error))
        return {"facts": {}, "contract": {"loads": error.public}}
    cases = live.sample(gate.dataset, PICTURES).tolist() if gate.dataset else []
    contract = live.remember(
        ["contract", live.file_digests(gate.dataset, cases)],
        lambda: check_contract(spec, list(live.pixels(gate.dataset, cases))),
    )
    facts = {"size_mb": info.size_bytes / 1e6, "opset": info.opset}
    if ("peak_memory_mb" in gate.limited or gate.report_only) and not any(contract.values()):
        facts["peak_memory_mb"] = peak_memory_mb(spec)
    return {"facts": facts, "contract": contract}
