"""What a plan requires to be measured."""

from collections.abc import Sequence
from typing import NamedTuple

from visado.checks.check import WHOLE, Check, Slice, checks_of
from visado.errors import PlanError, VisadoError, unknown
from visado.evidence.store import Store

REPORT = "report"  # Stands for the figure of a report_only gate, which must run but has no limit.
MAX_ENTRIES = 20_000


class Entry(NamedTuple):
    gate: str
    metric: str
    slice: Slice = WHOLE

    @property
    def key(self) -> tuple[str, str, str | None]:
        """As `verdict.json` names it."""
        return self.gate, self.metric, self.slice.name


def required_entries(store: Store) -> list[Entry]:
    """They come from the plan, never from what pytest collected."""
    return [entry for gate in checks_of(store.plan).values() for entry in entries_of(store, gate)]


def refuse_too_many(store: Store) -> None:
    """Only a new run is held to this: an archive from before the limit still opens."""
    count = 0
    for gate in checks_of(store.plan).values():
        for figure in [*gate.always_max, *gate.limited]:
            if (count := count + (own := len(limited_entries(store, gate, figure)))) > MAX_ENTRIES:
                raise PlanError(
                    f"gates.{gate.name}: {figure} has {own:,} entries, one for each class and slice, which "
                    f"takes the plan past the limit of {MAX_ENTRIES:,}. Limit a figure of all classes, such "
                    "as macro_f1, or split by a column with fewer values"
                )


def entries_of(store: Store, gate: Check) -> list[Entry]:
    figures = [*gate.always_max, *gate.limited]
    limited = [entry for figure in figures for entry in limited_entries(store, gate, figure)]
    return [*limited, Entry(gate.name, REPORT)] if gate.report_only else limited


def limited_entries(store: Store, gate: Check, figure: str) -> list[Entry]:
    """Every slice of the figure or, where its limits are tables, those that they name."""
    if not (named := gate.named_slices(figure)):
        return sliced(store, gate, figure)
    if (slices := _slices(store, gate, figure)) is None:
        return [Entry(gate.name, figure, Slice(name)) for name in named]
    known = dict.fromkeys(part.name for part in slices if part.name is not None)
    if not known:
        raise PlanError(f"gates.{gate.name}: {figure} has no slices here, so its limit is one number")
    for name in named:
        if name not in known:
            raise PlanError(f"gates.{gate.name}: {figure}: {unknown('slice', name, known)}")
    if gate.floor(figure) is None and gate.ceiling(figure) is None:
        slices = [part for part in slices if part.name in named]
    return [Entry(gate.name, figure, part) for part in slices]


def sliced(store: Store, gate: Check, figure: str) -> list[Entry]:
    """Never empty: a limit with nothing to judge stays in the verdict, as an entry that cannot pass."""
    return [Entry(gate.name, figure, part) for part in _slices(store, gate, figure) or [WHOLE]]


def _slices(store: Store, gate: Check, figure: str) -> Sequence[Slice] | None:
    """None where the data cannot be read. The gate's tests then say why."""
    try:
        return gate.slices(figure, store)
    except PlanError:
        raise
    except VisadoError:
        return None


def computed_for(store: Store, entry: Entry) -> Entry:
    """The entry itself or, for a report_only gate, the first figure that it shows."""
    gate = checks_of(store.plan)[entry.gate]
    if not (entry.metric == REPORT and gate.report_only):
        return entry
    return sliced(store, gate, gate.headline(store))[0]
