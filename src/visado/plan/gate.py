"""What every gate has. A check subclasses `Gate` with its own keys and figures."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from visado.errors import some, unknown
from visado.plan.fields import GateOn, Number, Table

if TYPE_CHECKING:
    from visado.evidence.study import Study
    from visado.plan.schema import Plan, Rule


class Gate(Table):
    question: ClassVar[str]
    cost: ClassVar[int] = 2  # Cheap checks run first, so that -x refuses early.
    can_release: ClassVar[bool] = True  # False where figures only describe the sample they were tuned on.
    needs_unseen_data: ClassVar[bool] = False  # An apparent figure cannot pass on its own.
    needs_outputs: ClassVar[bool] = True  # It reads the candidate's outputs on its dataset.
    refuses_early: ClassVar[bool] = False  # It can give best-case figures for a pass that was cut short.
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

    @property
    def needs_labels(self) -> bool:
        """Whether sub-folders of its dataset are read as labels."""
        return True

    @classmethod
    def default_dataset(cls, plan: Plan) -> str:
        judged = [name for name, dataset in plan.datasets.items() if dataset.role != "training"]
        if len(choices := judged or list(plan.datasets)) != 1:
            raise ValueError(
                f"`dataset` is required; choose from: {some(plan.datasets) or '(none declared)'}"
            )
        return choices[0]

    def is_fraction(self, figure: str) -> bool:
        """Whether the figure lies between -1 and 1, so that a limit typed as a percentage is refused."""
        return not figure.startswith("cross_entropy")

    def figures(self, plan: Plan) -> Collection[str]:
        """The names that `min` and `max` may use."""
        raise NotImplementedError

    def why_not(self, figure: str, plan: Plan) -> str:
        """The message for a limit on anything but `figures`."""
        return unknown("figure", figure, self.figures(plan))

    def slices(self, figure: str, study: Study) -> Sequence[str | None]:
        """One entry is judged per slice: a class, a column's value or a perturbation."""
        return [None]

    def rules(self, plan: Plan) -> list[Rule]:
        """Every rule that it applies to its dataset."""
        return [] if self.rule is None else [plan.rules[self.rule]]

    def fingerprinted(self) -> list[str]:
        """The datasets in which it looks for near copies, so that the inference pass fingerprints them."""
        return []

    def references(self, plan: Plan) -> list[str]:
        """The references whose outputs it reads, so that one pass serves them all."""
        return []

    def columns(self) -> list[str]:
        """The label table's columns that it reads."""
        return []

    def validate_in(self, plan: Plan) -> None:
        """Raise ValueError, naming the key and the fix, if the rest of the plan cannot serve this gate."""
