"""The fixtures of the experiments. They exist only in a run with a plan."""

from collections.abc import Callable

import pytest

from visado.evidence.live import LiveStudy
from visado.evidence.records import Findings, Result
from visado.plan.gate import Gate
from visado.session.locate import current_run
from visado.verdict.entries import Entry
from visado.verdict.judge import is_left_out


@pytest.fixture(scope="session")
def visado_study(request: pytest.FixtureRequest) -> LiveStudy:
    """The plan's data, and the one cached inference pass over it."""
    return current_run(request).study


@pytest.fixture
def visado_gate(visado_study: LiveStudy, visado_entry: Entry) -> Gate:
    """The gate of the entry under test."""
    return visado_study.plan.gates[visado_entry.gate]


@pytest.fixture
def visado_judge(request: pytest.FixtureRequest, visado_entry: Entry) -> Callable[[Findings], Result]:
    """Judges the entry under test on a check's findings, and records the result."""

    def judge(findings: Findings) -> Result:
        result = current_run(request).judge(request.node.nodeid, visado_entry, findings)
        if is_left_out(result):
            pytest.skip(result.message)
        return result

    return judge
