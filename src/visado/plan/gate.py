"""The keys that every gate has."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from visado.plan.fields import GateOn, Number, Section


class Gate(Section):
    name: SkipJsonSchema[str] = Field(exclude=True)
    check: str = "metrics"
    """The experiment to run."""
    dataset: str = ""
    """May be left out when there is only one."""
    rule: str | None = None
    """How detections become a decision."""
    min: dict[str, Number] = Field(default_factory=dict)
    """Floors, by figure."""
    max: dict[str, Number] = Field(default_factory=dict)
    """Ceilings, by figure."""
    gate_on: GateOn | None = None
    """Overrides the plan's."""
    report_only: bool = False
    """Run and report the experiment, without limits."""
    endpoint: Literal["primary", "secondary"] | None = None
    """Marks the gate in the report. A secondary gate must pass too; one that need not is report_only."""
    requirement: str | None = None
    """The requirement that this gate proves, for the traceability matrix."""
    rationale: str | None = None
    """Why the limit is where it is."""

    @property
    def limited(self) -> list[str]:
        """The figures that the plan sets a limit on."""
        return list(self.min | self.max)

    def each_limit(self) -> Iterator[tuple[str, float, bool]]:
        """The figure, its limit, and whether that is a floor."""
        for limits, is_floor in ((self.min, True), (self.max, False)):
            yield from ((figure, limit, is_floor) for figure, limit in limits.items())

    def __hash__(self) -> int:
        return hash(self.name)
