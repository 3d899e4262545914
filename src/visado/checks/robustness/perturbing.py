"""Whether small changes to an image change the decision, and whether odd images break the model."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, field_validator

from visado.checks.check import CONTRACT, About, Reviewed, Slice
from visado.checks.common import paired
from visado.checks.common.paired import FLIP_RATE, PairedCheck, Pairing
from visado.evidence.runner import Runner
from visado.evidence.store import Observation, Store
from visado.exhibits import display
from visado.exhibits.parts import Chart, Exhibits, Figure, Series
from visado.images.perturbations import DEFAULT_NAMES, DEFAULT_STRENGTHS, RANGES, UNITS
from visado.inference.passes import Source
from visado.plan.fields import Count, Number
from visado.plan.schema import Plan
from visado.plan.validate import require_images, require_known, require_model
from visado.stats.estimate import Estimate
from visado.stats.metric import DROP, in_full
from visado.stats.proportions import proportion

METHOD = (
    "Perturbations are applied to the decoded image, on a seeded sample, and the gate judges each at its "
    "worst strength. Hypothesis searches the same ranges, and blank, tiny and very wide images, for an input "
    "that breaks the model's contract."
)


class Breaking(Observation):
    """The simplest input that breaks the model's contract, and how; or None."""

    kind = "breaking"
    input: str | None


class RobustnessCheck(PairedCheck):
    question = "Do the decisions survive small changes to the image?"
    experiments = "visado.suite.test_robustness"
    cost = 4
    needs_outputs = False
    always_max: ClassVar[dict[str, float]] = {CONTRACT: 0}

    perturbations: list[str] | dict[str, Number | list[Number]] = Field(default=list(DEFAULT_NAMES))
    """Names, or a table of names and strengths. Default: all but hue, at their usual strengths."""
    images: Count = 200
    """The size of the seeded sample."""

    @field_validator("perturbations")
    @classmethod
    def _are_known(cls, stated: Any) -> Any:
        for name in stated:
            require_known("perturbation", name, RANGES)
        return stated

    @property
    def strengths(self) -> dict[str, list[float]]:
        stated = self.perturbations
        table = (
            stated if isinstance(stated, dict) else {name: list(DEFAULT_STRENGTHS[name]) for name in stated}
        )
        return {
            name: sorted(set(np.atleast_1d(values).astype(float).tolist())) for name, values in table.items()
        }

    def parts(self, figure: str, store: Store) -> Sequence[str | None]:
        return [None] if figure == CONTRACT else list(self.strengths)

    def validate_in(self, plan: Plan) -> None:
        super().validate_in(plan)
        if self.min:
            raise ValueError("each figure is judged at its worst strength, so it takes a `max` and no `min`")
        require_model(plan)
        require_images(plan, self.dataset)
        if not self.strengths or not all(self.strengths.values()):
            raise ValueError("`perturbations` must name at least one, each with a strength")
        for name, values in self.strengths.items():
            low, high = RANGES[name]
            if not low <= values[0] <= values[-1] <= high:
                raise ValueError(
                    f"the strength of {name} ({UNITS[name]}) must lie between {low:g} and {high:g}"
                )

    def images_needed(self, plan: Plan, dataset: str) -> int | None:
        return self.images if dataset == self.dataset else 0

    def gather(self, runner: Runner) -> None:
        super().gather(runner)
        runner.observe(Breaking, lambda: Breaking(input=_search(runner, self)), self.name)
        if (rule := self.own_rule(runner.plan)) and rule.calibrate:
            runner.load(Source(rule.calibrate.on))
        runner.load(
            self._source(), *(self._source(name, at) for name, own in self.strengths.items() for at in own)
        )

    def reads(self, source: Source) -> bool:
        return source == self._source()

    def pairings(self, store: Store, perturbation: str | None, figure: str = "") -> list[Pairing]:
        """The plain sample against the perturbed one, at each strength."""
        name = str(perturbation)
        return [
            self.pairing(store, self._source(), self._source(name, at), figure) for at in self.strengths[name]
        ]

    def about(self, store: Store, figure: str, part: Slice) -> About:
        if figure == CONTRACT:
            return {"detail": store.observed(Breaking, self.name).input}
        abouts = [self.about_pairing(store, figure, each) for each in self.pairings(store, part.part, figure)]
        worst = int(np.argmax([estimate.value for estimate in self._by_strength(store, figure, part)]))
        detail = f"at strength {self.strengths[str(part.part)][worst]:g} on {abouts[worst]['detail']}"
        return abouts[worst] | {"detail": detail}

    def reviewed(self, store: Store) -> Iterator[Reviewed]:
        for name, strengths in self.strengths.items():
            for at, both in zip(strengths, self.pairings(store, name), strict=True):
                yield Reviewed((self._source(), self._source(name, at)), (both.before, both.after))

    def describe(self, store: Store, figures: list[Figure]) -> Exhibits:
        whole = [figure.metric for figure in figures if figure.slice == next(iter(self.strengths))]
        first_drop = [name for name in whole if name.endswith(DROP)][:1]
        shown = [name for name in whole if name in (FLIP_RATE, *self.limited, *first_drop)]
        rows, charts = [], []
        for name, strengths in self.strengths.items():
            curves = {figure: self._by_strength(store, figure, Slice(name)) for figure in shown}
            for at, strength in enumerate(strengths):
                cells = {in_full(figure): display.cell(curve[at]) for figure, curve in curves.items()}
                rows.append({"perturbation": name, "strength": strength} | cells)
            if len(strengths) > 1:
                charts.append(_chart(name, strengths, curves))
        worst = max(
            (f for f in figures if f.metric in shown[:1]), key=lambda f: f.estimate or 0, default=None
        )
        breaking = store.observed(Breaking, self.name).input
        breaks = (
            f"The model breaks on {breaking}"
            if breaking
            else "No input was found that breaks the model's contract."
        )
        return Exhibits(
            answer=f"The worst change is {worst.slice}, {worst.detail}. {breaks}" if worst else breaks,
            tables=[display.records_table("Per perturbation", rows)],
            charts=charts,
            methods=[METHOD, paired.METHOD],
        )

    def _source(self, name: str | None = None, strength: float = 0) -> Source:
        return Source(self.dataset, None, None if name is None else (name, strength), self.images)

    def _by_strength(self, store: Store, figure: str, part: Slice) -> list[Estimate]:
        metric, pairings = self.metric(figure, store.plan), self.pairings(store, part.part, figure)
        if metric is None:
            return [proportion(each.flipped, each.sampling) for each in pairings]
        return [metric.drop(*each.samples, part.class_name) for each in pairings]


