"""What every gate has. A check subclasses `Gate` with its own keys and figures."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from visado.plan.fields import GateOn, Number, Table

if TYPE_CHECKING:
    from visado.evidence.study import Study
    from visado.plan.schema import Plan


class Gate(Table):
    question: ClassVar[str]
    cost: ClassVar[int] = 2  # Cheap checks run first, so that -x refuses early.
    can_release: ClassVar[bool] = True  # False where figures only describe the sample they were tuned on.
    always_max: ClassVar[dict[str, float]] = {}  # Limits that hold whatever the plan says.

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
    requirement: str | None = None
    """The requirement that this gate proves, for the traceability matrix."""
    rationale: str | None = None
    """Why the limit is where it is."""

    @property
    def limited(self) -> list[str]:
        """The figures that the plan sets a limit on."""
        return list(self.min | self.max)

    def figures(self, plan: Plan) -> Collection[str]:
        """The names that `min` and `max` may use."""
        raise NotImplementedError

    def slices(self, figure: str, study: Study) -> Sequence[str | None]:
        """One entry is judged per slice: a class, a column's value or a perturbation."""
        return [None]

    def datasets(self, plan: Plan) -> list[str]:
        """The datasets that it reads."""
        return [self.dataset]

    def references(self, plan: Plan) -> list[str]:
        """The references whose outputs it reads, so that one pass serves them all."""
        return []

    def columns(self) -> list[str]:
        """The label table's columns that it reads."""
        return []

    def validate_in(self, plan: Plan) -> None:
        """Raise ValueError, naming the key and the fix, if the rest of the plan cannot serve this gate."""
