"""Does it put its boxes in the right places?"""

from collections.abc import Callable

from visado.checks import boxes
from visado.evidence.live import LiveStudy
from visado.evidence.records import Findings, Result


def test_average_precision(
    visado_study: LiveStudy, visado_gate: boxes.Gate, visado_judge: Callable[[Findings], Result]
) -> None:
    """COCO's average precision against the labelled boxes is inside its limit."""
    findings = visado_study.findings(boxes.measure, visado_gate)
    result = visado_judge(findings)
    assert result.status == "PASS", result.message
