"""Would another setting of the rule do better?"""

from collections.abc import Callable

from visado.checks import sweep
from visado.evidence.live import LiveStudy
from visado.evidence.records import Findings, Result


def test_best_point(
    visado_study: LiveStudy, visado_gate: sweep.Gate, visado_judge: Callable[[Findings], Result]
) -> None:
    """The best combination of the varied keys, or what it gains on the rule, is inside its limit."""
    findings = visado_study.findings(sweep.measure, visado_gate)
    result = visado_judge(findings)
    assert result.status == "PASS", result.message
