"""Keeps the ledger while tests run. A record counts once its test has ended as the record says."""

from collections import defaultdict
from collections.abc import Generator
from functools import partial
from typing import Any

import pytest

from visado.checks.check import checks_of
from visado.errors import UndefinedError, VisadoError
from visado.evidence.records import Result
from visado.evidence.runner import Runner
from visado.exhibits.parts import Figure
from visado.experiments.entries import Entry, computed_for
from visado.experiments.limits import undefined
from visado.experiments.marks import experiment_of
from visado.experiments.replay import Fixtures, figure_of
from visado.verdict import messages
from visado.verdict.judge import judge
from visado.verdict.ledger import Ledger

CRASHED = "Its test ended in an error. The terminal gives the details."
SAME_CAUSE = "not measured, for the reason given above"


class Recording:
    def __init__(self, runner: Runner) -> None:
        self.runner, self.store, self.ledger = runner, runner.store, Ledger()
        self._by_test: dict[str, dict[Entry, Result]] = defaultdict(dict)
        self._gathered: set[str] = set()
        self._errors_shown: set[str] = set()

    def fixtures(self, request: pytest.FixtureRequest, entry: Entry) -> Fixtures:
        self.runner.fixture = request.getfixturevalue
        self._gather(entry.gate)
        return Fixtures(
            self.store, computed_for(self.store, entry), partial(self._meets, request.node.nodeid, entry)
        )

    def record(self, test: str, entry: Entry, figure: Figure) -> Result:
        gate = checks_of(self.store.plan)[entry.gate]
        if experiment_of(gate, figure.metric, self.store.plan) is None:
            own = self.ledger.own_figures.setdefault(gate.name, [])
            if any(other.name == figure.name for other in own):
                raise VisadoError(
                    f"gates.{gate.name}: {figure.name} was recorded twice; record each figure once"
                )
            own.append(figure)
        result = judge(self.store, entry, figure, self._looking_ahead)
        earlier = self._by_test[test].setdefault(entry, result)
        if earlier.status == "PASS":  # A second assertion cannot undo a miss.
            self._by_test[test][entry] = result
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: Any, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error = call.excinfo.value if call.excinfo else None
        entry = item.callspec.params.get("visado_entry") if hasattr(item, "callspec") else None
        if entry and isinstance(error, UndefinedError):
            self.record(item.nodeid, entry, undefined(self.store, entry, error))
        results = self._by_test.get(item.nodeid, {})
        missed = [result for result in results.values() if result.status != "PASS"]
        if missed or (report.when == "call" and error is None):
            self.ledger.results |= results
        elif error is not None:  # A test that recorded a PASS and then broke or skipped has not earned it.
            for recorded in results:
                self.ledger.results.pop(recorded, None)
        if report.failed and isinstance(error, VisadoError):
            report.longrepr = SAME_CAUSE if str(error) in self._errors_shown else str(error)
            self._errors_shown.add(str(error))
        elif report.failed and missed and entry:
            report.longrepr = messages.with_detail(missed[0], self.store.plan.gates[entry.gate].requirement)
        if report.failed and entry and not missed:
            self.ledger.errors[entry.gate] = error.public if isinstance(error, VisadoError) else CRASHED
        return report

    def _meets(self, test: str, entry: Entry, figure: Figure) -> bool:
        result = self.record(test, entry, figure)
        if result.is_left_out:
            pytest.skip(result.message)
        return result.status == "PASS"

    def _gather(self, gate: str) -> None:
        if gate not in self._gathered:
            checks_of(self.store.plan)[gate].gather(self.runner)
            self._gathered.add(gate)

    def _looking_ahead(self, entry: Entry) -> Figure | None:
        """An entry that would vouch for this one may not have run yet. The verdict checks that it did."""
        try:
            self._gather(entry.gate)
            return figure_of(self.store, entry)
        except VisadoError:
            return None
