"""Accuracy under a fixed or calibrated rule, overall or per value of a column."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from visado.checks.check import About, Slice
from visado.checks.common import asking
from visado.checks.common.bases import QuestionCheck
from visado.datasets.spelling import Vocabulary, fold
from visado.errors import PlanError, UndefinedError
from visado.evidence import views
from visado.evidence.store import Store, derived
from visado.exhibits import display
from visado.exhibits.parts import Exhibits, Figure
from visado.inference.passes import Source
from visado.plan.fields import Number
from visado.plan.schema import Plan
from visado.stats.estimate import Sampling
from visado.stats.metric import Sample, Support, in_full
from visado.stats.proportions import PROPORTION_METHOD
from visado.tasks.question import Material

MOST_SLICES = 200
COVERAGE = "coverage"


class MetricsCheck(QuestionCheck):
    question = "Is the model accurate enough?"
    experiments = "visado.suite.test_metrics"
    version = 2
    needs_unseen_data = True
    telling = 2

    by: str | None = None
    """A column of the label table: one result per value."""
    prevalence: Annotated[Number, Field(gt=0, lt=1)] | None = None
    """Restates ppv, npv, accuracy, f1 and mcc for a population with this share of positives."""

    def figures(self, plan: Plan) -> Collection[str]:
        return [*super().figures(plan), COVERAGE]

    def columns(self) -> list[str]:
        return [] if self.by is None else [self.by]

    def meaning(self, plan: Plan) -> tuple[object, ...]:
        return self.rule, self.asks(plan), self.prevalence, self.by

    def validate_in(self, plan: Plan) -> None:
        super().validate_in(plan)
        dataset = plan.datasets[self.dataset]
        if self.by is not None and dataset.labels is None:
            raise ValueError("`by` names a column of the dataset's `labels`, which it lacks")
        if self.by is not None and fold(self.by) in {
            fold(name or "") for name in (dataset.group, dataset.id)
        }:
            raise ValueError("`by` would print ids in the report; split by another column, such as a site")
        if self.prevalence is not None and "ppv" not in self.asks(plan).metrics:
            raise ValueError("`prevalence` needs a screening decision; give `positive` and `negative`")

    def parts(self, figure: str, store: Store) -> Sequence[str | None]:
        if self.by is None:
            return [None]
        cases, dataset = store.cases(self.dataset), store.plan.datasets[self.dataset]
        values = cases.columns[self.by]
        if len(distinct := np.unique(values).tolist()) > MOST_SLICES:
            raise PlanError(
                f"gates.{self.name}.by: {self.by!r} has {len(distinct)} values; the limit is {MOST_SLICES}"
            )
        if not cases.is_label_column(self.by):
            return distinct
        side = metric.one_label if (metric := self.metric(figure, store.plan)) else "any"
        if side is None:
            raise PlanError(f"gates.{self.name}: one label alone has no {figure}; gate it without `by`")
        if self.prevalence is not None:
            raise PlanError(f"gates.{self.name}: one label alone has no prevalence; remove it, or `by`")
        able = ~cases.ungradable
        if side != "any":
            able &= cases.positive == (side == "positive")
        # A label of the plan that no case has is judged too, and cannot pass.
        listed = (dataset.positive if side != "negative" else ()) + (
            dataset.negative if side != "positive" else ()
        )
        classes = store.plan.model.classes if store.task.labels_name_classes else ()
        spelling = Vocabulary(classes or dataset.positive + dataset.negative, indexed=bool(classes))
        return sorted({*values[able].tolist(), *(spelling.find(label) or label for label in listed)})

    def units(self, store: Store, part: str | None) -> np.ndarray:
        return self._within(self.answers(store).material, super().units(store, part), part)

    def _within(self, material: Material, units: np.ndarray, part: str | None) -> np.ndarray:
        if self.by is None or part is None:
            return units
        # An ungradable unit could have any label, so in the worst case it counts against each.
        anywhere = material.cohort.ungradable & material.cases.is_label_column(self.by)
        if not (own := units & (material.column(self.by) == part) & ~anywhere).any():
            raise UndefinedError("no case has this figure")
        return own | (units & anywhere)

    def sample(self, store: Store, part: str | None = None) -> Sample:
        if part is not None:
            return _sample_of_part(store, self, part)
        plan = store.plan
        return asking.judged_sample(
            store, self.dataset, self.asks(plan), self.own_rule(plan), self.prevalence
        )

    def where(self, part: str | None) -> str:
        return super().where(part) + (f", {self.by}={part}" if part else "")

    def about(self, store: Store, figure: str, part: Slice) -> About:
        if figure != COVERAGE:
            return super().about(store, figure, part)
        analysed, _ = self.analysed(store, part.part)
        excluded, noun = len(store.cases(self.dataset).excluded), store.plan.datasets[self.dataset].unit + "s"
        detail = (
            f"{self.dataset}{f', {self.by}={part.part}' if part.part else ''}: "
            f"{excluded} of {len(analysed)} {noun} are excluded, {(~analysed).sum() - excluded} ungradable"
        )
        if part.part and excluded:
            detail += f"; an excluded image counts against every {self.by}"
        return {"support": Support(len(analysed), noun, proportion=True), "detail": detail}

    def analysed(self, store: Store, part: str | None) -> tuple[np.ndarray, Sampling]:
        """For each listed unit: whether it is analysed. An excluded image has no group and no slice."""
        material = views.material(store, Source(self.dataset), True)
        cohort, excluded = material.cohort, len(material.cases.excluded)
        units = self._within(material, np.ones(len(cohort), bool), part)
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
        shown = list(self.shown(store))
        if self.by is None:
            return exhibits
        by_metric = {
            in_full(m): {str(f.slice): display.cell(f) for f in figures if f.metric == m} for m in shown
        }
        parts = dict.fromkeys(part for cells in by_metric.values() for part in cells)
        rows = [
            {self.by: part} | {m: cells.get(part, "") for m, cells in by_metric.items()} for part in parts
        ]
        series = [display.intervals(metric, cells) for metric, cells in by_metric.items()]
        title = f"By {self.by}"
        exhibits.tables.insert(0, display.records_table(title, rows))
        exhibits.charts.insert(
            0, display.forest(title, f"Intervals for each value of {self.by}.", "value", series)
        )
        return exhibits

    def headline(self, store: Store) -> str:
        return super().headline(store) if self.by is None else "accuracy"

    def shown(self, store: Store) -> Collection[str]:
        if self.by is None:
            return super().shown(store)
        metrics = self.asks(store.plan).metrics
        by_label = store.cases(self.dataset).is_label_column(self.by)
        usual = (
            [name for name in metrics if metrics[name].one_label] if by_label else self.asks(store.plan).usual
        )
        return self.limited or usual


@derived
def _sample_of_part(store: Store, gate: MetricsCheck, part: str) -> Sample:
    return gate.answers(store).sample(gate.units(store, part), gate.prevalence)
