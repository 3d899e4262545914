"""What a plan requires to be measured."""

from typing import NamedTuple

from visado.checks.check import WHOLE, Check, Slice, checks_of
from visado.errors import PlanError, VisadoError
from visado.evidence.store import Store

REPORT = "report"  # Stands for the figure of a report_only gate, which must run but has no limit.
MOST_ENTRIES = 20_000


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
            if (count := count + (own := len(sliced(store, gate, figure)))) > MOST_ENTRIES:
                raise PlanError(
                    f"gates.{gate.name}: {figure} has {own:,} entries, one for each class and slice, which "
                    f"takes the plan past the limit of {MOST_ENTRIES:,}. Limit a figure of all classes, such "
                    "as macro_f1, or split by a column with fewer values"
                )


def entries_of(store: Store, gate: Check) -> list[Entry]:
    limited = [entry for figure in [*gate.always_max, *gate.limited] for entry in sliced(store, gate, figure)]
    return [*limited, Entry(gate.name, REPORT)] if gate.report_only else limited


def sliced(store: Store, gate: Check, figure: str) -> list[Entry]:
    """Never empty: a limit with nothing to judge stays in the verdict, as an entry that cannot pass."""
    try:
        slices = gate.slices(figure, store)
    except PlanError:
        raise
    except VisadoError:
        slices = []
    return [Entry(gate.name, figure, part) for part in slices or [WHOLE]]


def computed_for(store: Store, entry: Entry) -> Entry:
    """The entry itself or, for a report_only gate, the first figure that it shows."""
    gate = checks_of(store.plan)[entry.gate]
    if not (entry.metric == REPORT and gate.report_only):
        return entry
    return sliced(store, gate, gate.headline(store))[0]
