"""What a plan requires to be measured, and the record of what was."""

from dataclasses import dataclass, field
from typing import NamedTuple

from visado.errors import PlanError, VisadoError
from visado.evidence.study import Study
from visado.plan.gate import Gate

REPORT = "report"  # Stands for the figure of a report_only gate, which must run but has no limit.


class Entry(NamedTuple):
    gate: str
    metric: str
    slice: str | None = None


@dataclass
class Ledger:
    measured: set[Entry] = field(default_factory=set)
    errors: dict[str, str] = field(default_factory=dict)  # By gate: why it could not be measured.
    problems: list[str] = field(default_factory=list)  # Of the run. Any one of them forbids a PASS.


def required_entries(study: Study) -> list[Entry]:
    """They come from the plan, never from what pytest collected."""
    return [entry for gate in study.plan.gates.values() for entry in entries_of(study, gate)]


def entries_of(study: Study, gate: Gate) -> list[Entry]:
    limited = [
        Entry(gate.name, figure, part)
        for figure in [*gate.always_max, *gate.limited]
        for part in _slices(study, gate, figure)
    ]
    return [*limited, Entry(gate.name, REPORT)] if gate.report_only else limited


def _slices(study: Study, gate: Gate, figure: str) -> list[str | None]:
    """Never empty: a limit with nothing to judge stays in the verdict, as an entry that cannot pass."""
    try:
        return list(gate.slices(figure, study)) or [None]
    except PlanError:
        raise
    except VisadoError:
        return [None]
