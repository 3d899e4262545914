"""Accuracy under a fixed or calibrated rule, overall or per value of a column."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from visado.checks.check import About, Slice
from visado.checks.common import asking
from visado.checks.common.bases import QuestionCheck
from visado.datasets.spelling import fold
from visado.errors import PlanError, UndefinedError
from visado.evidence import views
from visado.evidence.store import Store, derived
from visado.exhibits import display
from visado.exhibits.parts import Exhibits, Figure
from visado.plan.fields import Number
from visado.plan.schema import Plan
from visado.stats.estimate import Sampling
from visado.stats.metric import Sample, Support

MOST_SLICES = 200
COVERAGE = "coverage"


class MetricsCheck(QuestionCheck):
    question = "Is the model accurate enough?"
    experiments = "visado.suite.test_metrics"
    needs_unseen_data = True
    telling = 2

    by: str | None = None
    """A column of the label table: one result per value."""
    prevalence: Annotated[Number, Field(gt=0, lt=1)] | None = None
    """Restates ppv, npv and mcc for a population with this share of positives."""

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
        if self.by is None or (metric := self.metric(figure, store.plan)) is None:
            return [None]
        cases = store.cases(self.dataset)
        values = cases.columns[self.by]
        if len(distinct := np.unique(values).tolist()) > MOST_SLICES:
            raise PlanError(
                f"gates.{self.name}.by: {self.by!r} has {len(distinct)} values; the limit is {MOST_SLICES}"
            )
        if not cases.is_label_column(self.by):
            return distinct
        if metric.one_label is None:
            raise PlanError(f"gates.{self.name}: one label alone has no {figure}; gate it without `by`")
        able = ~cases.ungradable
        if metric.one_label != "any":
            able &= cases.positive == (metric.one_label == "positive")
        return np.unique(values[able]).tolist()

    def units(self, store: Store, part: str | None) -> np.ndarray:
        units = super().units(store, part)
        if self.by is None or part is None:
            return units
        material = self.answers(store).material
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
        cases = store.cases(self.dataset)
        listed, excluded = len(cases) + len(cases.excluded), len(cases.excluded)
        detail = f"{excluded} of {listed} images are excluded, {cases.ungradable.sum()} ungradable"
        return {"support": Support(listed, "images", proportion=True), "detail": f"{self.dataset}: {detail}"}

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
        shown = [name for name in self.shown(store) if name != COVERAGE]
        if self.by is None or not shown:
            return exhibits
        by_metric = {m: {str(f.slice): display.cell(f) for f in figures if f.metric == m} for m in shown}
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


def listed_images(store: Store, dataset: str) -> tuple[np.ndarray, Sampling]:
    """For each listed image, excluded ones too: whether it is analysed."""
    cases = store.cases(dataset)
    analysed = np.append(~cases.ungradable, np.zeros(len(cases.excluded), bool))
    alone = np.arange(len(cases), len(analysed))  # The group of an excluded image is not read.
    clusters = np.append(views.cohort(store, dataset, None, False).clusters, alone)
    return analysed, replace(views.sampling(store), clusters=clusters)
