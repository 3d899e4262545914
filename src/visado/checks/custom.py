"""Figures that a user's own test records through the `gate` fixture."""

from collections.abc import Collection

from visado.analysis import display
from visado.evidence.records import Figure, Findings
from visado.evidence.study import Study
from visado.plan import gate
from visado.plan.schema import Plan


class Gate(gate.Gate):
    question = "Do the project's own measurements meet their limits?"
    needs_outputs = False

    @property
    def key(self) -> str:
        return f"figures of {self.name}"

    @classmethod
    def default_dataset(cls, plan: Plan) -> str:
        return next(iter(plan.datasets)) if len(plan.datasets) == 1 else ""

    def is_fraction(self, figure: str) -> bool:
        return False

    def figures(self, plan: Plan) -> Collection[str]:
        return self.limited


def measure(study: Study, gate: Gate) -> Findings:
    figures = [Figure(metric=name, **recorded) for name, recorded in study.observed(gate.key).items()]
    return Findings(
        answer="These figures come from the project's own tests.",
        figures=figures,
        tables=[
            display.records_table(
                "Recorded", [{"figure": f.metric, "value": display.cell(f)} for f in figures]
            )
        ],
        limitations=[
            f"{gate.name}: visado judges these figures as they were recorded, and cannot recompute them."
        ],
    )
