"""Which images are explained."""

from typing import Any

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.order import interleaved
from visado.plan.model_spec import ModelSpec
from visado.tasks.task import Task


def sample(cases: Cases, task: Task[Any], order: np.ndarray, size: int, boxed: bool) -> np.ndarray:
    """Cases in `order`, one of each label in turn. The model has no say in it, so it cannot hide a fault."""
    eligible = task.worth_explaining(cases)
    if boxed and cases.boxes is not None:
        eligible = eligible & np.isin(
            np.arange(len(cases)), cases.boxes.case[task.spec.is_counted[cases.boxes.label]]
        )
    return interleaved(order[eligible[order]], cases.labels)[:size]


def boxes_of(cases: Cases, spec: ModelSpec, case: int) -> np.ndarray:
    """The image's labelled boxes, but for those of landmarks."""
    if cases.boxes is None:
        return np.empty((0, 4))
    return cases.boxes.box[(cases.boxes.case == case) & spec.is_counted[cases.boxes.label]]
