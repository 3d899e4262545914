"""A regression model's errors, the largest first."""

from functools import cached_property

import numpy as np

from visado.exhibits.numbers import number
from visado.tasks.classification.choice_review import ChoiceReview
from visado.tasks.regression.grading import Graded
from visado.tasks.regression.measuring import Measured
from visado.tasks.reviewing import Review


class ValueReview(Review[Measured]):
    score_name = "value"

    def kind(self, unit: int) -> str:
        return "too high" if self._offsets[unit] > 0 else "too low"

    def remark(self, unit: int) -> str:
        return f"off by {number(abs(self._offsets[unit]))}" if self.wrong[unit] else ""

    @cached_property
    def _offsets(self) -> np.ndarray:
        return self.answers.decisions - self.answers.truth


class GradeReview(ChoiceReview):
    score_name = "value"
    note = "An error is a value that falls in the wrong class."

    def __init__(self, answers: Graded) -> None:
        super().__init__(answers)
        self._values = ValueReview(answers.measured)

    @cached_property
    def scores(self) -> np.ndarray:
        return self._values.scores

    def kind(self, unit: int) -> str:
        return self._values.kind(unit)

    def remark(self, unit: int) -> str:
        return self._values.remark(unit)
