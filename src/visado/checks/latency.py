"""Time per image, measured by pytest-benchmark on real images. It is never cached."""

import itertools
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from visado.checks.check import About, Slice
from visado.checks.common.bases import FileCheck
from visado.errors import VisadoError, refusal
from visado.evidence.runner import Runner
from visado.evidence.store import Observation, Store
from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Chart, Exhibits, Figure
from visado.models.machine import usable_cores
from visado.models.pipeline import Model
from visado.plan.fields import Count
from visado.plan.schema import Plan
from visado.plan.validate import require_images, require_known, require_model
from visado.stats import timings
from visado.stats.metric import Support
from visado.stats.timings import TimingSeries

QUANTILES = {"median_ms": 0.5, "p95_ms": 0.95, "p99_ms": 0.99}
IMAGES = 24  # Held in memory as tensors, to time the model alone.
WARM_UP_ROUNDS = 5
NO_TIMINGS = "pytest-benchmark took no timings; run without --benchmark-disable"
METHOD = (
    "Latency is timed by the wall clock, one image a round, after a warm-up, with no other model loaded. "
    "With a reference, the two models are timed in alternation, and slowdown is the median of their ratios. "
    "End to end, timings are never worth more than the number of different images."
)

Step = Callable[[], object]


class Timings(Observation):
    kind = "timings"
    threads: int
    against: str | None
    ms: list[float]
    reference_ms: list[float]  # Taken in alternation with `ms`.
    images: int = IMAGES  # The rounds go round so many.


class LatencyCheck(FileCheck):
    question = "Is it fast enough?"
    experiments = "visado.suite.test_latency"
    version = 2
    cost = 3

    threads: Annotated[Count, Field(le=1024)] | None = None
    """Threads for one inference. Default: every usable core."""
    rounds: Annotated[Count, Field(le=1_000_000)] | None = None
    """Timings to take. Default: twice what the bound of p95 needs, or of p99 where that is gated."""
    scope: Literal["model", "end-to-end"] = "model"
    """end-to-end also times reading, decoding, preprocessing and post-processing."""
    against: str | None = None
    """A reference to time in alternation, for `slowdown`."""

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

    def shown(self, store: Store) -> Collection[str]:
        return [name for name in super().shown(store) if self.against or name != "slowdown"]

    def rounds_in(self, plan: Plan) -> int:
        highest = max((QUANTILES.get(name, 0) for name in self.limited), default=0)
        return self.rounds or 2 * timings.timings_needed(max(highest, 0.95), plan.visado.confidence)

    def images_needed(self, plan: Plan, dataset: str) -> int | None:
        if dataset != self.dataset:
            return 0
        return self.rounds_in(plan) if self.scope == "end-to-end" else IMAGES

    def gather(self, runner: Runner) -> None:
        runner.observe(Timings, lambda: _take_timings(runner, self), self.name)

    def series(self, store: Store, values: ArrayLike | None = None) -> TimingSeries:
        """The candidate's timings, or other values with one for each round."""
        taken = store.observed(Timings, self.name)
        values = np.array(taken.ms if values is None else values)
        return TimingSeries(values, taken.images, by_image=self.scope == "end-to-end")

    def about(self, store: Store, figure: str, part: Slice) -> About:
        taken = self.series(store)
        return {
            "support": Support(taken.units, "timed images" if taken.by_image else "timings"),
            "detail": self._how(store) + _too_few(store, figure, taken),
        }

    def describe(self, store: Store, figures: list[Figure]) -> Exhibits:
        taken = store.observed(Timings, self.name)
        by_model = {"candidate": np.array(taken.ms)}
        rows = {f.metric: {"figure": f.metric, "candidate": display.cell(f)} for f in figures}
        median, p95 = np.quantile(taken.ms, [0.5, 0.95])
        how = self._how(store)
        answer = f"An image takes {number(median)} ms at the median and {number(p95)} ms at p95 ({how})."
        if self.against is not None:
            ms = by_model[name := f"reference {self.against}"] = np.array(taken.reference_ms)
            for figure in rows.keys() & QUANTILES:
                estimate = self.series(store, ms).quantile(QUANTILES[figure], store.plan.visado.confidence)
                rows[figure][name] = display.cell(estimate)
            answer += (
                f" That is {number(np.median(by_model['candidate'] / ms))} times as long as {self.against}."
            )
        edges = np.histogram_bin_edges(np.concatenate(list(by_model.values())), 30)
        chart = Chart(
            title="Latency distribution",
            alt=f"Histogram of {len(taken.ms)} timings, with a median of {number(median)} ms.",
            x_label="milliseconds",
            y_label="share of timings",
            series=[display.histogram(name, values, edges) for name, values in by_model.items()],
            marks={"p95": p95},
        )
        return Exhibits(
            answer=answer,
            tables=[display.records_table("Latency", list(rows.values()))],
            charts=[chart],
            methods=[METHOD, timings.METHOD],
            limitations=[
                "Latency holds for the machine named under provenance, not for the device you deploy on."
            ],
        )

    def _how(self, store: Store) -> str:
        taken = store.observed(Timings, self.name)
        return f"{len(taken.ms)} timings, scope {self.scope}, threads {taken.threads}"


