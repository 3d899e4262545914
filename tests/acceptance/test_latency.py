"""Is it fast enough?"""

from collections.abc import Callable

import pytest

from visado.checks import latency
from visado.evidence.live import LiveStudy
from visado.evidence.records import Findings, Result


def test_budget(
    request: pytest.FixtureRequest,
    visado_study: LiveStudy,
    visado_gate: latency.Gate,
    visado_judge: Callable[[Findings], Result],
) -> None:
    """Timed by pytest-benchmark, once per gate, the figure's whole interval is inside its budget."""
    visado_study.observe(
        visado_gate.key,
        lambda live: latency.take_timings(live, visado_gate, request.getfixturevalue("benchmark")),
    )
    result = visado_judge(visado_study.findings(latency.measure, visado_gate))
    assert result.status == "PASS", result.message
