"""Do the decisions survive small changes to the image?"""

from collections.abc import Callable

from visado.checks import robustness
from visado.evidence.live import LiveStudy
from visado.evidence.records import Findings, Result


def test_perturbation(
    visado_study: LiveStudy, visado_gate: robustness.Gate, visado_judge: Callable[[Findings], Result]
) -> None:
    """At every strength of the perturbation, the flips and drops are inside their limits."""
    findings = visado_study.findings(robustness.measure, visado_gate)
    result = visado_judge(findings)
    assert result.status == "PASS", result.message
