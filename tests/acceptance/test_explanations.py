"""What does the model look at, and can the explanation be believed?"""

from collections.abc import Callable

from visado.checks import explanations
from visado.evidence.live import LiveStudy
from visado.evidence.records import Findings, Result


def test_explanation(
    visado_study: LiveStudy, visado_gate: explanations.Gate, visado_judge: Callable[[Findings], Result]
) -> None:
    """Over a seeded sample of images, the figure's whole confidence interval is above its floor."""
    findings = visado_study.findings(explanations.measure, visado_gate)
    result = visado_judge(findings)
    assert result.status == "PASS", result.message
