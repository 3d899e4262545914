"""The keys that every gate has."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from visado.plan.fields import GateOn, Section
from visado.plan.sides import NumberOrBySlice, figure_name, limit_on, stated_limits


class StatedLimit(NamedTuple):
    figure: str
    slice: str | None  # None where it holds for every slice.
    value: float
    is_floor: bool

    @property
    def name(self) -> str:
        return figure_name(self.figure, self.slice)


class Gate(Section):
    name: SkipJsonSchema[str] = Field(exclude=True)
    check: str = "metrics"
    """The experiment to run."""
    dataset: str = ""
    """May be left out when there is only one."""
    rule: str | None = None
    """How detections become a decision."""
    min: dict[str, NumberOrBySlice] = Field(default_factory=dict)
    """Floors, by figure: a number, or a table of numbers by slice."""
    max: dict[str, NumberOrBySlice] = Field(default_factory=dict)
    """Ceilings, by figure: a number, or a table of numbers by slice."""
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

    def each_limit(self) -> Iterator[StatedLimit]:
        for side, is_floor in ((self.min, True), (self.max, False)):
            yield from (StatedLimit(*stated, is_floor) for stated in stated_limits(side))

    def floor(self, figure: str, slice_name: str | None = None) -> float | None:
        return limit_on(self.min, figure, slice_name)

    def ceiling(self, figure: str, slice_name: str | None = None) -> float | None:
        return limit_on(self.max, figure, slice_name)

    def named_slices(self, figure: str) -> list[str]:
        """Those that the figure's tables name."""
        names = (limit.slice for limit in self.each_limit() if limit.figure == figure)
        return [name for name in dict.fromkeys(names) if name is not None]

    def __hash__(self) -> int:
        return hash(self.name)
