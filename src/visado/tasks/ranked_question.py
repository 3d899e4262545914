"""A question whose metrics rank a list of findings, and so depend on how far down that list goes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from visado.images.perturbations import Perturbation
from visado.plan.model_spec import ModelSpec
from visado.tasks.question import Answers, Material, Question

# As published figures have them.
USUAL_MIN_SCORE = 0.001
MOST_DETECTIONS = 300  # Of a class in an image.


class Ranking(NamedTuple):
    min_score: float = USUAL_MIN_SCORE
    most: int = MOST_DETECTIONS
    false_boxes: float = 1  # An image, where the FROC curve is read.
    tau: tuple[float, ...] | None = None  # A rule's, for each class that is not ignored.
    min_area: float = 0  # That rule's.
    perturbation: Perturbation | None = None  # Of the images that the model saw.


@dataclass(frozen=True, eq=False, kw_only=True)
class RankedQuestion(Question):
    listing_from: Callable[[ModelSpec, float], ModelSpec]  # The model, made to list scores this low too.
    answers_within: Callable[[Material, Ranking], Answers[Any]]
