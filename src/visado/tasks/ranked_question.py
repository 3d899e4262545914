"""A question whose metrics rank a list of findings, and so depend on how far down that list goes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from visado.plan.model_spec import ModelSpec
from visado.tasks.question import Answers, Material, Question

# As published figures have them.
USUAL_MIN_SCORE = 0.001
MOST_DETECTIONS = 300  # Of a class in an image.


@dataclass(frozen=True, eq=False, kw_only=True)
class RankedQuestion(Question):
    listing_from: Callable[[ModelSpec, float], ModelSpec]  # The model, made to list scores this low too.
    answers_within: Callable[[Material, float, int], Answers[Any]]  # Given a lowest score and a most.
