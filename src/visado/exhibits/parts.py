"""What a report is made of."""

import math
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from visado.stats.metric import Support, in_full

Basis = Literal["cross-validated", "held-out", "apparent"]


def _plain(value: Any) -> Any:
    """Numpy scalars become Python's, and whatever is not finite is undefined."""
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


Real = Annotated[float | None, BeforeValidator(_plain)]


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Interval(Record):
    estimate: Real = None
    low: Real = None
    high: Real = None


class Figure(Interval):
    metric: str
    slice: str | None = None
    exact: bool = False  # It describes the sample itself, has no interval, and is judged as it is.
    basis: Basis | None = None
    counts: dict[str, int] | None = None
    tau: dict[str, float] | None = None
    support: Support | None = None
    effective_size: Real = None  # The independent cases that its interval counts, where its method says.
    detail: str | None = None  # The line under a failure: where the errors are, or why it is undefined.
    doubt: str | None = None  # Why it is INCONCLUSIVE even if its interval is inside the limit.
    needs: str | None = None  # Only in the first release's verdicts: a figure that a drop leant on.
    at_floor: bool = False  # A tau that could not go lower: recorded, but not judged.
    best_case: bool = False  # The run was cut short, and every unseen image is counted as right.

    @property
    def name(self) -> str:
        return in_full(self.metric) + ("" if self.slice is None else f" [{self.slice}]")


Cell = Annotated[Interval | bool | int | float | str | None, BeforeValidator(_plain)]


class Table(Record):
    title: str
    columns: list[str]
    rows: list[list[Cell]]  # The first cell names the row. None is undefined; "" is not applicable.
    note: str | None = None
    matrix: bool = False  # A confusion matrix: true classes down, predicted across.


class Series(Record):
    name: str
    x: list[Annotated[float | str | None, BeforeValidator(_plain)]]
    y: list[Real]
    low: list[Real] | None = None
    high: list[Real] | None = None
    style: Literal["line", "marked", "points", "steps"] = "line"


class Chart(Record):
    """kind "xy": numbers on both axes. kind "intervals": x names the rows, y/low/high run across."""

    kind: Literal["xy", "intervals"] = "xy"
    title: str
    alt: str  # What it shows, in a sentence, for a reader who cannot see it.
    x_label: str
    y_label: str
    series: list[Series]
    unit_square: bool = False  # Both axes run from 0 to 1.
    diagonal: bool = False
    marks: dict[str, float] = Field(default_factory=dict)  # Labelled vertical lines, such as a limit.


class Picture(Record):
    caption: str
    jpeg: str  # base64


class Exhibits(Record):
    """What the report shows of an experiment. It decides nothing."""

    answer: str = ""  # What was found, in a sentence or two.
    conclusion: str = ""  # The plain answer to the check's question. By default it follows from the limits.
    figures: list[Figure] = Field(default_factory=list)
    tables: list[Table] = Field(default_factory=list)
    charts: list[Chart] = Field(default_factory=list)  # The first is in the body of the report.
    worst: Table | None = None  # The most confident errors.
    limitations: list[str] = Field(default_factory=list)
    methods: list[str] = Field(default_factory=list)
