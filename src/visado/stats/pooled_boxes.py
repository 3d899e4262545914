"""Detections of several classes taken together: how many are right, and how many true boxes they find."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from visado.stats.average_precision import Matches
from visado.stats.estimate import UNDEFINED, Estimate, Sampling, bounded, cluster_size, tail
from visado.stats.proportions import PROPORTION_METHOD, proportion

LEAST_BOUND = 1e-4
SHARE_METHOD = f"with a box as a case and its image, or that image's group, as its group: {PROPORTION_METHOD}"
FROC_METHOD = (
    "the bound of box_recall, taken at the threshold where the opposite bound of the false boxes an image "
    "reaches the stated number. Their count has a gamma interval, widened by its variance over its mean "
    "between groups (never under 1) and by one imagined group of typical size"
)


@dataclass(frozen=True, eq=False)
class PooledBoxes:
    """At an overlap of 0.5. Detections are in order of falling score, without those on a crowd."""

    image: np.ndarray
    score: np.ndarray
    is_hit: np.ndarray
    true_image: np.ndarray
    codes: np.ndarray  # The cluster of every image, with boxes or without.
    sampling: Sampling

    @classmethod
    def of(cls, classes: Sequence[Matches], codes: np.ndarray, sampling: Sampling) -> "PooledBoxes":
        columns = []
        for own in classes:
            is_hit, is_counted = np.zeros(len(own.image), bool), np.ones(len(own.image), bool)
            is_hit[own.hits[0]], is_counted[own.ignored[0]] = True, False
            columns.append([own.image[is_counted], own.score[is_counted], is_hit[is_counted], own.true_image])
        image, score, is_hit, true_image = map(np.concatenate, zip(*columns, strict=True))
        order = np.argsort(-score, kind="stable")
        return cls(image[order], score[order], is_hit[order], true_image, codes, sampling)

    @cached_property
    def steps(self) -> np.ndarray:
        """Rows of detections, hits and false boxes kept, for each threshold. None splits tied scores."""
        kept = np.append(0, np.flatnonzero(np.diff(self.score, append=-np.inf)) + 1)
        hits = np.append(0, np.cumsum(self.is_hit))[kept]
        return np.array([kept, hits, kept - hits])

    def precision(self) -> Estimate:
        return self._share(self.is_hit, self.image)

    def recall(self, kept: int | None = None) -> Estimate:
        """By the first `kept` detections, or by all."""
        found = np.bincount(self.image[:kept][self.is_hit[:kept]], minlength=len(self.codes))
        image = np.sort(self.true_image)
        return self._share(np.arange(len(image)) - np.searchsorted(image, image) < found[image], image)

    def kept_within(self, false_boxes: float) -> int:
        """The most detections that a threshold keeps with no more than so many false ones an image."""
        kept, _, false = self.steps
        return int(kept[false <= false_boxes * len(self.codes) + 1e-9][-1])

    def sensitivity_at(self, false_boxes: float) -> Estimate:
        """The threshold is found on the sample, so the bounds also allow for its error."""
        if not len(self.true_image):
            return UNDEFINED
        kept, _, false = self.steps
        allowed, left_out = false_boxes * len(self.codes), tail(self.sampling.confidence)
        spread, imagined = self._clumping(self.kept_within(false_boxes))

        def most(is_within: Callable[[int], bool]) -> int:
            """The fewer the false boxes, the surer, so bisection finds the last threshold that is within."""
            return int(kept[max(bisect_left(false, True, key=lambda count: not is_within(count)) - 1, 0)])

        def chance(count: float) -> float:
            return float(special.gammainc(count / spread, allowed / spread))

        middle, strict, loose = (
            self.recall(at)
            for at in (
                self.kept_within(false_boxes),
                most(lambda count: chance(count + imagined) >= 1 - left_out),
                most(lambda count: count == 0 or chance(count) >= left_out),
            )
        )
        return bounded(middle.value, strict.low, loose.high).at_size(strict.effective_size)

    def _clumping(self, kept: int) -> tuple[float, float]:
        """Of the false boxes among so many detections: variance over mean, and how many come together."""
        false = self.codes[self.image[:kept][~self.is_hit[:kept]]]
        images = np.bincount(self.codes)
        if not len(false):
            return cluster_size(self.codes), cluster_size(self.codes)
        surplus = np.bincount(false, minlength=len(images)) - images * len(false) / len(self.codes)
        spread = max(1.0, float(np.square(surplus).sum()) / len(false))
        return spread, max(spread, cluster_size(false))

    def _share(self, hits: np.ndarray, image: np.ndarray) -> Estimate:
        if not len(hits):
            return UNDEFINED
        share = proportion(hits, replace(self.sampling, clusters=self.codes[image]))
        # A few hits in large groups are a fraction of one case, whose bound has dozens of zeros.
        return share if share.low >= LEAST_BOUND else share._replace(low=0.0).at_size(share.effective_size)
