"""A classifier's errors, with what else it thought of."""

import numpy as np

from visado.exhibits.numbers import number
from visado.tasks.classification.choosing import Chosen
from visado.tasks.reviewing import Review

MOST_LIKELY_NAMED = 3


class ChoiceReview(Review[Chosen]):
    score_name = "confidence"

    def kind(self, unit: int) -> str:
        return "wrong class"

    def classes(self, unit: int) -> list[str]:
        is_graded = self.has_truth and not self.material.cohort.ungradable[unit]
        return [*([self.truth(unit)] if is_graded else []), self.decision(unit)]

    def remark(self, unit: int) -> str:
        values = self.answers.values[unit]
        likeliest = np.argsort(-values, kind="stable")[:MOST_LIKELY_NAMED]
        return ", ".join(f"{self.answers.name_of(at)} {number(values[at])}" for at in likeliest)