def _take_timings(runner: Runner, gate: LatencyCheck) -> Timings:
    assert runner.fixture
    benchmark = runner.fixture("benchmark")
    if benchmark.disabled:
        raise refusal(NO_TIMINGS, VisadoError)
    benchmark.extra_info["visado_gate"] = gate.name
    rounds, threads = gate.rounds_in(runner.plan), gate.threads or usable_cores()
    cases = runner.order(gate.dataset)[: gate.images_needed(runner.plan, gate.dataset)]
    ms: list[float] = []
    reference_ms: list[float] = []
    with ExitStack() as stack:
        names = [None] if gate.against is None else [None, gate.against]
        models = [stack.enter_context(Model(runner.plan.spec(name), threads)) for name in names]
        steps = itertools.cycle(zip(cases, *(_steps(runner, gate, m, cases) for m in models), strict=True))

        def next_round() -> tuple[tuple[Step, list[float]], dict[str, Any]]:
            case, candidate, *references = next(steps)
            for step in references:
                if gate.scope == "end-to-end":  # Or the first to read the file would fetch it for the other.
                    next(runner.pixels(gate.dataset, [case]))
                _time(step, reference_ms)
            return (candidate, ms), {}

        benchmark.pedantic(_time, setup=next_round, rounds=rounds, warmup_rounds=WARM_UP_ROUNDS)
    ms, reference_ms = (each[WARM_UP_ROUNDS:][:rounds] for each in (ms, reference_ms))
    return Timings(threads=threads, against=gate.against, ms=ms, reference_ms=reference_ms, images=len(cases))


def _time(step: Step, ms: list[float]) -> None:
    """By the wall clock for both models, whichever timer pytest-benchmark was given for its own table."""
    start = time.perf_counter()
    step()
    ms.append(1000 * (time.perf_counter() - start))


def _steps(runner: Runner, gate: LatencyCheck, model: Model, cases: np.ndarray) -> list[Step]:
    """What is timed, for each image. Its outputs are checked first: a broken model's speed means nothing."""
    runner.on_image(gate.dataset, cases[0], model.predict)

    def step(case: int) -> Step:
        if gate.scope == "end-to-end":
            return lambda: runner.on_image(gate.dataset, case, model.predict)
        return runner.on_image(gate.dataset, case, model.inference)

    return [step(case) for case in cases]


def _too_few(store: Store, figure: str, taken: TimingSeries) -> str:
    needed = timings.timings_needed(QUANTILES.get(figure, 0.5), store.plan.visado.confidence)
    if figure not in (*QUANTILES, "slowdown") or taken.units >= needed:
        return ""
    if len(taken.values) < needed:
        return f"; its bound needs rounds = {needed} or more"
    return f"; end to end, its bound needs {needed} different images, and {taken.images} were timed"
