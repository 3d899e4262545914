"""The tasks, and which of them a model's keys name."""

from collections.abc import Mapping
from typing import Any

from visado.plan.model_spec import ModelSpec
from visado.tasks.classification import logits
from visado.tasks.classification.classifier import Classification
from visado.tasks.detection import listed_boxes
from visado.tasks.detection.detector import Detection
from visado.tasks.multi_label.labeller import MultiLabel
from visado.tasks.question import Question
from visado.tasks.raw import Ending, Shape
from visado.tasks.regression.regressor import Regression
from visado.tasks.segmentation import class_maps
from visado.tasks.segmentation.segmenter import Segmentation
from visado.tasks.task import Task

TASKS: tuple[type[Task[Any]], ...] = (Detection, Classification, MultiLabel, Regression, Segmentation)


def task_for(output: str | None, name: str | None = None) -> type[Task[Any]]:
    """By its name, or else the first with this layout. Stored predictions with neither are the first's."""
    named = (task for task in TASKS if task.name == name)
    return next(named, None) or next((task for task in TASKS if output in task.layouts), TASKS[0])


def task_of(spec: ModelSpec) -> Task[Any]:
    return task_for(spec.output, spec.task)(spec)


def refuse_foreign_keys(spec: ModelSpec) -> None:
    """Raises a ValueError for a key that only another task has."""
    task = task_for(spec.output, spec.task)
    if task is Classification:
        return
    if spec.grades:
        raise ValueError("`grades` puts a classifier's classes in order; remove it")
    if spec.abstain is not None:
        raise ValueError('`abstain` is for a classifier, whose `output` is "logits" or "probabilities"')
    if spec.box_keys and task is not Detection:
        raise ValueError(f"`{spec.box_keys[0]}` is for a detector; remove it")


def idle_keys(spec: ModelSpec) -> list[str]:
    """A classifier's plan may have a detector's keys. They are reported, and not refused."""
    return spec.box_keys if task_for(spec.output, spec.task) is Classification else []


def keys_by_graph(
    shapes: Mapping[str, Shape], endings: Mapping[str, Ending], inputs: list[str]
) -> dict[str, Any]:
    """`output` and the keys that go with it, where a graph's names and last operators leave no doubt."""
    return (
        listed_boxes.evident_keys(shapes, inputs)
        or logits.evident_keys(shapes, endings)
        or class_maps.evident_keys(shapes, endings)
    )


def question_with(metric: str) -> Question:
    return next(question for task in TASKS for question in task.questions if metric in question.metrics)
