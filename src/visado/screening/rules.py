"""Applying a rule to scores, whatever task they come from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from visado.plan.rule_spec import Rule

NO_THRESHOLD = 1.0  # What ships, and so what is judged, for a class that could not be calibrated.


@dataclass(frozen=True)
class Hits:
    """Scores that may make an image positive, any number to an image."""

    case: np.ndarray
    label: np.ndarray
    score: np.ndarray

    def where(self, keep: np.ndarray) -> "Hits":
        return Hits(self.case[keep], self.label[keep], self.score[keep])


@dataclass(frozen=True)
class Scores:
    """What a rule sees of a model's outputs. `found.label` indexes `classes`."""

    classes: tuple[str, ...]
    found: Hits
    top: np.ndarray  # Images by classes: the highest score, or 0 for none.
    countable: bool = False  # Whether `found` holds more than each class's highest score.

    @classmethod
    def of(cls, classes: tuple[str, ...], images: int, found: Hits, countable: bool = False) -> "Scores":
        top = np.zeros((images, len(classes)))
        np.maximum.at(top.reshape(-1), found.case.astype(np.int64) * len(classes) + found.label, found.score)
        return cls(classes, found, top, countable)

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
        return Scores(self.classes, found.where(order[rank < depth]), self.top)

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
