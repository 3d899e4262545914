"""The evidence of a run. `verdict.json` is `Evidence`, and the report is drawn from it alone."""

import math
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

FORMAT = 1

Status = Literal["FAIL", "INCOMPLETE", "INCONCLUSIVE", "PASS"]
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


class Support(Record):
    """The cases behind a figure, from which the number still needed follows."""

    cases: int
    noun: str = "cases"
    proportion: bool = False


class Figure(Interval):
    metric: str
    slice: str | None = None
    exact: bool = False  # It describes the sample itself, has no interval, and is judged as it is.
    basis: Basis | None = None
    counts: dict[str, int] | None = None
    tau: dict[str, float] | None = None
    support: Support | None = None
    detail: str | None = None  # The line under a failure: where the errors are, or why it is undefined.
    doubt: str | None = None  # Why it is INCONCLUSIVE even if its interval is inside the limit.
    needs: str | None = None  # A figure of the same gate and slice that must pass on its bound too.
    at_floor: bool = False  # A tau that could not go lower: recorded, but not judged.
    best_case: bool = False  # The run was cut short, and every unseen image is counted as right.


class Result(Figure):
    """One entry of a gate, judged."""

    gate: str
    status: Status
    min: float | None = None
    max: float | None = None
    gate_on: str = "bound"
    more_cases: int | None = None
    message: str = ""  # One sentence, starting with the gate's name.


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


class Findings(Record):
    """What a check's `measure` returns."""

    answer: str = ""  # The answer to the check's question, in a sentence or two.
    figures: list[Figure] = Field(default_factory=list)
    tables: list[Table] = Field(default_factory=list)
    charts: list[Chart] = Field(default_factory=list)
    worst: Table | None = None  # The most confident errors.
    limitations: list[str] = Field(default_factory=list)
    methods: list[str] = Field(default_factory=list)

    def figure(self, metric: str, part: str | None) -> Figure | None:
        return next((f for f in self.figures if f.metric == metric and f.slice == part), None)


class Experiment(Findings):
    gate: str
    check: str
    question: str
    dataset: str | None = None
    rule: str | None = None
    requirement: str | None = None
    rationale: str | None = None
    report_only: bool = False
    problem: str | None = None  # Why it was not measured.


class CaseFlow(Record):
    """listed = excluded + ungradable + analysed."""

    dataset: str
    role: str
    source: Literal["images", "stored predictions"]
    listed: int
    excluded: dict[str, int]  # Images per reason.
    ungradable: int
    analysed: int
    groups: int | None = None
    unit: str = "image"
    labels: dict[str, int] = Field(default_factory=dict)
    image_rules: dict[str, int] = Field(default_factory=dict)  # Images that each decoding rule touched.
    sha256: str | None = None


class ModelFile(Record):
    role: str  # "candidate", or the reference's name.
    name: str
    sha256: str  # Of the file; with external data, of the hashes in `files`.
    files: list[str]  # The SHA-256 of the file, then of each sidecar.
    size_mb: float
    settings: dict[str, str]  # Layout, classes, preprocessing and providers, for people.


class Provenance(Record):
    started: str
    visado: str
    plan_sha256: str
    git_commit: str | None = None
    models: list[ModelFile] = Field(default_factory=list)
    environment: dict[str, str] = Field(default_factory=dict)


class Cause(Record):
    """A cause of a failure that diagnosis has shown."""

    gate: str
    cause: str
    shown_by: str
    fix: str  # In words.
    toml: str | None = None


class History(Record):
    """This run against the last release's archive."""

    title: str
    started: str
    verdict: Status
    weakened: list[str]  # Every limit loosened and gate removed, in a sentence each.
    moved: Table


class Evidence(Record):
    format: int = FORMAT
    verdict: Status
    summary: str  # Why, in one sentence.
    title: str = "Model release check"
    gates: list[Result] = Field(default_factory=list)
    left_out: list[Result] = Field(default_factory=list)  # Entries whose tau is at the score floor.
    problems: list[str] = Field(default_factory=list)  # Of the run itself: interrupted, cut short.
    confidence: float = 0.95
    seed: int = 42
    causes: list[Cause] = Field(default_factory=list)
    datasets: list[CaseFlow] = Field(default_factory=list)
    overview: Findings = Field(default_factory=Findings)  # Across gates: rules, cohorts, references.
    experiments: list[Experiment] = Field(default_factory=list)
    statements: dict[str, str | None] = Field(default_factory=dict)  # The plan's [evidence].
    methods: list[str] = Field(default_factory=list)
    limitations: list[str] = Field(default_factory=list)
    history: History | None = None
    provenance: Provenance | None = None
