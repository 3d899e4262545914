"""The key `by`: one result for each value of a column."""

from collections.abc import Sequence

import numpy as np

from visado.checks.common.bases import QuestionCheck
from visado.datasets.spelling import Vocabulary, fold
from visado.errors import PlanError, UndefinedError
from visado.evidence.store import Store
from visado.exhibits import display
from visado.exhibits.parts import Exhibits, Figure
from visado.plan.schema import Plan
from visado.stats.metric import in_full
from visado.tasks.question import Material

MOST_SLICES = 200


class SplitCheck(QuestionCheck):
    by: str | None = None
    """A column of the label table: one result per value."""

    def columns(self) -> list[str]:
        return [] if self.by is None else [self.by]

    def validate_by(self, plan: Plan) -> None:
        dataset = plan.datasets[self.dataset]
        if self.by is not None and dataset.labels is None:
            raise ValueError("`by` names a column of the dataset's `labels`, which it lacks")
        if self.by is not None and fold(self.by) in {
            fold(name or "") for name in (dataset.group, dataset.id)
        }:
            raise ValueError("`by` would print ids in the report; split by another column, such as a site")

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

    def where(self, part: str | None) -> str:
        return super().where(part) + (f", {self.by}={part}" if part else "")

    def describe(self, store: Store, figures: list[Figure]) -> Exhibits:
        exhibits = super().describe(store, figures)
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
