"""Does the model decide as its reference does, and is it no worse?"""

from collections.abc import Callable

from visado.checks import comparison
from visado.evidence.live import LiveStudy
from visado.evidence.records import Findings, Result


def test_no_worse(
    visado_study: LiveStudy, visado_gate: comparison.Gate, visado_judge: Callable[[Findings], Result]
) -> None:
    """On the same images, the flips and the paired drops are inside their limits."""
    findings = visado_study.findings(comparison.measure, visado_gate)
    result = visado_judge(findings)
    assert result.status == "PASS", result.message
