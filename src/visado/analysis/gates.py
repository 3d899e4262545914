"""Bases for gates that judge decisions."""

from collections.abc import Collection, Sequence

from visado.analysis import screening
from visado.errors import some
from visado.plan import gate
from visado.plan.schema import Plan, Rule
from visado.plan.validate import require_binary, require_known
from visado.stats import multiclass

CLASS_FIGURES = (*multiclass.OVERALL, *multiclass.PER_CLASS)
DROP = "_drop"


class DecisionGate(gate.Gate):
    """Judges a screening decision (flag or not), or a classifier's choice among its classes."""

    def screens(self, plan: Plan) -> bool:
        if self.rule is not None or not plan.model.is_classifier:
            return True
        by_class = {name.removesuffix(DROP) for name in self.limited} & (
            set(CLASS_FIGURES) - set(screening.FIGURES)
        )
        return bool(plan.datasets[self.dataset].positive) and not by_class

    def metrics(self, plan: Plan) -> Sequence[str]:
        return screening.FIGURES if self.screens(plan) else CLASS_FIGURES

    def why_not(self, figure: str, plan: Plan) -> str:
        if self.screens(plan) or figure.removesuffix(DROP) not in set(screening.FIGURES) - set(CLASS_FIGURES):
            return super().why_not(figure, plan)
        if plan.datasets[self.dataset].positive:
            return f"{figure} is about flagging an image, not naming its class; give it a gate of its own"
        return f"{figure} needs `positive` and `negative` under datasets.{self.dataset}"

    def classes_of(self, figure: str, plan: Plan) -> Sequence[str | None]:
        per_class = not self.screens(plan) and figure.removesuffix(DROP) in multiclass.PER_CLASS
        return plan.model.classes if per_class else [None]

    def own_rule(self, plan: Plan) -> Rule | None:
        return None if self.rule is None else plan.rules[self.rule]

    def validate_in(self, plan: Plan) -> None:
        if self.rule is None and not plan.model.is_classifier:
            rules = some(plan.rules) or "(none is declared)"
            raise ValueError(
                f"`rule` is required for a detector; choose from: {rules}. "
                "For a classifier, set `output` under [model] to logits or probabilities"
            )
        if self.screens(plan) and (self.needs_labels or plan.model.is_classifier):
            require_binary(plan, self.dataset)
        if not self.screens(plan) and plan.datasets[self.dataset].unit == "group":
            raise ValueError('unit = "group" needs a screening decision; give `positive` and `negative`')


class PairedGate(DecisionGate):
    """Compares two sets of decisions on the same images."""

    @property
    def needs_labels(self) -> bool:
        return any(figure.endswith(DROP) for figure in self.limited)

    def figures(self, plan: Plan) -> Collection[str]:
        return ["flip_rate", *(metric + DROP for metric in self.metrics(plan))]


class RuleGate(gate.Gate):
    """An experiment on one rule."""

    rule: str
    """The rule under study."""

    def validate_in(self, plan: Plan) -> None:
        require_binary(plan, self.dataset)


class AgainstRuleGate(RuleGate):
    can_release = False

    against: str | None = None
    """Another rule to compare with."""

    def rules(self, plan: Plan) -> list[Rule]:
        return [plan.rules[name] for name in (self.rule, self.against) if name is not None]

    def validate_in(self, plan: Plan) -> None:
        super().validate_in(plan)
        if self.against is not None:
            require_known("rule", self.against, plan.rules)


class ModelGate(gate.Gate):
    """Measures the file itself. Any dataset's images will do."""

    needs_outputs = False

    @property
    def needs_labels(self) -> bool:
        return False

    @classmethod
    def default_dataset(cls, plan: Plan) -> str:
        with_images = [name for name, dataset in plan.datasets.items() if dataset.images is not None]
        return min(with_images, key=lambda name: plan.datasets[name].role != "test", default="")

    def is_fraction(self, figure: str) -> bool:
        return False
