"""`by`: one result for each value of a column, or for each combination of several."""

from collections.abc import Collection, Sequence
from functools import reduce
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from visado.checks.check import Slice
from visado.checks.common.bases import QuestionCheck
from visado.datasets.spelling import Vocabulary, fold
from visado.datasets.subgroups import band_names, cuts_of, sizes
from visado.errors import PlanError, UndefinedError
from visado.evidence.store import Store, derived
from visado.exhibits import display
from visado.exhibits.parts import Exhibits, Figure
from visado.plan.schema import Plan
from visado.stats.metric import in_full
from visado.tasks.question import Material

MAX_SLICES = 200
CROSSED = " & "


class SlicedCheck(QuestionCheck):
    by: str | Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """A column of the label table: one result per value. With a list, one per combination that occurs."""

    @property
    def by_title(self) -> str:
        return CROSSED.join(self.columns())

    def columns(self) -> list[str]:
        return [self.by] if isinstance(self.by, str) else list(self.by or ())

    def meaning(self, plan: Plan) -> tuple[object, ...]:
        return (*super().meaning(plan)[:-1], self.by)

    def validate_in(self, plan: Plan) -> None:
        super().validate_in(plan)
        self.validate_by(plan)

    def validate_by(self, plan: Plan) -> None:
        dataset, columns = plan.datasets[self.dataset], set(map(fold, self.columns()))
        if columns and dataset.labels is None:
            raise ValueError("`by` names a column of the dataset's `labels`, which it lacks")
        if columns & {fold(name or "") for name in (dataset.group, dataset.id)}:
            raise ValueError("`by` would print ids in the report; split by another column, such as a site")
        if len(columns) < len(self.columns()):
            raise ValueError("`by` names a column twice")

    def splits_by_label(self, store: Store) -> bool:
        return any(store.cases(self.dataset).is_label_column(column) for column in self.columns())

    def parts(self, figure: str, store: Store) -> Sequence[str | None]:
        """A value that the plan expects and no case has is judged too, and cannot pass."""
        if self.by is None:
            return [None]
        cases = store.cases(self.dataset)
        values = _crossed([cases.columns[column] for column in self.columns()])
        if len(distinct := np.unique(values).tolist()) > MAX_SLICES:
            raise PlanError(
                f"gates.{self.name}.by: {self.by_title!r} has {len(distinct)} values; the limit is "
                f"{MAX_SLICES}. Split a number into `bands`"
            )
        able, dataset = np.ones(len(cases), bool), store.plan.datasets[self.dataset]
        expected = {column: band_names(cuts_of(dataset, column)) for column in self.columns()}
        rank = {band: at for own in expected.values() for at, band in enumerate(own)}
        for column in filter(cases.is_label_column, self.columns()):
            able, expected[column] = self._labels_with(figure, store)
        absent = (set(own) - set(cases.columns[column][able].tolist()) for column, own in expected.items())
        parts = set(values[able].tolist()).union(*absent)
        if not rank:
            return sorted(parts)
        return sorted(parts, key=lambda part: [(rank.get(value, 0), value) for value in part.split(CROSSED)])

    def _labels_with(self, figure: str, store: Store) -> tuple[np.ndarray, list[str]]:
        """The cases whose label has this figure on its own, and such labels of the plan."""
        cases, dataset = store.cases(self.dataset), store.plan.datasets[self.dataset]
        side = metric.one_label if (metric := self.metric(figure, store.plan)) else "any"
        if side is None:
            raise PlanError(f"gates.{self.name}: one label alone has no {figure}; gate it without `by`")
        able = ~cases.ungradable
        if side != "any":
            able &= cases.positive == (side == "positive")
        listed = (dataset.positive if side != "negative" else ()) + (
            dataset.negative if side != "positive" else ()
        )
        classes = store.plan.model.classes if store.task.labels_name_classes else ()
        spelling = Vocabulary(classes or dataset.positive + dataset.negative, indexed=bool(classes))
        return able, [spelling.find(label) or label for label in listed]

    def shown(self, store: Store) -> Collection[str]:
        if self.by is None:
            return super().shown(store)
        return self.limited or [name for name in super().shown(store) if self._is_usual(name, store)]

    def _is_usual(self, figure: str, store: Store) -> bool:
        if (metric := self.metric(figure, store.plan)) is None:
            return False
        if self.splits_by_label(store):
            return metric.one_label is not None
        return metric.name in self.asks(store.plan).usual

    def units(self, store: Store, part: str | None) -> np.ndarray:
        return _units(store, self, part)

    def within(self, material: Material, units: np.ndarray, part: str | None) -> np.ndarray:
        """Those of these units that are in the slice."""
        if self.by is None or part is None:
            return units
        columns = {column: material.column(column) for column in self.columns()}
        others = [values for name, values in columns.items() if not material.cases.is_label_column(name)]
        # An ungradable unit could have any label, so in the worst case it counts against each.
        any_label = material.cohort.ungradable & (len(others) < len(columns))
        if not (own := units & (_crossed(list(columns.values())) == part) & ~any_label).any():
            raise UndefinedError("no case has this figure")
        for values in others:
            any_label &= values == values[own.argmax()]
        return own | (units & any_label)

    def where(self, part: str | None) -> str:
        return super().where(part) + self.in_slice(part)

    def in_slice(self, part: str | None) -> str:
        return f", {self.by_title}={part}" if part else ""

    def describe(self, store: Store, figures: list[Figure]) -> Exhibits:
        return self.add_slices(store, figures, super().describe(store, figures))

    def add_slices(self, store: Store, figures: Sequence[Figure], exhibits: Exhibits) -> Exhibits:
        """Puts first a table and a chart of the figures, with the cases behind each slice."""
        if self.by is None:
            return exhibits
        where = {part.name: part for name in {f.metric for f in figures} for part in self.slices(name, store)}
        rows: dict[str, dict[str, Any]] = {}
        series: dict[str, dict[str, Any]] = {}
        for figure in figures:
            name, cell = str(figure.slice), display.cell(figure)
            if name not in rows:
                rows[name] = {self.by_title: name} | self._size(store, where.get(name, Slice()).part)
            rows[name][in_full(figure.metric)] = series.setdefault(figure.metric, {})[name] = cell
        title, alt = f"By {self.by_title}", f"Intervals for each value of {self.by_title}."
        drawn = [display.intervals(metric, cells) for metric, cells in series.items()]
        exhibits.tables.insert(0, display.records_table(title, list(rows.values())))
        exhibits.charts.insert(0, display.forest(title, alt, "value", drawn))
        return exhibits

    def _size(self, store: Store, part: str | None) -> dict[str, int]:
        cases = store.cases(self.dataset)
        values = _crossed([cases.columns[column] for column in self.columns()])
        return sizes(store.plan.datasets[self.dataset], cases, values == part)


@derived
def _units(store: Store, gate: SlicedCheck, part: str | None) -> np.ndarray:
    return gate.within(gate.answers(store).material, QuestionCheck.units(gate, store, part), part)


def _crossed(columns: Sequence[np.ndarray]) -> np.ndarray:
    return reduce(lambda left, right: np.char.add(np.char.add(left, CROSSED), right), columns)