def worst_of(by_strength: Sequence[Estimate]) -> Estimate:
    """Each of value, low and high at its worst, so that no strength can hide behind another."""
    value, low, high = np.array(by_strength).T
    # One strength can prove a failure, but an undefined value or upper bound at any forbids a pass.
    worst = Estimate(value.max(), np.fmax.reduce(low), high.max())
    return worst.at_size(by_strength[high.argmax()].effective_size)


def _chart(name: str, strengths: list[float], curves: dict[str, list[Estimate]]) -> Chart:
    series = []
    for figure, curve in curves.items():
        value, low, high = np.transpose(curve).tolist()
        series.append(
            Series(name=in_full(figure), x=list(strengths), y=value, low=low, high=high, style="marked")
        )
    alt = f"Flip rate and drops as the strength of {name} changes. The table gives the values."
    return Chart(title=name, alt=alt, x_label=UNITS[name], y_label="rate or drop", series=series)


def _search(runner: Runner, gate: RobustnessCheck) -> str | None:
    case, seed = runner.order(gate.dataset)[:1], runner.plan.visado.seed

    def search() -> str | None:
        from visado.checks.robustness.breaking import breaking_input

        photo = next(runner.pixels(gate.dataset, case))
        return breaking_input(
            runner.plan.model, photo, gate.strengths, seed, runner.cache_folder / "hypothesis"
        )

    return runner.remember(
        ["breaking input", runner.file_digests(gate.dataset, case), gate.strengths, seed], search
    )
