"""Calibrated rules as TOML, to paste into a plan."""

from collections.abc import Mapping

import tomli_w

from visado.evidence.records import Evidence
from visado.report import words

OPERATING_POINTS = "# Calibrated rules at full precision. Do not round a tau: that changes decisions.\n"
PASTED_POINTS = (
    "# Paste one into a plan with its fitted_on, which keeps it apparent on the data it came from.\n"
)
ARCHIVED_POINTS = "# A plan refuses this copy, which lacks fitted_on. Paste from the one beside the report.\n"


def operating_points(evidence: Evidence, fitted_on: Mapping[str, str] | None = None) -> str:
    """Empty without a calibrated rule. `fitted_on` may derive from ids, so an archive's copy has none."""
    sections = []
    for rule in (rule for rule in evidence.rules if rule.calibrated and rule.tau):
        source = "withheld" if fitted_on is None else fitted_on[rule.name]
        table = {"rules": {rule.name: rule.other_keys | {"tau": rule.tau, "fitted_on": source}}}
        sections.append(f"\n# {' '.join(words.printable(rule.origin).split())}\n{tomli_w.dumps(table)}")
    advice = ARCHIVED_POINTS if fitted_on is None else PASTED_POINTS
    return OPERATING_POINTS + advice + "".join(sections) if sections else ""
