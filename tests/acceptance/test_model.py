"""Is the file small enough, and does it behave as a model must?"""

from collections.abc import Callable

from visado.checks import model
from visado.evidence.live import LiveStudy
from visado.evidence.records import Findings, Result


def test_file(
    visado_study: LiveStudy, visado_gate: model.Gate, visado_judge: Callable[[Findings], Result]
) -> None:
    """The file keeps the model contract, and its size, opset and memory are inside their limits."""
    findings = visado_study.findings(model.measure, visado_gate)
    result = visado_judge(findings)
    assert result.status == "PASS", result.message
