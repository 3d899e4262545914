"""Replays the shipped experiments on an archive's data. Nothing in an archive is ever run."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from visado.checks.consistency import validate
from visado.checks.planning import parse_plan
from visado.checks.shipped import SHIPPED
from visado.errors import PlanError, VisadoError
from visado.evidence.archive import Archive
from visado.evidence.records import Evidence, Result
from visado.evidence.store import Store
from visado.evidence.store_files import INDEX, read_store
from visado.exhibits.numbers import bounds, number
from visado.experiments.entries import computed_for, required_entries
from visado.experiments.replay import figure_of
from visado.plan.gate import Gate
from visado.verdict.assemble import assemble
from visado.verdict.early import sure_failures
from visado.verdict.flow import case_flows
from visado.verdict.judge import figure_in, judge
from visado.verdict.ledger import Ledger
from visado.verdict.messages import entry_name
from visado.versions import release

TOLERANCE = 1e-7
NOT_REPLAYED = {"causes", "history", "provenance"}
NUMBERS = {"estimate", "low", "high", "counts", "tau"}
CASES = {"dataset", "listed", "ungradable", "analysed", "sha256"}


class Reproduction:
    """`faults` fills in the rest."""

    def __init__(self, archive: Archive, stored: Evidence) -> None:
        self._archive, self._stored = archive, stored
        self._results = {result.key: result for result in stored.entries}
        self.reproduced = 0  # Entries whose method is today's.
        self.as_recorded: list[str] = []  # Gates whose experiments are not visado's own.
        self.reassessed: list[str] = []  # What today's release judges otherwise.
        self.verdict_today: str | None = None  # None where it cannot judge the plan.

    def faults(self) -> Iterator[str]:
        stored, provenance = self._stored, self._stored.provenance
        assert provenance is not None
        is_same_release, store = provenance.visado == release(), self._store()
        if self._archive.manifest.get("images") != store.known_digests:
            yield "the manifest's images are not those that were judged"
        said, found = (
            [flow.model_dump(include=CASES) for flow in own] for own in (stored.datasets, case_flows(store))
        )
        yield from _disagreements(said, found, ("datasets",))
        try:
            validate(store.plan)
            today = assemble(store, self._ledger(store), provenance)
        except PlanError as error:
            if is_same_release:
                raise
            self.reassessed.append(f"Today's release refuses its plan: {error}")
            return
        self.verdict_today = today.verdict
        if is_same_release and all(name in SHIPPED for name in (part.check for part in stored.experiments)):
            written = json.loads(self._archive.read("verdict.json"))
            taken = stored.model_dump(mode="json", include=NOT_REPLAYED)
            yield from _disagreements(written, today.model_dump(mode="json") | taken, ())
        yield from self._by_entry(today, check_numbers=not is_same_release or bool(self.as_recorded))

    def _store(self) -> Store:
        """A check that is not visado's own is read as a custom one: by its limits alone."""
        document = self._archive.plan()
        for name, gate in document["gates"].items():
            if gate["check"] not in SHIPPED or gate["check"] == "custom":
                self.as_recorded.append(name)
                document["gates"][name] = {k: v for k, v in gate.items() if k in Gate.model_fields} | {
                    "check": "custom"
                }
        return read_store(parse_plan(document, SHIPPED), self._archive)

    def _ledger(self, store: Store) -> Ledger:
        index = json.loads(self._archive.read(INDEX))
        ledger = Ledger(errors=index["errors"], problems=index["problems"])
        ledger.own_figures = {
            x.gate: x.figures for x in self._stored.experiments if x.gate in self.as_recorded
        }
        measured = {(gate, metric) for gate, metric, _ in index["measured"]}
        keys, figures = set(map(tuple, index["measured"])), {}
        for entry in required_entries(store):
            if entry.gate in self.as_recorded and entry.key[:2] in measured:
                own = [r for key, r in self._results.items() if key[:2] == entry.key[:2]]
                worst = min(own, key=lambda result: result.status == "PASS", default=None)
                figures[entry] = figure_in(
                    worst or Result(gate=entry.gate, metric=entry.metric, status="PASS")
                )
            # A slice that only today's release has is judged too.
            elif entry.key in keys or (entry.key[:2] in measured and entry.key not in self._results):
                with suppress(VisadoError):
                    if figure := figure_of(store, computed_for(store, entry)):
                        figures[entry] = figure
        ledger.results = {
            entry: judge(store, entry, figure, figures.get) for entry, figure in figures.items()
        }
        for dataset in store.plan.datasets:
            ledger.results |= sure_failures(store, dataset)
        return ledger

    def _by_entry(self, today: Evidence, check_numbers: bool) -> Iterator[str]:
        now = {result.key: result for result in today.entries}
        for key in dict.fromkeys([*self._results, *now]):
            old, new = self._results.get(key), now.get(key)
            if key[0] in self.as_recorded:
                continue
            if old and new and old.method == new.method:
                self.reproduced += 1
                if check_numbers:
                    said, found = (result.model_dump(include=NUMBERS) for result in (old, new))
                    yield from _disagreements(said, found, ("gates", _name(old.model_dump())))
                if old.status == new.status:
                    continue
            self.reassessed.append(
                f"{entry_name(old or now[key])} was {_outcome(old)}, and today is {_outcome(new)}"
            )


def _outcome(result: Result | None) -> str:
    if result is None:
        return "not judged"
    doubt = f" ({result.doubt})" if result.doubt and result.status != "PASS" else ""
    return f"{result.status} at {number(result.estimate)} {bounds(result, dash='-')}".strip() + doubt


def _disagreements(said: Any, found: Any, where: tuple[str, ...]) -> Iterator[str]:
    if isinstance(said, dict) and isinstance(found, dict):
        for key in said | found:
            yield from _disagreements(said.get(key), found.get(key), (*where, key))
    elif isinstance(said, list) and isinstance(found, list) and len(said) == len(found):
        for position, (one, other) in enumerate(zip(said, found, strict=True), 1):
            yield from _disagreements(one, other, (*where, _name(one) or str(position)))
    elif not _is_same(said, found):
        said, found = (f"{len(x)} entries" if isinstance(x, list) else repr(x)[:200] for x in (said, found))
        yield f"verdict.json, {' > '.join(where)}: it says {said}, but the plan and the data give {found}"


def _is_same(said: Any, found: Any) -> bool:
    if isinstance(said, float) and isinstance(found, float):
        return math.isclose(said, found, rel_tol=TOLERANCE, abs_tol=TOLERANCE / 100)
    return bool(said == found)


def _name(record: Any) -> str:
    keys = ("gate", "metric", "slice", "title") if isinstance(record, dict) else ()
    return " ".join(record[key] for key in keys if record.get(key))
