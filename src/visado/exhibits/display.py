"""Small builders of table cells and charts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from visado.exhibits.parts import Chart, Exhibits, Figure, Interval, Series, Table
from visado.stats.estimate import Estimate
from visado.stats.ranking import roc_points

MOST_CASES_LISTED = 20
MOST_CURVES = 8  # In one chart.


def cell(estimate: Estimate | Interval) -> Interval:
    if isinstance(estimate, Interval):
        return Interval(estimate=estimate.estimate, low=estimate.low, high=estimate.high)
    return Interval(estimate=estimate.value, low=estimate.low, high=estimate.high)


def records_table(title: str, records: Sequence[Mapping[str, Any]], note: str | None = None) -> Table:
    """One row per record; the keys are the columns."""
    columns = list(dict.fromkeys(key for record in records for key in record))
    return Table(
        title=title, columns=columns, rows=[[r.get(key, "") for key in columns] for r in records], note=note
    )


def figures_table(title: str, figures: Iterable[Figure]) -> Table:
    return records_table(title, [{"figure": figure.name, "value": cell(figure)} for figure in figures])


def about_class(name: str | None, exhibits: Exhibits) -> Exhibits:
    """With the class in every title, where each class has its own."""
    if name is not None:
        exhibits.answer = f"{name}: {exhibits.answer}"
        exhibits.conclusion = exhibits.conclusion and f"{name}: {exhibits.conclusion}"
        parts: list[Table | Chart] = [*exhibits.tables, *exhibits.charts]
        for part in parts:
            part.title = f"{name}: {part.title}"
    return exhibits


def listed_cases(title: str, columns: list[str], rows: Iterable[list[Any]], total: int) -> Table | None:
    """A table whose first column names cases, which the terminal and the thumbnails look up."""
    shown = list(rows)
    note = f"{len(shown)} of {total}." if total > len(shown) else None
    return Table(title=title, columns=["case", *columns], rows=shown, note=note) if shown else None


def roc(name: str, truth: np.ndarray, scores: np.ndarray) -> Series:
    false, true = roc_points(truth, scores)
    return Series(name=name, x=false.tolist(), y=true.tolist())


def roc_chart(title: str, alt: str, series: list[Series]) -> Chart:
    return Chart(
        title=title,
        alt=alt,
        x_label="false positive rate",
        y_label="sensitivity",
        series=series,
        unit_square=True,
        diagonal=True,
    )


def intervals(name: str, rows: Mapping[str, Interval]) -> Series:
    return Series(
        name=name,
        x=list(rows),
        y=[row.estimate for row in rows.values()],
        low=[row.low for row in rows.values()],
        high=[row.high for row in rows.values()],
        style="points",
    )


def forest(title: str, alt: str, measure: str, series: list[Series]) -> Chart:
    return Chart(kind="intervals", title=title, alt=alt, x_label=measure, y_label="", series=series)


def histogram(name: str, values: np.ndarray, edges: np.ndarray) -> Series:
    shares = np.histogram(values, edges)[0] / max(len(values), 1)
    return Series(name=name, x=edges.tolist(), y=shares.tolist(), style="steps")
