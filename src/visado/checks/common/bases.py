"""What checks of one kind have in common."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from visado.checks.check import About, Check, Reviewed, Slice
from visado.checks.common import asking
from visado.checks.common.standing import doubting, gather_standing, standing
from visado.errors import choose_from
from visado.evidence import views
from visado.evidence.runner import Runner
from visado.evidence.store import Store, derived
from visado.exhibits.parts import Exhibits, Figure
from visado.inference.passes import Source
from visado.plan.rule_spec import Rule
from visado.plan.schema import Plan
from visado.plan.validate import require_known
from visado.stats.flag_metrics import BRIER
from visado.stats.metric import DROP, Metric, Sample
from visado.tasks.question import Answers, Asked, Question
from visado.tasks.registry import task_of

NO_PROBABILITY = (
    "needs the probability that each image is positive, as a classifier or a multi-label model gives. "
    "A highest score, of an image's boxes or of a group's images, is none, and nor is a value. Gate on auc"
)


class QuestionCheck(Check):
    """Judges a model's answers to one of its task's questions, by that question's metrics."""

    def asked(self, plan: Plan) -> Asked:
        metrics = {figure.removesuffix(DROP) for figure in self.limited}
        dataset = plan.datasets[self.dataset]
        return Asked(metrics, self.rule is not None, self.needs_labels, self.dataset, dataset)

    def asks(self, plan: Plan) -> Question:
        return task_of(plan.model).question(self.asked(plan))

    def figures(self, plan: Plan) -> Collection[str]:
        """A group's score is the highest of its images', which ranks it but is no probability."""
        metrics, of_groups = self.asks(plan).metrics, plan.datasets[self.dataset].unit == "group"
        return [name for name in metrics if not (of_groups and name == BRIER.name)]

    def metric(self, figure: str, plan: Plan) -> Metric[Any] | None:
        return self.asks(plan).metrics.get(figure.removesuffix(DROP))

    def is_fraction(self, figure: str, plan: Plan) -> bool:
        return self.metric(figure, plan) is None or super().is_fraction(figure, plan)

    def why_not(self, figure: str, plan: Plan) -> str:
        name = figure.removesuffix(DROP)
        reason = name not in self.asks(plan).metrics and task_of(plan.model).why_not(name, self.asked(plan))
        if name == BRIER.name and not reason and name not in QuestionCheck.figures(self, plan):
            reason = NO_PROBABILITY
        return f"{figure} {reason}" if reason else super().why_not(figure, plan)

    def slices(self, figure: str, store: Store) -> Sequence[Slice]:
        metric = self.metric(figure, store.plan)
        classes = store.task.gated_classes if metric and metric.per_class else [None]
        return [Slice(part, name) for part in self.parts(figure, store) for name in classes]

    def parts(self, figure: str, store: Store) -> Sequence[str | None]:
        return [None]

    def validate_in(self, plan: Plan) -> None:
        task = task_of(plan.model)
        if self.rule is None and task.needs_rule and self.asks(plan).of_decisions:
            raise ValueError(
                f"`rule` is required for a {task.noun}; {choose_from(plan.rules)}. "
                "For a classifier, set `output` under [model] to logits or probabilities"
            )
        task.validate_question(self.asked(plan))

    def takes_rule(self, plan: Plan) -> bool:
        return self.asks(plan).of_decisions

    def refuse_unused_keys(self, plan: Plan) -> None:
        super().refuse_unused_keys(plan)
        if not self.asks(plan).by_group and plan.datasets[self.dataset].unit == "group":
            raise ValueError('unit = "group" needs a screening decision; give `positive` and `negative`')

    def meaning(self, plan: Plan) -> tuple[object, ...]:
        """A classifier has one mcc by class, and another in screening."""
        return self.rule, self.asks(plan), None, None

    def gather(self, runner: Runner) -> None:
        super().gather(runner)
        gather_standing(runner, self.dataset, self.rule)

    def answers(self, store: Store, source: Source | None = None) -> Answers[Any]:
        plan = store.plan
        return asking.answers(store, source or Source(self.dataset), self.asks(plan), self.own_rule(plan))

    def units(self, store: Store, part: str | None) -> np.ndarray:
        return asking.judged_units(store, self.dataset, self.answers(store).material.cohort)

    def sample(self, store: Store, part: str | None = None) -> Sample:
        return asking.judged_sample(
            store, self.dataset, self.asks(store.plan), self.own_rule(store.plan), None
        )

    def sample_for(self, store: Store, figure: str, part: Slice) -> Sample:
        """What the figure is computed on. An ungradable unit has the truth that is worst for it."""
        return _worst_case(store, self, figure, part) or self.sample(store, part.part)

    def stands_for_all(self, store: Store, figure: str, part: Slice) -> bool:
        listed, metric = store.listed(self.dataset), self.metric(figure, store.plan)
        if metric is None:
            return True
        if listed.ungradable.any() and not store.cases(self.dataset).ungradable.any():
            return False  # No interval allows for a case whose harm has no bound.
        if listed.boxes is None:
            return True
        left_out = self.sample_for(store, figure, part).left_out(metric.name)
        return not np.isin(listed.boxes.label[~listed.boxes.crowd], left_out).any()

    def where(self, part: str | None) -> str:
        return self.dataset + (f", rule {self.rule}" if self.rule else "")

    def standing(self, store: Store) -> About:
        return standing(store, self.dataset, self.rule)

    def about(self, store: Store, figure: str, part: Slice) -> About:
        given, sample = self.answers(store), self.sample(store, part.part)
        at = sample.position(part.class_name)
        detail = given.detail(sample, figure, at) if part.part is None else sample.detail(figure, at)
        ungradable = given.ungradable(part.class_name)[self.units(store, part.part)]
        metric = self.metric(figure, store.plan)
        if cut := metric and store.task.cut_behind(metric, self.own_rule(store.plan)):
            detail += f"; {cut}"
        wrong_side = self.ceiling if metric and metric.higher_is_better else self.floor
        is_wrong_side = metric and wrong_side(figure, part.name) is not None
        is_unbounded = ungradable.any() and (is_wrong_side or not _worst_case(store, self, figure, part))
        doubt = asking.no_worst_case(self.dataset) if is_unbounded else None
        return doubting(self.standing(store), doubt) | {
            "counts": sample.counts(at),
            "tau": given.tau,
            "support": sample.support(figure, at),
            "detail": f"{self.where(part.part)}{asking.as_errors(ungradable)}: {detail}",
        }

    def reviewed(self, store: Store) -> Iterable[Reviewed]:
        return [Reviewed((Source(self.dataset),), (self.answers(store),))]

    def describe(self, store: Store, figures: list[Figure]) -> Exhibits:
        names = views.case_names(store, self.dataset)
        exhibits = self.answers(store).exhibits(self.sample(store), self.standing(store)["basis"], names)
        exhibits.methods.append(self.asks(store.plan).method)
        return exhibits


