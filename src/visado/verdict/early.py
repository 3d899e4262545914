"""Early refusal under -x: the entries that fail whatever the remaining images give."""

from contextlib import suppress
from dataclasses import replace

from visado.checks.check import checks_of
from visado.errors import UndefinedError, VisadoError
from visado.evidence.records import Result
from visado.evidence.store import CUT_SHORT, Store
from visado.experiments.entries import Entry, entries_of
from visado.verdict import messages
from visado.verdict.judge import judge


def sure_failures(store: Store, dataset: str) -> dict[Entry, Result]:
    """Empty unless the pass over the dataset is unfinished."""
    if (unseen := store.unseen(dataset)) is None:
        return {}
    digests = [digest or str(case) for case, digest in enumerate(store.known_digests[dataset])]
    as_if_whole = replace(store, known_digests=store.known_digests | {dataset: digests})
    results = {}
    for gate in checks_of(store.plan).values():
        is_fitted_here = any(
            rule.calibrate and rule.calibrate.on == dataset for rule in gate.rules(store.plan)
        )
        for entry in entries_of(store, gate) if gate.dataset == dataset and not is_fitted_here else ():
            with suppress(VisadoError, UndefinedError):  # Its rule may need outputs that are not there yet.
                best = gate.floor(entry.metric, entry.slice.name) is not None and gate.best_case(
                    as_if_whole, entry.metric, entry.slice, unseen
                )
                if best:
                    results[entry] = judge(store, entry, best, lambda _: None)
    return {entry: result for entry, result in results.items() if result.status == "FAIL"}


def reason_to_stop(store: Store, dataset: str) -> str | None:
    failures = sure_failures(store, dataset).values()
    return "\n".join([CUT_SHORT, *map(messages.with_detail, failures)]) if failures else None
