"""Applying a rule to the scores of a detector, or of a classifier used for screening."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from visado.datasets.spelling import Vocabulary
from visado.plan.schema import ModelSpec, Rule
from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.detection.detections import Detections
from visado.tasks.outputs import Outputs

NO_THRESHOLD = 1.0  # What ships, and so what is judged, for a class that could not be calibrated.


class UndefinedError(Exception):
    """The data cannot support a figure. The message says why, and holds nothing private."""


@dataclass(frozen=True)
class Scores:
    """The detections that can make an image positive. `found.label` indexes `classes`."""

    classes: tuple[str, ...]
    found: Detections
    top: np.ndarray  # Images by classes: the highest score, or 0 for none.

    def counted(self, tau: np.ndarray) -> np.ndarray:
        """The number of detections at or above their class's tau, per image."""
        passing = self.found.score >= shipped(tau)[self.found.label]
        return np.bincount(self.found.case[passing], minlength=len(self.top))

    def fired(self, tau: np.ndarray) -> np.ndarray:
        """Images by classes: whether the class has a detection at or above its tau."""
        return (self.top >= shipped(tau)) & (self.top > 0)

    def decide(self, tau: np.ndarray, rule: Rule) -> np.ndarray:
        positive = self.fired(tau).sum(axis=1) >= rule.min_classes
        if rule.min_detections > 1:
            positive &= self.counted(tau) >= rule.min_detections
        return positive

    def leading(self, depth: int, images: np.ndarray) -> "Scores":
        """Only these images' `depth` highest detections of each class: all that counting to `depth` needs."""
        found = self.found.where(images[self.found.case])
        pair = found.case.astype(np.int64) * len(self.classes) + found.label
        order = np.lexsort((-found.score, pair))
        rank = np.arange(len(order)) - np.searchsorted(pair[order], pair[order])
        # Column by column, the sum over classes in `decide` is several times faster.
        return Scores(self.classes, found.where(order[rank < depth]), np.asfortranarray(self.top))

    def decide_without_each(self, tau: np.ndarray, rule: Rule) -> Iterator[np.ndarray]:
        """The decisions with each class in turn switched off."""
        fired = self.fired(tau)
        kinds, counted = fired.sum(axis=1), self.counted(tau)
        passing = self.found.where(self.found.score >= shipped(tau)[self.found.label])
        for label, own in enumerate(fired.T):
            others = counted - np.bincount(passing.case[passing.label == label], minlength=len(counted))
            yield (kinds - own >= rule.min_classes) & (others >= rule.min_detections)


def shipped(tau: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(tau), NO_THRESHOLD, tau)


def fixed_tau(rule: Rule, classes: tuple[str, ...]) -> np.ndarray:
    return np.array([rule.tau[name] if isinstance(rule.tau, dict) else rule.tau for name in classes], float)


def score(outputs: Outputs, model: ModelSpec, positive: Collection[str], min_area: float) -> Scores:
    if isinstance(outputs, Probabilities):
        found = _as_one_detection_each(outputs, positive_classes(model, positive))
    else:
        found = _findings(outputs, model, min_area)
    top = np.zeros((found.cases, len(model.findings)))
    np.maximum.at(top.reshape(-1), found.case.astype(np.int64) * top.shape[1] + found.label, found.score)
    return Scores(model.findings, found, top)


def positive_classes(model: ModelSpec, positive: Collection[str]) -> np.ndarray:
    """A mask of the classifier's classes that a dataset's `positive` names."""
    known = Vocabulary(model.classes, indexed=True)
    return np.isin(model.classes, [known.find(label) or label for label in positive])


def unservable(rule: Rule, outputs: Outputs) -> str | None:
    """Why stored predictions cannot serve this rule, if they cannot."""
    if isinstance(outputs, Probabilities):
        return None
    if outputs.top_only and (rule.min_detections > 1 or rule.min_area > 0):
        return "a wide table cannot serve min_detections or min_area; store one row per detection"
    if outputs.box is None and rule.min_area > 0:
        return "min_area needs the columns x1,y1,x2,y2"
    return None


def _as_one_detection_each(outputs: Probabilities, is_positive: np.ndarray) -> Detections:
    images = len(outputs.values)
    total = outputs.values[:, is_positive].sum(axis=1).clip(max=1)
    return Detections(images, np.arange(images, dtype=np.int32), np.zeros(images, np.int32), total)


def _findings(outputs: Detections, model: ModelSpec, min_area: float) -> Detections:
    position = {name: at for at, name in enumerate(model.findings)}
    label = np.array([position.get(name, -1) for name in model.classes], np.int32)[outputs.label]
    keep = (label >= 0) & (outputs.score > 0)
    if min_area:
        assert outputs.box is not None
        x1, y1, x2, y2 = outputs.box.T
        keep &= np.subtract(x2, x1, dtype=float) * np.subtract(y2, y1, dtype=float) >= min_area
    return replace(outputs, label=label, box=None).where(keep)
