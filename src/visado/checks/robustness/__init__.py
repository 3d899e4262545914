"""Whether small changes to an image change the decision, and whether odd images break the model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field, field_validator

from visado.analysis import classes, display, paired
from visado.analysis.gates import DROP, PairedGate
from visado.analysis.units import require_labels
from visado.evidence.records import Chart, Figure, Findings, Interval, Series
from visado.evidence.study import Source, Study
from visado.images.perturbations import DEFAULT_NAMES, DEFAULT_STRENGTHS, RANGES, UNITS
from visado.plan.fields import Count, Number
from visado.plan.schema import Plan
from visado.plan.validate import require_images, require_known, require_model

if TYPE_CHECKING:
    from visado.evidence.live import LiveStudy

CONTRACT = "contract_faults"
METHOD = (
    "Perturbations are applied to the decoded image, on a seeded sample, and the gate judges each at its "
    "worst strength. Hypothesis searches the same ranges, and blank, tiny and very wide images, for an input "
    "that breaks the model's contract."
)


class Gate(PairedGate):
    question = "Do the decisions survive small changes to the image?"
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

    def slices(self, figure: str, study: Study) -> Sequence[str | None]:
        if figure == CONTRACT:
            return [None]
        return [
            classes.join_slices(name, own)
            for name in self.strengths
            for own in self.classes_of(figure, study.plan)
        ]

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


def measure(study: Study, gate: Gate) -> Findings:
    if gate.needs_labels:
        require_labels(study, gate.dataset)
    breaking = study.observe(f"breaking input of {gate.name}", lambda live: _search(live, gate))
    findings = Findings(
        figures=[display.exact(CONTRACT, int(breaking is not None), detail=breaking)],
        methods=[METHOD, paired.METHOD],
    )
    plain = Source(gate.dataset, sample=gate.images)
    changed = {
        name: [plain._replace(perturbation=(name, strength)) for strength in strengths]
        for name, strengths in gate.strengths.items()
    }
    study.digests(gate.dataset)
    study.load([plain, *(source for sources in changed.values() for source in sources)])
    shown = list(dict.fromkeys(["flip_rate", *gate.limited, gate.metrics(study.plan)[0] + DROP]))
    rows = []
    for name, sources in changed.items():
        by_strength = [
            paired.figures(study, gate, paired.pair(study, gate, plain, s), gate.images, name)
            for s in sources
        ]
        for strength, figures in zip(gate.strengths[name], by_strength, strict=True):
            cells = {f.metric: display.cell(f) for f in figures if f.metric in shown and f.slice == name}
            rows.append({"perturbation": name, "strength": strength} | cells)
            for figure in figures:
                figure.detail = f"at strength {strength:g} on {figure.detail}"
        findings.figures += [_worst(same) for same in zip(*by_strength, strict=True)]
        if len(sources) > 1:
            findings.charts.append(_chart(name, gate.strengths[name], by_strength, shown))
    worst = max((f for f in findings.figures if f.metric == "flip_rate"), key=lambda f: f.estimate or 0)
    findings.answer = f"The worst change is {worst.slice}, {worst.detail}. " + (
        f"The model breaks on {breaking}"
        if breaking
        else "No input was found that breaks the model's contract."
    )
    findings.tables = [display.records_table("Per perturbation", rows)]
    return findings


def _worst(by_strength: Sequence[Figure]) -> Figure:
    """Each of value, low and high at its worst, so that no strength can hide behind another."""
    highest = {
        key: np.array([getattr(figure, key) for figure in by_strength], float)
        for key in ("estimate", "low", "high")
    }
    # One strength can prove a failure, but an undefined value or upper bound at any forbids a pass.
    worst = Interval(
        estimate=highest["estimate"].max(), low=np.fmax.reduce(highest["low"]), high=highest["high"].max()
    )
    needs = next((f.needs for f in by_strength if f.needs), None)
    return by_strength[int(highest["estimate"].argmax())].model_copy(update=dict(worst) | {"needs": needs})


def _chart(name: str, strengths: list[float], by_strength: list[list[Figure]], shown: list[str]) -> Chart:
    series = [
        Series(
            name=same[0].metric,
            x=list(strengths),
            y=[f.estimate for f in same],
            low=[f.low for f in same],
            high=[f.high for f in same],
            style="marked",
        )
        for same in zip(*by_strength, strict=True)
        if same[0].metric in shown and same[0].slice == name
    ]
    alt = f"Flip rate and drops as the strength of {name} changes. The table gives the values."
    return Chart(title=name, alt=alt, x_label=UNITS[name], y_label="rate or drop", series=series)


def _search(live: LiveStudy, gate: Gate) -> str | None:
    case, seed = live.order(gate.dataset)[:1], live.plan.visado.seed

    def search() -> str | None:
        from visado.checks.robustness.breaking import breaking_input

        photo = next(live.pixels(gate.dataset, case))
        return breaking_input(live.plan.model, photo, gate.strengths, seed, live.cache_folder / "hypothesis")

    return live.remember(
        ["breaking input", live.file_digests(gate.dataset, case), gate.strengths, seed], search
    )
