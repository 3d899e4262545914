"""Two sets of answers on the same images: which decisions flip, and what each metric loses."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from visado.checks.check import About
from visado.checks.common import asking
from visado.checks.common.bases import QuestionCheck
from visado.checks.common.ranked import BOX_DROPS, PLACING, can_place, placed, require_boxes
from visado.checks.common.standing import doubting
from visado.evidence.runner import Runner
from visado.evidence.store import Store, derived
from visado.exhibits import display
from visado.exhibits.parts import Table
from visado.inference.passes import Source
from visado.plan.model_spec import ModelSpec
from visado.plan.schema import Plan
from visado.stats.estimate import Sampling
from visado.stats.metric import DROP, Metric, Sample, Support
from visado.stats.proportions import PROPORTION_METHOD
from visado.tasks.question import Answers, Question, require_labels
from visado.tasks.ranked_question import USUAL_MIN_SCORE, Ranking
from visado.tasks.registry import task_of

METHOD = (
    "A drop is how much worse the candidate's figure is than the reference's, on the same images. "
    f"The flip rate has {PROPORTION_METHOD}."
)
FLIP_RATE = "flip_rate"
MOST_FLIPS_LISTED = 1000


@dataclass(frozen=True)
class Pairing:
    before: Answers[Any]
    after: Answers[Any]
    judged: np.ndarray
    can_flip: bool = True
    within: np.ndarray | None = None  # The units of a slice. Default: all.

    @cached_property
    def flipped(self) -> np.ndarray:
        return self.after.flips(self.before) & (True if self.within is None else self.within)

    @property
    def flips(self) -> tuple[np.ndarray, Sampling]:
        """For each unit of the slice, whether it flips; and how those were drawn."""
        own = np.arange(len(self.flipped)) if self.within is None else self.within
        return self.flipped[own], self.sampling.select(own)

    @property
    def sampling(self) -> Sampling:
        return self.after.material.sampling

    @cached_property
    def samples(self) -> tuple[Sample, Sample]:
        """An ungradable unit counts only where it flips: those on which both agree would dilute a drop."""
        units = self.judged & (self.flipped | ~self.after.material.cohort.wholly_ungradable)
        return self.after.paired(self.before, units if self.within is None else units & self.within)

    @cached_property
    def detail(self) -> str:
        change = "decisions flip" if self.can_flip else "values change"
        said = f"{self.after.material.name}: {self.flipped.sum()} of {len(self.flips[0])} {change}"
        if self.within is not None or not self.flipped.any():
            return said
        return f"{said}, {self.after.flips_in_words(self.before)}"


class PairedCheck(QuestionCheck):
    version = 2

    @property
    def needs_labels(self) -> bool:
        return any(figure.endswith(DROP) and figure not in BOX_DROPS for figure in self.limited)

    def box_drops(self, plan: Plan) -> list[str]:
        """Those that it measures. They need longer lists of detections, so only a gate that asks has them."""
        if not can_place(plan):
            return []
        if self.report_only and self.rule is None and plan.datasets[self.dataset].boxes:
            return list(BOX_DROPS)
        return [figure for figure in self.limited if figure in BOX_DROPS]

    def asks(self, plan: Plan) -> Question:
        has_decisions = self.rule is not None or self.needs_labels or FLIP_RATE in self.limited
        return PLACING if self.box_drops(plan) and not has_decisions else super().asks(plan)

    def figures(self, plan: Plan) -> Collection[str]:
        question = self.asks(plan)
        drops = [name + DROP for name, metric in question.metrics.items() if metric.drops]
        drops += [name for name in BOX_DROPS if can_place(plan) and name not in drops]
        return [FLIP_RATE, *drops] if question.can_flip and question is not PLACING else drops

    def metric(self, figure: str, plan: Plan) -> Metric[Any] | None:
        return QuestionCheck.metric(self._for(figure), figure, plan)

    def validate_in(self, plan: Plan) -> None:
        for figure in self.box_drops(plan):
            require_boxes(figure, plan, self.dataset)
        super().validate_in(plan)

    def reads(self, source: Source) -> bool:
        """Whether it pairs this model's outputs on these cases, perturbed or not."""
        raise NotImplementedError

    def as_run(self, model: ModelSpec, source: Source) -> ModelSpec:
        may_rank = (self.report_only and self.rule is None) or not set(self.limited).isdisjoint(BOX_DROPS)
        is_listed = may_rank and self.reads(source) and PLACING in task_of(model).questions
        return PLACING.listing_from(model, USUAL_MIN_SCORE) if is_listed else model

    def gather(self, runner: Runner) -> None:
        if self.needs_labels and not runner.cases(self.dataset).has_truth:
            require_labels(self.dataset, runner.cases(self.dataset))
        if runner.cases(self.dataset).has_truth or self.box_drops(runner.plan):
            super().gather(runner)
        elif self.needs_outputs:
            self.load_outputs(runner)

    def answers(self, store: Store, source: Source | None = None) -> Answers[Any]:
        if self.asks(store.plan) is PLACING:
            return placed(store, source or Source(self.dataset), Ranking())
        return super().answers(store, source)

    def pairing(self, store: Store, before: Source, after: Source, figure: str = "") -> Pairing:
        return _pairing(store, self._for(figure), before, after)

    def _for(self, figure: str) -> Self:
        """A drop of mAP is measured as in a gate that has nothing else: no rule has a part in it."""
        if figure not in BOX_DROPS:
            return self
        return self.model_copy(update={"rule": None, "min": {}, "max": dict.fromkeys(BOX_DROPS, 0)})

    def about_pairing(self, store: Store, figure: str, pairing: Pairing) -> About:
        units = len(pairing.flips[0])
        if (metric := self.metric(figure, store.plan)) is None:
            return {"support": Support(units, proportion=True), "detail": pairing.detail}
        is_open = metric.drop_needs_truth and pairing.after.ungradable(None)[pairing.judged].any()
        standing = doubting(
            self._for(figure).standing(store), asking.no_worst_case(self.dataset) if is_open else None
        )
        detail = pairing.after.drop_detail(pairing.before, pairing.samples, metric.name)
        detail = f"{self.dataset}: {detail}" if detail else pairing.detail
        return {"support": Support(units), "detail": detail} | standing

    def shown(self, store: Store) -> Collection[str]:
        """Without a truth there are no drops."""
        question, cases = self.asks(store.plan), store.cases(self.dataset)
        has_truth = cases.positive is not None if question.by_group else cases.has_truth
        box_drops = self.box_drops(store.plan)
        return [
            name
            for name in super().shown(store)
            if (name in box_drops if name in BOX_DROPS else has_truth or not name.endswith(DROP))
        ]


