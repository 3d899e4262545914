"""Which images are explained."""

import numpy as np

from visado.datasets.cases import Cases
from visado.plan.schema import ModelSpec
from visado.tasks.detection.detections import Detections
from visado.tasks.outputs import Outputs


def sample(cases: Cases, spec: ModelSpec, order: np.ndarray, size: int, boxed: bool) -> np.ndarray:
    """Cases in `order`, one of each label in turn. The model has no say in it, so it cannot hide a fault."""
    eligible = ~cases.ungradable
    if not spec.is_classifier and cases.positive is not None:
        eligible = eligible & cases.positive  # On the others, a good detector has nothing to explain.
    if boxed and cases.boxes is not None:
        eligible = eligible & np.isin(
            np.arange(len(cases)), cases.boxes.case[_counts(spec, cases.boxes.label)]
        )
    chosen = order[eligible[order]]
    if cases.labels is None:
        return chosen[:size]
    _, label, sizes = np.unique(cases.labels[chosen], return_inverse=True, return_counts=True)
    turn = np.empty(len(chosen), int)
    turn[np.argsort(label, kind="stable")] = np.arange(len(chosen)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return chosen[np.argsort(turn, kind="stable")][:size]


def boxes_of(cases: Cases, spec: ModelSpec, case: int) -> np.ndarray:
    """The image's labelled boxes, but for those of landmarks."""
    if cases.boxes is None:
        return np.empty((0, 4))
    return cases.boxes.box[(cases.boxes.case == case) & _counts(spec, cases.boxes.label)]


def errors(cases: Cases, spec: ModelSpec, outputs: Outputs) -> np.ndarray:
    """Most confident first: a classifier's wrong answers, or negative images with a detection."""
    if isinstance(outputs, Detections):
        found, score = outputs.where(_counts(spec, outputs.label)), np.zeros(len(cases))
        np.maximum.at(score, found.case, found.score)
        wrong = cases.positive is not None and ~cases.positive & (score > 0)
    else:
        score = outputs.values.max(axis=1)
        wrong = (
            cases.labels is not None and np.take(spec.classes, outputs.values.argmax(axis=1)) != cases.labels
        )
    chosen = np.flatnonzero(wrong & ~cases.ungradable)
    return chosen[np.argsort(-score[chosen], kind="stable")]


def _counts(spec: ModelSpec, labels: np.ndarray) -> np.ndarray:
    return ~np.isin(spec.classes, spec.ignore)[labels]
