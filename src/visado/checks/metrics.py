"""Accuracy under a fixed or calibrated rule, overall or per value of a column."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from visado.checks.check import About, Slice
from visado.checks.common import asking
from visado.checks.common.abstaining import ABSTENTION_RATE, add_abstentions
from visado.checks.common.calibration_curve import calibration_curve
from visado.checks.common.slicing import SlicedCheck
from visado.errors import PlanError
from visado.evidence import views
from visado.evidence.store import Store, derived
from visado.exhibits import display
from visado.exhibits.parts import Exhibits, Figure
from visado.inference.passes import Source
from visado.plan.fields import Number
from visado.plan.schema import Plan
from visado.stats.estimate import Sampling
from visado.stats.finding_metrics import AVERAGE_PRECISION
from visado.stats.flag_metrics import BRIER
from visado.stats.metric import Sample, Support
from visado.stats.proportions import PROPORTION_METHOD

COVERAGE = "coverage"
NOT_RESTATED = (AVERAGE_PRECISION.name, BRIER.name)  # Their bounds hold only at the sample's own prevalence.


class MetricsCheck(SlicedCheck):
    question = "Is the model accurate enough?"
    experiments = "visado.suite.test_metrics"
    version = 2
    needs_unseen_data = True
    telling = 2

    prevalence: Annotated[Number, Field(gt=0, lt=1)] | None = None
    """Restates ppv, npv, accuracy, f1 and mcc for a population with this share of positives."""

    def figures(self, plan: Plan) -> Collection[str]:
        own = [name for name in super().figures(plan) if self.prevalence is None or name not in NOT_RESTATED]
        return [*own, COVERAGE, *([ABSTENTION_RATE] if plan.model.abstain else [])]

    def why_not(self, figure: str, plan: Plan) -> str:
        if figure == ABSTENTION_RATE:
            return f"{figure} needs `abstain` under [model]: the class for an image that cannot be graded"
        if figure in NOT_RESTATED and figure in super().figures(plan):
            return f"{figure} depends on the prevalence but is not restated; gate it without `prevalence`"
        return super().why_not(figure, plan)

    def meaning(self, plan: Plan) -> tuple[object, ...]:
        return self.rule, self.asks(plan), self.prevalence, self.by

    def validate_in(self, plan: Plan) -> None:
        super().validate_in(plan)
        if self.prevalence is not None and "ppv" not in self.asks(plan).metrics:
            raise ValueError("`prevalence` needs a screening decision; give `positive` and `negative`")

    def parts(self, figure: str, store: Store) -> Sequence[str | None]:
        parts = super().parts(figure, store)
        if self.prevalence is not None and self.splits_by_label(store):
            raise PlanError(f"gates.{self.name}: one label alone has no prevalence; remove it, or `by`")
        return parts

    def images_needed(self, plan: Plan, dataset: str) -> int | None:
        return 0

    def sample(self, store: Store, part: str | None = None) -> Sample:
        if part is not None:
            return _sample_of_part(store, self, part)
        plan = store.plan
        return asking.judged_sample(
            store, self.dataset, self.asks(plan), self.own_rule(plan), self.prevalence
        )

    def about(self, store: Store, figure: str, part: Slice) -> About:
        if figure == ABSTENTION_RATE:
            abstained, noun = (
                self.abstentions(store, part.part)[0],
                store.plan.datasets[self.dataset].unit + "s",
            )
            detail = f"{self.where(part.part)}: it abstains on {abstained.sum()} of {len(abstained)} {noun}"
            return self.standing(store) | {
                "support": Support(len(abstained), noun, proportion=True),
                "detail": detail,
            }
        if figure != COVERAGE:
            return super().about(store, figure, part)
        analysed, _ = self.analysed(store, part.part)
        excluded, noun = (
            views.excluded_beside(store, self.dataset),
            store.plan.datasets[self.dataset].unit + "s",
        )
        detail = (
            f"{self.dataset}{self.in_slice(part.part)}: "
            f"{excluded} of {len(analysed)} {noun} are excluded, {(~analysed).sum() - excluded} ungradable"
        )
        if part.part and excluded:
            detail += f"; an excluded image counts against every {self.by_title}"
        return {"support": Support(len(analysed), noun, proportion=True), "detail": detail}

    def abstentions(self, store: Store, part: str | None) -> tuple[np.ndarray, Sampling]:
        """For each judged unit: whether the model abstains on it, or on any of its images."""
        given, units = self.answers(store), self.units(store, part)
        assert given.abstained is not None
        return given.abstained[units], given.material.sampling.select(units)

    def analysed(self, store: Store, part: str | None) -> tuple[np.ndarray, Sampling]:
        """For each listed unit: whether it is analysed. An excluded image has no group and no slice."""
        material = views.material(store, Source(self.dataset), True)
        cohort, excluded = material.cohort, views.excluded_beside(store, self.dataset)
        units = self.within(material, np.ones(len(cohort), bool), part)
        clusters = np.append(cohort.clusters[units], len(material.cases) + np.arange(excluded))
        analysed = np.append(~cohort.ungradable[units], np.zeros(excluded, bool))
        return analysed, replace(material.sampling, clusters=clusters)

    def heading(self, measured: Collection[str]) -> str:
        if self.limited == [COVERAGE]:
            return "Are enough of the listed images analysed?"
        return self.question if self.limited else "How accurate is the model?"

    def best_case(self, store: Store, figure: str, part: Slice, unseen: np.ndarray) -> Figure | None:
        metric = self.metric(figure, store.plan)
        if metric is None or metric.reads != "decisions" or not metric.higher_is_better:
            return None
        given = self.answers(store)
        cohort = given.material.cohort
        if (best := given.at_best(cohort.pool(unseen))) is None:
            return None
        sample = best.sample(self.units(store, part.part) & ~cohort.ungradable, self.prevalence)
        at = sample.position(part.class_name)
        where = f"{self.where(part.part)}, after {(~unseen).sum()} of {len(unseen)} images"
        return Figure(
            metric=figure,
            slice=part.name,
            **dict(display.cell(metric.estimate(sample, part.class_name))),
            counts=sample.counts(at),
            tau=given.tau,
            support=sample.support(figure, at),
            detail=f"{where}: {sample.detail(figure, at)}",
            best_case=True,
        )

    def describe(self, store: Store, figures: list[Figure]) -> Exhibits:
        exhibits = super().describe(store, figures)
        if COVERAGE in self.limited:
            exhibits.methods.append(f"Bounds of {COVERAGE}: {PROPORTION_METHOD}.")
        given = self.answers(store)
        if BRIER.name in self.figures(store.plan):
            exhibits.charts.append(calibration_curve(given.screenings()))
        add_abstentions(exhibits, self.asks(store.plan), given, self.units(store, None), self.prevalence)
        return exhibits

    def headline(self, store: Store) -> str:
        return super().headline(store) if self.by is None else "accuracy"


@derived
def _sample_of_part(store: Store, gate: MetricsCheck, part: str) -> Sample:
    return gate.answers(store).sample(gate.units(store, part), gate.prevalence)