@derived
def _pairing(store: Store, gate: PairedCheck, before: Source, after: Source) -> Pairing:
    old, new = gate.answers(store, before), gate.answers(store, after)
    judged = asking.judged_units(store, gate.dataset, new.material.cohort)
    return Pairing(old, new, judged, gate.asks(store.plan).can_flip)


def flipped_cases(pairing: Pairing, names: list[str]) -> Table | None:
    """Newly missed positives come first, then other new errors."""
    before, after, material = pairing.before, pairing.after, pairing.after.material
    if own := after.list_flips(before, names):
        return own
    graded = ~material.cohort.ungradable & (after.truth is not None)
    newly_wrong, newly_right = (graded & (each.decisions == after.truth) for each in (before, after))
    missed = newly_wrong & after.missed()
    flipped = np.flatnonzero(pairing.flipped)
    order = flipped[np.lexsort((~missed[flipped], ~newly_wrong[flipped]))]
    effects = np.select(
        [missed, newly_wrong, newly_right], ["newly missed", "newly wrong", "newly right"], ""
    )
    rows = (
        [
            names[material.cohort.first_case[unit]],
            "" if material.cases.labels is None else material.labels[unit],
            before.said(unit),
            after.said(unit),
            effects[unit],
        ]
        for unit in order[:MOST_FLIPS_LISTED]
    )
    columns = ["label", "reference", "candidate", "effect"]
    return display.listed_cases("Decisions that flipped", columns, rows, len(order))
