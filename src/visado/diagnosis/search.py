"""One failing gate: remedies are chosen on a few images, and must prove themselves on others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from visado.datasets.order import interleaved
from visado.diagnosis import remedies
from visado.diagnosis.bench import Bench
from visado.diagnosis.class_order import likeliest_order
from visado.diagnosis.recovery import luck, proof
from visado.diagnosis.remedies import AS_DECLARED
from visado.diagnosis.trials import Trials
from visado.evidence import views
from visado.evidence.records import Result
from visado.evidence.store import Store
from visado.inference.passes import Source
from visado.tasks.task import Remedy

TO_CHOOSE = 12
TO_PROVE = 100
TO_ORDER = 2000  # Their outputs are known from the run, so they cost no inference.
FINALISTS = 2
CLEARLY_BETTER = 0.05


class Restored(NamedTuple):
    remedy: Remedy
    fine_errors: np.ndarray
    errors: np.ndarray
    shown_by: str


class Search:
    def __init__(self, store: Store, failures: list[Result]) -> None:
        self._store = store
        self.dataset = store.plan.gates[failures[0].gate].dataset
        order = self.order = _balanced_order(store, failures)
        first = min(TO_CHOOSE, len(order) // 3)
        choosing, proving, rest = np.split(order, [first, first + TO_PROVE])
        self.choosing = Trials(store, failures, np.sort(choosing))
        self.proving = Trials(store, failures, np.sort(proving))
        self.ordering = Trials(store, failures, np.sort(np.concatenate([choosing, rest[:TO_ORDER]])))

    def sample(self, cases: np.ndarray) -> Trials:
        return Trials(self._store, self.proving.failures, np.sort(cases))

    def run(self, bench: Bench, with_inputs: bool) -> tuple[Remedy, str] | None:
        """The remedy that restores the result, and how that was shown."""
        model = self._store.plan.model
        assert model.preprocess
        finalists = self._promising(bench, remedies.of_inputs(model.preprocess)) if with_inputs else []
        finalists += [*self._store.task.remedies(), *self._reordering(bench)]
        broken, *tried = bench.outputs(self.proving, [AS_DECLARED, *finalists])
        restored = [
            Restored(remedy, self.proving.fine_errors(outputs), self.proving.errors(outputs), shown_by)
            for remedy, outputs in zip(finalists, tried, strict=True)
            if broken and outputs and (shown_by := proof(self.proving, broken, outputs))
        ]
        return _likeliest(restored) if restored else None

    def _promising(self, bench: Bench, tried: Sequence[Remedy]) -> list[Remedy]:
        sample = self.choosing
        broken, *found = bench.outputs(sample, [AS_DECLARED, *tried])
        if broken is None:
            return []
        errors = {at: sample.fine_errors(outputs).sum() for at, outputs in enumerate(found) if outputs}
        before = sample.fine_errors(broken).sum()
        better = sorted((at for at in errors if errors[at] < before), key=errors.__getitem__)
        best = [tried[at] for at in better[:FINALISTS]]
        # A part of a remedy may do all its work, while the rest only makes the scores sharper.
        return [x for x in tried if any(x is whole or _is_part(x, whole) for whole in best)]

    def _reordering(self, bench: Bench) -> list[Remedy]:
        if self._store.has(source := Source(self.dataset)):
            return likeliest_order(self.ordering, self._store.outputs(source).of(self.ordering.cases))
        (outputs,) = bench.outputs(self.choosing, [AS_DECLARED])
        return likeliest_order(self.choosing, outputs) if outputs else []


def _likeliest(restored: list[Restored]) -> tuple[Remedy, str]:
    """The most usual remedy that no other clearly beats. Those that do as well are named beside it.

    A further change must mend errors of the gate's own kind: sharper scores do not earn it a place.
    """
    needed = [
        whole
        for whole in restored
        if not any(
            _is_part(part.remedy, whole.remedy) and luck(part.errors, whole.errors) > CLEARLY_BETTER
            for part in restored
        )
    ]
    best = min(needed, key=lambda found: found.fine_errors.sum())
    first, *rivals = (found for found in needed if luck(found.fine_errors, best.fine_errors) > CLEARLY_BETTER)
    others = dict.fromkeys(found.remedy.cause for found in rivals if found.remedy.cause != first.remedy.cause)
    return first.remedy, first.shown_by + "".join(f" The sample fits this too: {cause}" for cause in others)


def _is_part(part: Remedy, whole: Remedy) -> bool:
    if part.cause == whole.cause:  # Two ways to undo one fault are rivals, whichever sets more keys.
        return False
    some, every = (remedy.model | remedy.preprocess for remedy in (part, whole))
    return 0 < len(some) < len(every) and all(every.get(key) == value for key, value in some.items())


def _balanced_order(store: Store, failures: list[Result]) -> np.ndarray:
    """The gradable cases in seeded order, taking each wanted decision in turn, so that rare ones count."""
    dataset = store.plan.gates[failures[0].gate].dataset
    order = views.order(store, dataset)
    order = order[~store.cases(dataset).ungradable[order]]
    whole = Trials(store, failures, np.arange(len(store.cases(dataset))))
    return interleaved(order, whole.wanted if whole.truth is None else whole.truth)
