"""What the experiments of a run recorded. The verdict rests on this alone."""

from dataclasses import dataclass, field

from visado.evidence.records import Result
from visado.exhibits.parts import Figure
from visado.experiments.entries import Entry


@dataclass
class Ledger:
    results: dict[Entry, Result] = field(default_factory=dict)
    own_figures: dict[str, list[Figure]] = field(default_factory=dict)  # By gate, from a user's own tests.
    errors: dict[str, str] = field(default_factory=dict)  # By gate: why it could not be measured.
    problems: list[str] = field(default_factory=list)  # Of the run. Any one of them forbids a PASS.
