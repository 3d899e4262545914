"""Do the calibrated thresholds hold on images they were not fitted on?"""

from collections.abc import Callable

from visado.checks import cross_validation
from visado.evidence.live import LiveStudy
from visado.evidence.records import Findings, Result


def test_out_of_fold(
    visado_study: LiveStudy, visado_gate: cross_validation.Gate, visado_judge: Callable[[Findings], Result]
) -> None:
    """With tau calibrated inside each fold, the pooled figures and the spread of tau meet their limits."""
    findings = visado_study.findings(cross_validation.measure, visado_gate)
    result = visado_judge(findings)
    assert result.status == "PASS", result.message
