"""How well the boxes are placed, by COCO's measures."""

from collections.abc import Collection
from typing import Annotated, Any, Self

from pydantic import Field

from visado.checks.check import About, Slice
from visado.checks.common import asking
from visado.checks.common.ranked import PLACING, placed, require_boxes
from visado.checks.common.slicing import SlicedCheck
from visado.errors import choose_from
from visado.evidence.store import Store, derived
from visado.inference.passes import Source
from visado.plan.fields import Count, Fraction, Number
from visado.plan.model_spec import ModelSpec
from visado.plan.schema import Plan
from visado.screening.rules import shipped
from visado.stats.box_metrics import AT_RULE
from visado.stats.metric import Sample
from visado.tasks.question import Answers, Question
from visado.tasks.ranked_question import MOST_DETECTIONS, USUAL_MIN_SCORE, Ranking


class BoxesCheck(SlicedCheck):
    question = "Does it put its boxes in the right places?"
    experiments = "visado.suite.test_boxes"
    needs_unseen_data = True
    telling = 3

    min_score: Fraction = USUAL_MIN_SCORE
    """The lowest score that mAP ranks. The model's own `min_score` has no part in it."""
    max_detections: Count = MOST_DETECTIONS
    """Of a class in an image. pycocotools takes 100 unless it is told otherwise."""
    false_boxes: Annotated[Number, Field(gt=0)] = 1
    """The false boxes an image at which froc_sensitivity is read."""

    def asks(self, plan: Plan) -> Question:
        return PLACING

    def validate_in(self, plan: Plan) -> None:
        require_boxes("this check", plan, self.dataset)
        self.validate_by(plan)
        if self.rule is None and (needing := [name for name in self.limited if name in AT_RULE]):
            raise ValueError(f"{needing[0]} needs the thresholds of a `rule`; {choose_from(plan.rules)}")

    def takes_rule(self, plan: Plan) -> bool:
        return self.report_only or not set(self.limited).isdisjoint(AT_RULE)

    def shown(self, store: Store) -> Collection[str]:
        if self.by is not None:
            return self.limited or [*PLACING.usual, *(AT_RULE if self.rule else ())]
        return [name for name in PLACING.metrics if self.rule or name not in AT_RULE]

    def meaning(self, plan: Plan) -> tuple[object, ...]:
        return self.rule, PLACING, self.by, self.min_score, self.max_detections, self.false_boxes

    def as_run(self, model: ModelSpec, source: Source) -> ModelSpec:
        return PLACING.listing_from(model, self.min_score) if source == Source(self.dataset) else model

    def images_needed(self, plan: Plan, dataset: str) -> int | None:
        return 0

    def answers(self, store: Store, source: Source | None = None) -> Answers[Any]:
        ranking = Ranking(self.min_score, self.max_detections, self.false_boxes)
        if rule := self.own_rule(store.plan):
            tau = shipped(asking.thresholds(store, rule).tau)
            ranking = ranking._replace(tau=tuple(tau.tolist()), min_area=rule.min_area)
        return placed(store, source or Source(self.dataset), ranking)

    def sample(self, store: Store, part: str | None = None) -> Sample:
        return _judged_images(store, self, part)

    def sample_for(self, store: Store, figure: str, part: Slice) -> Sample:
        return self._for(figure).sample(store, part.part)

    def about(self, store: Store, figure: str, part: Slice) -> About:
        return SlicedCheck.about(self._for(figure), store, figure, part)

    def tells_of(self, figure: str, plan: Plan) -> bool:
        """A tau that was fitted on other images cannot follow a change of the export's settings."""
        rule = self._for(figure).own_rule(plan)
        return super().tells_of(figure, plan) and not (rule and rule.calibrate)

    def _for(self, figure: str) -> Self:
        """A rule has no part in the figures that rank, nor in their basis."""
        return self if figure in AT_RULE else self.model_copy(update={"rule": None})


@derived
def _judged_images(store: Store, gate: BoxesCheck, part: str | None) -> Sample:
    return gate.answers(store).sample(gate.units(store, part))
