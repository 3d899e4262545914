"""How well the boxes are placed, by COCO's measures."""

from typing import Any, cast

from visado.checks.check import About
from visado.checks.common.bases import QuestionCheck
from visado.checks.common.standing import standing
from visado.evidence import views
from visado.evidence.store import Store, derived
from visado.inference.passes import Source
from visado.plan.fields import Count, Fraction
from visado.plan.model_spec import ModelSpec
from visado.plan.schema import Plan
from visado.stats.metric import Sample
from visado.tasks.question import Answers, Question
from visado.tasks.ranked_question import MOST_DETECTIONS, USUAL_MIN_SCORE, RankedQuestion
from visado.tasks.registry import question_with, task_of

PLACING = cast("RankedQuestion", question_with("map50"))


class BoxesCheck(QuestionCheck):
    question = "Does it put its boxes in the right places?"
    experiments = "visado.suite.test_boxes"
    needs_unseen_data = True
    telling = 3

    min_score: Fraction = USUAL_MIN_SCORE
    """The lowest score that mAP ranks. The model's own `min_score` has no part in it."""
    max_detections: Count = MOST_DETECTIONS
    """Of a class in an image. pycocotools takes 100 unless it is told otherwise."""

    def asks(self, plan: Plan) -> Question:
        return PLACING

    def validate_in(self, plan: Plan) -> None:
        if PLACING not in task_of(plan.model).questions or plan.datasets[self.dataset].boxes is None:
            raise ValueError("this check needs a detector, and a dataset with `boxes`")

    def as_run(self, model: ModelSpec) -> ModelSpec:
        return PLACING.listing_from(model, self.min_score)

    def answers(self, store: Store, source: Source | None = None) -> Answers[Any]:
        return _placed(store, source or Source(self.dataset), self.min_score, self.max_detections)

    def sample(self, store: Store, part: str | None = None) -> Sample:
        return _judged_images(store, self)

    def standing(self, store: Store) -> About:
        return standing(store, self.dataset)


@derived
def _placed(store: Store, source: Source, min_score: float, most: int) -> Answers[Any]:
    return PLACING.answers_within(views.material(store, source, False), min_score, most)


@derived
def _judged_images(store: Store, gate: BoxesCheck) -> Sample:
    return gate.answers(store).sample(gate.units(store, None))