@derived
def _worst_case(store: Store, gate: QuestionCheck, figure: str, part: Slice) -> Sample | None:
    given, units = gate.answers(store), gate.units(store, part.part)
    judged, metric = gate.sample(store, part.part), gate.metric(figure, store.plan)
    if metric is None or not given.ungradable(part.class_name)[units].any():
        return judged
    worst: Sample | None = given.worst(judged, units, metric, part.class_name)
    return worst


class TuningCheck(Check):
    """An experiment on one rule, perhaps beside another. It describes the sample, and releases nothing."""

    can_release = False

    rule: str
    """The rule under study."""
    against: str | None = None
    """Another rule to compare with."""

    def rules(self, plan: Plan) -> list[Rule]:
        return [plan.rules[name] for name in (self.rule, self.against) if name is not None]

    def takes_rule(self, plan: Plan) -> bool:
        return True

    def is_fraction(self, figure: str, plan: Plan) -> bool:
        return True

    def validate_in(self, plan: Plan) -> None:
        task_of(plan.model).validate_screened(self.dataset, plan.datasets[self.dataset])
        if self.against is not None:
            require_known("rule", self.against, plan.rules)

    def gather(self, runner: Runner) -> None:
        super().gather(runner)
        for rule in (self.rule, self.against):
            gather_standing(runner, self.dataset, rule)


class FileCheck(Check):
    """Measures the model's file. Any dataset's images will do."""

    needs_outputs = False

    @property
    def needs_labels(self) -> bool:
        return False

    def images_needed(self, plan: Plan, dataset: str) -> int | None:
        return 0

    @classmethod
    def default_dataset(cls, plan: Plan) -> str:
        with_images = [name for name, dataset in plan.datasets.items() if dataset.images is not None]
        return min(with_images, key=lambda name: plan.datasets[name].role != "test", default="")
