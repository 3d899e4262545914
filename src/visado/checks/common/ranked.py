"""The question of where boxes are, for the checks that ask it."""

from typing import Any, cast

from visado.evidence import views
from visado.evidence.store import Store, derived
from visado.inference.passes import Source
from visado.plan.schema import Plan
from visado.stats.metric import DROP
from visado.tasks.question import Answers
from visado.tasks.ranked_question import RankedQuestion, Ranking
from visado.tasks.registry import question_with, task_of

PLACING = cast("RankedQuestion", question_with("map50"))
BOX_DROPS = tuple(name + DROP for name, metric in PLACING.metrics.items() if metric.drops)


def can_place(plan: Plan) -> bool:
    return PLACING in task_of(plan.model).questions


def require_boxes(what: str, plan: Plan, dataset: str) -> None:
    if not can_place(plan) or plan.datasets[dataset].boxes is None:
        raise ValueError(f"{what} needs a detector, and a dataset with `boxes`")


@derived
def placed(store: Store, source: Source, ranking: Ranking) -> Answers[Any]:
    material = views.material(store, source, False)
    return PLACING.answers_within(material, ranking._replace(perturbation=source.perturbation))
