"""Ends a pass early: at a look that decides every limit, or under -x when a failure is certain."""

import math
from contextlib import suppress
from dataclasses import replace

from visado.checks.check import checks_of
from visado.errors import UndefinedError, VisadoError
from visado.evidence.records import Result
from visado.evidence.runner import Runner, SoFar
from visado.evidence.store import CUT_SHORT, Store
from visado.experiments.entries import Entry, entries_of
from visado.verdict import messages, sequential
from visado.verdict.judge import judge

FIRST_TRY = 16  # Images before a certain failure is first looked for; then every tenth more.


class EarlyEnd:
    """Watches the pass over one dataset. `may_refuse` is -x."""

    def __init__(self, runner: Runner, dataset: str, may_refuse: bool = False) -> None:
        looks = sequential.planned_looks(runner.store, dataset)
        self.look, self._early = looks[-1] if looks else None, {look.images: look for look in looks[:-1]}
        self.refusal: str | None = None
        self._runner, self._dataset = runner, dataset
        self._limits = sequential.limits_on(runner.store, dataset) if self._early else []
        # A look needs each gate's thresholds, whichever gate has set off the pass.
        for gate in sequential.judged_at_looks(runner.plan, dataset) if self._early else ():
            with suppress(VisadoError):  # That gate reports it.
                gate.load_outputs(runner, but=dataset)
        self._next_try, self._computed = FIRST_TRY if may_refuse else math.inf, runner.computed

    def ends(self, images: int, so_far: SoFar) -> bool:
        if (look := self._early.get(images)) and sequential.is_decided(
            so_far(look), self._dataset, self._limits
        ):
            self.look = look
            return True
        # While the cache answers, going on costs less than trying.
        if images >= self._next_try and self._runner.computed > self._computed:
            self._next_try, self._computed = images + images // 10 + 1, self._runner.computed
            if failures := sure_failures(so_far(self.look), self._dataset).values():
                self.refusal = "\n".join([CUT_SHORT, *map(messages.with_detail, failures)])
        return self.refusal is not None


def sure_failures(store: Store, dataset: str) -> dict[Entry, Result]:
    """The entries that fail whatever the remaining images give. Empty unless the pass is unfinished."""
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
