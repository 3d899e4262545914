"""The file itself: its size, opset and memory, and whether it keeps the model contract."""

from collections.abc import Collection
from typing import ClassVar

from visado.checks.check import About, Slice
from visado.checks.common.bases import FileCheck
from visado.errors import ModelError
from visado.evidence.runner import Runner
from visado.evidence.store import Observation, Store
from visado.exhibits import display
from visado.exhibits.parts import Exhibits, Figure
from visado.models.contract import check_contract
from visado.models.formats import format_of
from visado.models.memory import peak_memory_mb
from visado.models.metadata import read_info
from visado.plan.schema import Plan
from visado.plan.validate import require_model

CONTRACT = "contract_faults"
PICTURES = 6
FACTS = ("size_mb", "opset", "peak_memory_mb")
FEWER_FACTS = {"python": (), "pt2": ("size_mb",)}  # By format.


class Inspection(Observation):
    kind = "inspection"
    facts: dict[str, int | float | None]
    contract: dict[str, str | None]  # Each clause's fault.

    @property
    def faults(self) -> list[str]:
        return [f"{clause}: {fault}" for clause, fault in self.contract.items() if fault]


def _measurable(plan: Plan) -> Collection[str]:
    return FEWER_FACTS.get(format_of(plan.model.path), FACTS) if plan.model.path else FACTS


class ModelCheck(FileCheck):
    question = "Is the file small enough, and does it behave as a model must?"
    experiments = "visado.suite.test_model"
    cost = 0
    always_max: ClassVar[dict[str, float]] = {CONTRACT: 0}

    def figures(self, plan: Plan) -> Collection[str]:
        return FACTS

    def validate_in(self, plan: Plan) -> None:
        require_model(plan)
        for figure in set(self.limited) & set(FACTS) - set(_measurable(plan)):
            raise ValueError(f"{figure} is not measured for a model that runs in Python; limit the export's")

    def gather(self, runner: Runner) -> None:
        runner.observe(Inspection, lambda: self._inspect(runner), self.name)

    def about(self, store: Store, figure: str, part: Slice) -> About:
        faults = store.observed(Inspection, self.name).faults
        return {"detail": "; ".join(faults) or None} if figure == CONTRACT else {}

    def describe(self, store: Store, figures: list[Figure]) -> Exhibits:
        seen = store.observed(Inspection, self.name)
        size = f"The file takes {seen.facts['size_mb']:.3g} MB. " if seen.facts else ""
        holds = (
            f"breaks the model contract, on {seen.faults[0]}" if seen.faults else "keeps the model contract."
        )
        facts = [{"figure": name, "value": value} for name, value in seen.facts.items()]
        clauses = [{"clause": clause, "result": fault or "holds"} for clause, fault in seen.contract.items()]
        tables = [display.records_table("The file", facts), display.records_table("The contract", clauses)]
        return Exhibits(answer=f"{size}It {holds}", tables=tables)

    def _inspect(self, runner: Runner) -> Inspection:
        spec = runner.plan.model
        assert spec.path
        try:
            info = read_info(spec.path)
        except ModelError as error:
            runner.notes.append(str(error))
            return Inspection(facts={}, contract={"loads": error.public})
        cases = sorted(runner.order(self.dataset)[:PICTURES].tolist()) if self.dataset else []
        contract = runner.remember(
            ["contract", runner.file_digests(self.dataset, cases)],
            lambda: check_contract(spec, list(runner.pixels(self.dataset, cases)), runner.notes),
        )
        facts = {"size_mb": info.size_bytes / 1e6, "opset": info.opset}
        known = _measurable(runner.plan)
        facts = {name: value for name, value in facts.items() if name in known}
        wanted = known if self.report_only else self.limited
        if "peak_memory_mb" in wanted and not any(contract.values()):
            facts["peak_memory_mb"] = peak_memory_mb(spec)
        return Inspection(facts=facts, contract=contract)
