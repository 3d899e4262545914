"""How well the boxes are placed, by COCO's measures."""

from typing import Any

import numpy as np

from visado.checks.check import About
from visado.checks.common import asking
from visado.checks.common.bases import QuestionCheck
from visado.checks.common.standing import standing
from visado.evidence.store import Store, derived
from visado.inference.passes import Source
from visado.plan.schema import Plan
from visado.stats.metric import Sample
from visado.tasks.question import Answers, Question
from visado.tasks.registry import question_with, task_of

PLACING = question_with("map50")


class BoxesCheck(QuestionCheck):
    question = "Does it put its boxes in the right places?"
    experiments = "visado.suite.test_boxes"
    needs_unseen_data = True
    telling = 3

    def asks(self, plan: Plan) -> Question:
        return PLACING

    def validate_in(self, plan: Plan) -> None:
        if PLACING not in task_of(plan.model).questions or plan.datasets[self.dataset].boxes is None:
            raise ValueError("this check needs a detector, and a dataset with `boxes`")

    def answers(self, store: Store, source: Source | None = None) -> Answers[Any]:
        return asking.answers(store, source or Source(self.dataset), PLACING, None)

    def units(self, store: Store, part: str | None) -> np.ndarray:
        return np.ones(len(store.cases(self.dataset)), bool)

    def sample(self, store: Store, part: str | None = None) -> Sample:
        return _every_image(store, self)

    def standing(self, store: Store) -> About:
        return standing(store, self.dataset)


@derived
def _every_image(store: Store, gate: BoxesCheck) -> Sample:
    return gate.answers(store).sample(gate.units(store, None))
