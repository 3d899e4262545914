"""Time per image, measured by pytest-benchmark on real images. It is never cached."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from visado.analysis import display
from visado.analysis.gates import ModelGate
from visado.errors import VisadoError
from visado.evidence.records import Chart, Findings, Support
from visado.evidence.study import Study
from visado.plan.fields import Count
from visado.plan.schema import Plan
from visado.plan.validate import require_images, require_known, require_model
from visado.stats import samples
from visado.stats.estimate import Estimate

if TYPE_CHECKING:
    from visado.evidence.live import LiveStudy
    from visado.models.pipeline import Model

QUANTILES = {"median_ms": 0.5, "p95_ms": 0.95, "p99_ms": 0.99}
IMAGES = 24
WARM_UP_ROUNDS = 5
NO_TIMINGS = "pytest-benchmark took no timings; run without --benchmark-disable"
METHOD = (
    "Latency is timed by pytest-benchmark, one image a round, after a warm-up, with no other model loaded. "
    "Percentiles have order-statistic bounds. With a reference, the two models are timed in alternation."
)


class Gate(ModelGate):
    question = "Is it fast enough?"
    cost = 3

    threads: Annotated[Count, Field(le=1024)] | None = None
    """Threads for one inference. Default: every usable core."""
    rounds: Annotated[Count, Field(le=1_000_000)] | None = None
    """Timings to take. Default: twice what the bound of the highest gated percentile needs."""
    scope: Literal["model", "end-to-end"] = "model"
    """end-to-end also times reading, decoding, preprocessing and post-processing."""
    against: str | None = None
    """A reference to time in alternation, for `slowdown`."""

    @property
    def key(self) -> str:
        return f"timings of {self.name}"

    def figures(self, plan: Plan) -> Collection[str]:
        return ["mean_ms", *QUANTILES, "fps", "slowdown"]

    def validate_in(self, plan: Plan) -> None:
        require_model(plan)
        require_images(plan, self.dataset)
        if "slowdown" in self.limited and self.against is None:
            raise ValueError("slowdown needs `against`, the reference to time beside the model")
        if self.against is not None:
            require_known("reference", self.against, plan.references)
            if plan.references[self.against].path is None:
                raise ValueError(f"references.{self.against} has no `path`, so it cannot be timed")


def take_timings(live: LiveStudy, gate: Gate, benchmark: Any) -> dict[str, Any]:
    from visado.models.machine import usable_cores
    from visado.models.pipeline import Model

    if benchmark.disabled:
        raise VisadoError(NO_TIMINGS, NO_TIMINGS)
    highest = max((QUANTILES.get(name, 0) for name in gate.limited), default=0)
    needed = samples.timings_needed(max(highest, 0.95), live.plan.visado.confidence)
    rounds = gate.rounds or (2 * needed if highest >= 0.95 else needed)
    threads, reference_seconds = gate.threads or usable_cores(), []
    with ExitStack() as stack:
        names = [None] if gate.against is None else [None, gate.against]
        models = [stack.enter_context(Model(live.plan.spec(name), threads)) for name in names]
        candidate, *references = (itertools.cycle(_rounds(live, gate, model)) for model in models)

        def next_round() -> tuple[tuple[Callable[[], object]], dict[str, Any]]:
            for step in map(next, references):
                start = time.perf_counter()
                step()
                reference_seconds.append(time.perf_counter() - start)
            return (next(candidate),), {}

        benchmark.pedantic(lambda step: step(), setup=next_round, rounds=rounds, warmup_rounds=WARM_UP_ROUNDS)
    return {
        "threads": threads,
        "against": gate.against,
        "ms": np.array(benchmark.stats.stats.data) * 1000,
        "reference_ms": np.array(reference_seconds[WARM_UP_ROUNDS:][:rounds]) * 1000,
    }


def _rounds(live: LiveStudy, gate: Gate, model: Model) -> list[Callable[[], object]]:
    """What is timed, for each image. Its outputs are checked first: a broken model's speed means nothing."""
    cases = live.order(gate.dataset)[:IMAGES]
    model.predict(next(live.pixels(gate.dataset, cases)))

    def step(case: int) -> Callable[[], object]:
        if gate.scope == "end-to-end":
            return lambda: model.predict(next(live.pixels(gate.dataset, [case])))
        tensor = model.tensor(model.resize(next(live.pixels(gate.dataset, [case]))))
        return lambda: model.run(tensor)

    return [step(case) for case in cases]


def measure(study: Study, gate: Gate) -> Findings:
    taken = study.observed(gate.key)
    timings = {"candidate": np.array(taken["ms"])}
    if gate.against is not None:
        timings[f"reference {gate.against}"] = np.array(taken["reference_ms"])
    summaries = {name: _summarise(study, ms) for name, ms in timings.items()}
    estimates, ms = summaries["candidate"], timings["candidate"]
    if gate.against is not None:
        estimates["slowdown"] = samples.paired_ratio(
            ms, np.array(taken["reference_ms"]), study.plan.visado.confidence
        )
    detail = f"{len(ms)} timings, scope {gate.scope}, threads {taken['threads']}"
    support = Support(cases=len(ms), noun="timings")
    edges = np.histogram_bin_edges(np.concatenate(list(timings.values())), 30)
    rows = [
        {"figure": metric}
        | {name: display.cell(own[metric]) for name, own in summaries.items() if metric in own}
        for metric in estimates
    ]
    median, p95 = (display.number(estimates[name].value) for name in ("median_ms", "p95_ms"))
    answer = f"An image takes {median} ms at the median and {p95} ms at p95 ({detail})."
    if gate.against is not None:
        answer += f" That is {display.number(estimates['slowdown'].value)} times as long as {gate.against}."
    return Findings(
        answer=answer,
        figures=[
            display.figure(name, value, support=support, detail=detail + _too_few(study, name, len(ms)))
            for name, value in estimates.items()
        ],
        tables=[display.records_table("Latency", rows)],
        charts=[
            Chart(
                title="Latency distribution",
                alt=f"Histogram of {len(ms)} timings, with a median of {median} ms.",
                x_label="milliseconds",
                y_label="share of timings",
                series=[display.histogram(name, values, edges) for name, values in timings.items()],
                marks={"p95": estimates["p95_ms"].value},
            )
        ],
        methods=[METHOD],
        limitations=[
            "Latency holds for the machine named under provenance, not for the device you deploy on."
        ],
    )


def _too_few(study: Study, figure: str, rounds: int) -> str:
    needed = samples.timings_needed(QUANTILES.get(figure, 0.5), study.plan.visado.confidence)
    is_quantile = figure in (*QUANTILES, "slowdown")
    return f"; its bound needs rounds = {needed} or more" if is_quantile and rounds < needed else ""


def _summarise(study: Study, ms: np.ndarray) -> dict[str, Estimate]:
    mean = samples.mean(ms, study.sampling())
    quantiles = {name: samples.quantile(ms, q, study.plan.visado.confidence) for name, q in QUANTILES.items()}
    fps = Estimate(1000 / mean.value, 1000 / mean.high, 1000 / mean.low if mean.low > 0 else np.nan)
    return {"mean_ms": mean, **quantiles, "fps": fps}
