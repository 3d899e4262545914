"""Figures that a user's own tests record."""

from collections.abc import Collection, Sequence

from pydantic import ConfigDict

from visado.checks.check import WHOLE, Check, Slice
from visado.evidence.runner import Runner
from visado.evidence.store import Store
from visado.exhibits import display
from visado.exhibits.parts import Exhibits, Figure
from visado.plan.schema import Plan


class CustomCheck(Check):
    question = "Do the project's own measurements meet their limits?"
    needs_outputs = False

    @classmethod
    def default_dataset(cls, plan: Plan) -> str:
        return next(iter(plan.datasets)) if len(plan.datasets) == 1 else ""

    def figures(self, plan: Plan) -> Collection[str]:
        return self.limited

    def slices(self, figure: str, store: Store) -> Sequence[Slice]:
        return [Slice(name) for name in self.named_slices(figure)] or [WHOLE]

    def takes_rule(self, plan: Plan) -> bool:
        return True

    def images_needed(self, plan: Plan, dataset: str) -> int | None:
        """Its tests may read the outputs on any dataset."""
        return None

    def gather(self, runner: Runner) -> None:
        """Only for a test that takes the experiments' fixtures."""
        if self.dataset:
            self.load_outputs(runner)

    def describe(self, store: Store, figures: list[Figure]) -> Exhibits:
        return Exhibits(
            answer="These figures come from the project's own tests.",
            tables=[display.figures_table("Recorded", figures)],
            limitations=[
                f"{self.name}: visado judges these figures as they were recorded, and cannot recompute them."
            ],
        )


class OutsideCheck(CustomCheck):
    """Stands in for a check that only pytest can load. It keeps whatever keys it is given."""

    model_config = ConfigDict(extra="allow")
