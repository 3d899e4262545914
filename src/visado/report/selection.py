"""What is drawn when there is too much to draw. The archive always holds the rest."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from visado.evidence.records import Experiment, Result
from visado.exhibits.parts import Cell, Chart, Picture, Table
from visado.report import words

MOST_ROWS = 60
MOST_COLUMNS = 100
COLUMNS_ABREAST = 8  # Beside the first. More would not fit on paper, so they continue below.
EXHIBITS = 12
MATRIX = 20
PICTURE_BYTES = 2_500_000

_ORDER = ("FAIL", "INCOMPLETE", "INCONCLUSIVE", "PASS", "NOT JUDGED")


def _miss(result: Result) -> float:
    """How far past its limit an entry lies, as a share of the limit: negative when it is inside."""
    if result.estimate is None:
        return 0.0
    sides = ((1, result.min), (-1, result.max))
    gaps = [sign * (at - result.estimate) / (abs(at) or 1) for sign, at in sides if at is not None]
    return max(gaps, default=0.0)


def worst_first(results: Iterable[Result]) -> list[Result]:
    """Within a status, whole datasets come before slices, which would otherwise crowd them out."""
    return sorted(results, key=lambda r: (_ORDER.index(words.outcome(r)), r.slice is not None, -_miss(r)))


def entries(results: Sequence[Result], most: int) -> tuple[Sequence[Result], Sequence[Result]]:
    """The entries to show and those left out: the plan's order if all fit, else the worst."""
    if len(results) <= most:
        return results, []
    ranked = worst_first(results)
    return ranked[:most], ranked[most:]


def by_status(results: Iterable[Result]) -> dict[str, int]:
    counts = Counter(words.outcome(result) for result in results)
    return {status: counts[status] for status in _ORDER if counts[status]}


def tally_text(results: Iterable[Result]) -> str:
    return ", ".join(f"{amount:,} {status}" for status, amount in by_status(results).items())


@dataclass(frozen=True)
class Excerpt:
    columns: list[str]
    rows: list[list[Cell]]
    numeric: list[bool]  # Per column.
    blocks: list[list[int]]  # The columns that stand side by side. Each block begins with the first.
    cut: str  # What is shown, if not everything.

    @property
    def is_small(self) -> bool:
        """Whether it fits in half the page's width, beside another table or a chart."""
        if len(self.columns) > 3 or len(self.rows) > 15:
            return False
        columns = zip(self.columns, *self.rows, strict=False)
        return sum(max(len("".join(words.cell_text(value))) for value in column) for column in columns) <= 56


def excerpt(table: Table) -> Excerpt:
    height, width = (MATRIX, MATRIX + 1) if table.matrix else (MOST_ROWS, MOST_COLUMNS)
    columns, rows = table.columns[:width], [row[:width] for row in table.rows[:height]]
    numeric = {at for row in rows for at, value in enumerate(row) if at and not isinstance(value, str | bool)}
    sizes = (("rows", len(rows), len(table.rows)), ("columns", len(columns), len(table.columns)))
    cut = " and ".join(f"{shown} of {total:,} {noun}" for noun, shown, total in sizes if shown < total)
    others = range(1, len(columns))
    count = 1 if table.matrix or not others else math.ceil(len(others) / COLUMNS_ABREAST)
    size = math.ceil(len(others) / count)
    blocks = [[0, *others[at * size : (at + 1) * size]] for at in range(count)] if columns else []
    return Excerpt(columns, rows, [at in numeric for at in range(width)], blocks, cut)


@dataclass
class Details:
    """What the appendix shows of an experiment."""

    tables: list[Table] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    shared_with: list[str] = field(default_factory=list)  # Earlier gates, which show the rest.


def each_once(experiments: Iterable[Experiment]) -> tuple[dict[str, Chart], dict[str, Details]]:
    """By gate: the one chart for the body, and all else for the appendix. A repeat is left out."""
    lead: dict[str, Chart] = {}
    details: dict[str, Details] = {}
    shown_by: dict[str, str] = {}
    for experiment in experiments:
        gate, own = experiment.gate, Details()
        exhibits: list[Table | Chart] = [*experiment.tables, *experiment.charts]
        for exhibit in exhibits:
            # Two datasets may well give equal tables, and those are no repeats.
            first = shown_by.setdefault(f"{experiment.dataset} {exhibit.model_dump_json()}", gate)
            if first != gate:
                own.shared_with += [first] * (first not in own.shared_with)
            elif isinstance(exhibit, Table):
                own.tables.append(exhibit)
            elif gate in lead:
                own.charts.append(exhibit)
            else:
                lead[gate] = exhibit
        details[gate] = own
    return lead, details


def shades(row: Sequence[Cell]) -> list[int]:
    """For each count in a confusion matrix's row, its share of the row as a step from 0 to 5."""
    counts = [value if isinstance(value, int | float) else 0 for value in row[1:]]
    total = sum(counts)
    return [min(5, 1 + int(5 * value / total)) if value > 0 else 0 for value in counts[:MATRIX]]


def tables_of_errors(experiments: Iterable[Experiment]) -> list[tuple[list[str], Table]]:
    """Each table of errors once, with the gates that share it: those on the same data and rule."""
    shared: dict[str, tuple[list[str], Table]] = {}
    for experiment in experiments:
        if experiment.worst:
            gates, _ = shared.setdefault(experiment.worst.model_dump_json(), ([], experiment.worst))
            gates.append(experiment.gate)
    return list(shared.values())


def pictures_that_fit(pictures: Mapping[str, Sequence[Picture]]) -> dict[str, list[Picture]]:
    """Every gate gets its first picture before any gets its second, until the page is full."""
    kept: dict[str, list[Picture]] = {gate: [] for gate in pictures}
    queue = sorted((rank, gate) for gate, some in pictures.items() for rank in range(len(some)))
    room = PICTURE_BYTES
    for rank, gate in queue:
        picture = pictures[gate][rank]
        room -= len(picture.jpeg)
        if room < 0:
            break
        kept[gate].append(picture)
    return kept
