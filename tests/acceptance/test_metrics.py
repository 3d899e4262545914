"""Is the model accurate enough?"""

from collections.abc import Callable

from visado.checks import metrics
from visado.evidence.live import LiveStudy
from visado.evidence.records import Findings, Result


def test_floor(
    visado_study: LiveStudy, visado_gate: metrics.Gate, visado_judge: Callable[[Findings], Result]
) -> None:
    """The figure's whole confidence interval is inside its limit, on images the rule was not fitted on."""
    findings = visado_study.findings(metrics.measure, visado_gate)
    result = visado_judge(findings)
    assert result.status == "PASS", result.message
