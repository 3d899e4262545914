"""The evidence of a run. `verdict.json` is `Evidence`, and the report is drawn from it alone."""

from typing import Literal

from pydantic import Field

from visado.exhibits.parts import Chart, Exhibits, Figure, Interval, Record, Table

FORMAT = 1
NO_ACCURACY = "No limit is set on accuracy."  # In `rests_on`, it changes the words of a PASS.

Status = Literal["FAIL", "INCOMPLETE", "INCONCLUSIVE", "PASS"]


class Result(Figure):
    """One entry of a gate, judged."""

    gate: str
    status: Status
    min: float | None = None
    max: float | None = None
    gate_on: str = "bound"
    method: str = "1.1"  # The versions of its check and of its metric.
    confidence: float | None = None  # Of its interval, where `sequential` makes it higher than the run's.
    more_cases: int | None = None
    message: str = ""  # One sentence, starting with the gate's name.
    among: str | None = None  # Its slice in words, such as "grade 1".
    shortfall: str = ""  # How far it is from passing, or what else holds it back.

    @property
    def key(self) -> tuple[str, str, str | None]:
        return self.gate, self.metric, self.slice

    @property
    def is_left_out(self) -> bool:
        """A tau at floor is not judged, unless no other class is left to judge."""
        return self.at_floor and self.doubt is None


class Experiment(Exhibits):
    gate: str
    check: str
    question: str
    dataset: str | None = None
    rule: str | None = None
    requirement: str | None = None
    rationale: str | None = None
    endpoint: str | None = None  # "primary" or "secondary".
    report_only: bool = False
    problem: str | None = None  # Why it was not measured.


class CaseFlow(Record):
    """listed = excluded + unread + ungradable + analysed."""

    dataset: str
    role: str
    source: Literal["images", "stored predictions"]
    listed: int
    excluded: dict[str, int]  # Images per reason.
    ungradable: int
    analysed: int
    unread: int = 0  # Left once every limit was decided, under `sequential`.
    read: int | None = None  # The images that the pass went through. None where there was no pass.
    confidence: float | None = None  # Of its intervals, where `sequential` makes it higher than the run's.
    groups: int | None = None
    group_noun: str = "group"  # What a group is, such as "patient".
    unit: str = "image"
    labels: dict[str, int] = Field(default_factory=dict)
    notes: dict[str, int] = Field(default_factory=dict)  # What was unused, repeated or reinterpreted.
    image_rules: dict[str, int] = Field(default_factory=dict)  # Images that each decoding rule touched.
    population: Table | None = None
    sha256: str | None = None


class RuleUsed(Record):
    name: str
    released: bool  # Whether the verdict is about it.
    in_words: str  # When it flags an image.
    origin: str  # Where its thresholds come from.
    tau: dict[str, float]  # As they ship.
    other_keys: dict[str, int | float]
    calibrated: bool


class Mode(Record):
    """What choosing a rule would cost, on one dataset."""

    rule: str
    dataset: str
    basis: str
    missed: Interval  # Per 1,000 positives.
    falsely_flagged: Interval  # Per 1,000 negatives.


class Headline(Record):
    """How well the model does, by a gate that the release rests on."""

    gate: str
    basis: str | None
    figures: list[Figure]


class Term(Record):
    label: str
    meaning: str = ""


class ModelFile(Record):
    role: str  # "candidate", or the reference's name.
    name: str
    sha256: str  # Of the file; or else of the hashes in `files` and `weights`, in a row.
    files: list[str]  # The SHA-256 of the file, then of each sidecar.
    size_mb: float
    settings: dict[str, str]  # Layout, classes, preprocessing and providers, for people.
    is_code: bool = False  # A function returns it, so `files` are only its source.
    weights: str | None = None  # The SHA-256 of the state_dict, where that function returns a torch module.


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
    python: str | None = None  # A line for the script that makes the export.
    table: Table | None = None
    chart: Chart | None = None


class History(Record):
    """This run against the last release's archive."""

    title: str
    started: str
    verdict: Status
    weakened: list[str]  # Every limit loosened and gate removed, in a sentence each.
    moved: Table


class LockStatus(Record):
    """This run against the lock that was made before it."""

    sha256: str
    locked: list[str]  # When: each time, the latest last.
    differences: list[str]  # Any one of them forbids a PASS.
    same_model: bool | None = None  # Whether the file judged is the one that was there then.

    @property
    def in_words(self) -> str:
        when = self.locked[-1][:10] + (f", for the last of {len(self.locked)} times" * (len(self.locked) > 1))
        model = " The model file has changed since." if self.same_model is False else ""
        does = "differ from" if self.differences else "match"
        return f"The plan and its cases {does} their lock of {when} (SHA-256 {self.sha256[:12]}).{model}"


class Evidence(Record):
    format: int = FORMAT
    verdict: Status
    summary: str  # Why, in one sentence.
    rests_on: list[str] = Field(default_factory=list)  # What a PASS must be read with, a sentence each.
    title: str = "Model release check"
    gates: list[Result] = Field(default_factory=list)
    left_out: list[Result] = Field(default_factory=list)  # Entries whose tau is at the score floor.
    problems: list[str] = Field(default_factory=list)  # Of the run itself: interrupted, cut short.
    confidence: float = 0.95
    seed: int = 42
    rules: list[RuleUsed] = Field(default_factory=list)
    modes: list[Mode] = Field(default_factory=list)
    headlines: list[Headline] = Field(default_factory=list)
    glossary: dict[str, Term] = Field(default_factory=dict)  # By the name that plans and tables use.
    causes: list[Cause] = Field(default_factory=list)
    datasets: list[CaseFlow] = Field(default_factory=list)
    overview: Exhibits = Field(default_factory=Exhibits)  # Across gates: rules, cohorts, references.
    experiments: list[Experiment] = Field(default_factory=list)
    statements: dict[str, str | None] = Field(default_factory=dict)  # The plan's [evidence].
    methods: list[str] = Field(default_factory=list)
    limitations: list[str] = Field(default_factory=list)
    lock: LockStatus | None = None  # None where the plan has no lock.
    history: History | None = None
    provenance: Provenance | None = None

    @property
    def entries(self) -> list[Result]:
        """Those that are judged, and those that are left out."""
        return [*self.gates, *self.left_out]

    @property
    def models(self) -> list[ModelFile]:
        return self.provenance.models if self.provenance else []

    @property
    def candidate(self) -> ModelFile | None:
        return next((model for model in self.models if model.role == "candidate"), None)
