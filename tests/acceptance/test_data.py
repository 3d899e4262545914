"""Can the images be trusted?"""

from collections.abc import Callable

from visado.checks import data
from visado.evidence.live import LiveStudy
from visado.evidence.records import Findings, Result


def test_independence(
    visado_study: LiveStudy, visado_gate: data.Gate, visado_judge: Callable[[Findings], Result]
) -> None:
    """Copies, overlap with another dataset and shortcuts to the label are inside their limits."""
    findings = visado_study.findings(data.measure, visado_gate)
    result = visado_judge(findings)
    assert result.status == "PASS", result.message
