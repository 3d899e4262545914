"""The file itself: its size, opset and memory, and whether it keeps the model contract."""

from collections.abc import Collection, Iterator
from typing import ClassVar

import numpy as np
from pydantic import Field

from visado.checks.check import CONTRACT, About, Slice
from visado.checks.common.bases import FileCheck
from visado.errors import ModelError, some
from visado.evidence.runner import Runner
from visado.evidence.store import Observation, Store
from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Exhibits, Figure
from visado.models.contract import LOADS, check_contract
from visado.models.formats import format_of
from visado.models.memory import peak_memory_mb
from visado.models.metadata import read_info
from visado.models.pipeline import Model, synthetic_pictures
from visado.plan.schema import Plan
from visado.plan.validate import require_model

CONTRACT_PICTURES = 6
HEADROOM = "fp16_headroom"
FACTS = ("size_mb", "opset", "peak_memory_mb", HEADROOM)
FEWER_FACTS = {"python": (), "pt2": ("size_mb",)}  # By format.
IN_RANGE = "keeps its fp16 tensors in range"
FP16_MAX = 65504
RANGE_PICTURES = 500
MOST_PEAKS_LISTED = 5


class Inspection(Observation):
    kind = "inspection"
    facts: dict[str, int | float | None]
    contract: dict[str, str | None]  # Each clause's fault.
    fp16_peaks: dict[str, float] = Field(default_factory=dict)  # The nodes with the largest values.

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

    def shown(self, store: Store) -> Collection[str]:
        is_half = store.holds(Inspection, self.name) and store.observed(Inspection, self.name).fp16_peaks
        return [name for name in super().shown(store) if is_half or name != HEADROOM]

    def heading(self, measured: Collection[str]) -> str:
        return self.question if "size_mb" in self.limited else "Does the model behave as a model must?"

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
        size = f"The file takes {number(seen.facts['size_mb'])} MB. " if seen.facts else ""
        holds = (
            f"fails a sanity check, that it {seen.faults[0]}"
            if seen.faults
            else f"passes all {len(seen.contract)} sanity checks."
        )
        facts = [{"figure": name, "value": value} for name, value in seen.facts.items()]
        clauses = [{"clause": clause, "result": fault or "holds"} for clause, fault in seen.contract.items()]
        tables = [display.records_table("The file", facts), display.records_table("The contract", clauses)]
        if seen.fp16_peaks:
            rows = [
                {"node": node, "largest value": peak, "headroom": FP16_MAX / peak}
                for node, peak in seen.fp16_peaks.items()
            ]
            note = f"Headroom is {FP16_MAX:,} over the largest value. Below 1, the node overflows in fp16."
            tables.append(display.records_table("The fp16 nodes nearest to overflow", rows, note))
        return Exhibits(answer=f"{size}It {holds}", tables=tables)

    def _inspect(self, runner: Runner) -> Inspection:
        spec = runner.plan.model
        assert spec.path
        try:
            info = read_info(spec.path)
        except ModelError as error:
            runner.notes.append(str(error))
            return Inspection(facts={}, contract={"loads": error.public})
        cases = sorted(runner.order(self.dataset)[:CONTRACT_PICTURES].tolist()) if self.dataset else []
        paths = runner.cases(self.dataset).paths if cases else None
        names = [paths[case] for case in cases] if paths else []
        contract = runner.remember(
            ["contract", runner.file_digests(self.dataset, cases)],
            lambda: check_contract(spec, list(runner.pixels(self.dataset, cases)), runner.notes, names),
        )
        facts = {"size_mb": info.size_bytes / 1e6, "opset": info.opset}
        known = _measurable(runner.plan)
        facts = {name: value for name, value in facts.items() if name in known}
        wanted = known if self.report_only else self.limited
        if "peak_memory_mb" in wanted and not any(contract.values()):
            facts["peak_memory_mb"] = peak_memory_mb(spec)
        peaks = {} if contract[LOADS] else self._fp16_peaks(runner)
        highest = {node: peaks[node] for node in sorted(peaks, key=lambda x: -peaks[x])[:MOST_PEAKS_LISTED]}
        if peaks:
            facts[HEADROOM], contract[IN_RANGE] = FP16_MAX / max(peaks.values()), _overflow(peaks)
        return Inspection(facts=facts, contract=contract, fp16_peaks=highest)

    def _fp16_peaks(self, runner: Runner) -> dict[str, float]:
        from visado.models import half_range

        model = Model(runner.plan.model)
        path = model.spec.path
        assert path
        if not half_range.uses_half(path):
            return {}
        cases = sorted(runner.order(self.dataset)[:RANGE_PICTURES].tolist()) if self.dataset else []

        def feeds() -> Iterator[dict[str, np.ndarray]]:
            pictures = runner.pixels(self.dataset, cases) if cases else synthetic_pictures(model.input_size)
            return (model.feeds(model.tensor(model.resize(picture))) for picture in pictures)

        key = ["fp16 range", runner.file_digests(self.dataset, cases)]
        peaks = runner.remember(key, lambda: half_range.peaks(path, feeds()))
        return {node: peak for node, peak in peaks.items() if peak}


def _overflow(peaks: dict[str, float]) -> str | None:
    if not (over := [node for node, peak in peaks.items() if peak > FP16_MAX]):
        return None
    others = f", as do {some(over[1:], MOST_PEAKS_LISTED)}" if over[1:] else ""
    return (
        f"Node {over[0]} reaches {peaks[over[0]]:,.0f} and so passes the fp16 limit of {FP16_MAX:,}{others}. "
        "A CPU hides this by computing in fp32, but a device that computes in fp16 gives infinity or NaN. "
        "Keep such nodes, and those that read them, in fp32."
    )
