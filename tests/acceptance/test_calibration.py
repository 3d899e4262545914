"""What does each class contribute, and where does its threshold lie?"""

from collections.abc import Callable

from visado.checks import calibration
from visado.evidence.live import LiveStudy
from visado.evidence.records import Findings, Result


def test_per_class(
    visado_study: LiveStudy, visado_gate: calibration.Gate, visado_judge: Callable[[Findings], Result]
) -> None:
    """Each class separates the labels well enough, and its tau stays near the one it is compared with."""
    findings = visado_study.findings(calibration.measure, visado_gate)
    result = visado_judge(findings)
    assert result.status == "PASS", result.message
