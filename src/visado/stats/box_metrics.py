"""The metrics of placing boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from visado.stats import average_precision
from visado.stats.average_precision import Matches, Spread
from visado.stats.estimate import UNDEFINED, Estimate, worth
from visado.stats.metric import Estimates, Metric, Sample, Support, by_name

METHOD = (
    "for each class, a beta distribution with the delta-method variance by group, after adding one imagined "
    "group whose boxes are all missed (for the upper bound, all found). The lower bound starts from "
    "precision that is not interpolated and leaves out each hit's own group. The classes' margins add "
    "in squares, with their covariance, and each bound gives up one of COCO's 101 steps of recall"
)


@dataclass(frozen=True, eq=False)
class MatchedBoxes(Sample):
    images: int
    matches: list[Matches]  # By class.

    @cached_property
    def curves(self) -> np.ndarray:
        """Precision by class, IoU threshold and recall."""
        return np.array([average_precision.precision(own, np.ones(self.images, int)) for own in self.matches])

    @cached_property
    def codes(self) -> np.ndarray:
        return self.sampling.codes(self.images)

    @property
    def true_boxes(self) -> list[int]:
        return [len(own.true_image) for own in self.matches]

    def support(self, metric: str, at: int | None) -> Support:
        return Support(self.images, "images")

    def detail(self, metric: str, at: int | None) -> str:
        boxes = sum(self.true_boxes) if at is None else self.true_boxes[at]
        return f"{boxes} true boxes in {self.images} images"


def _interval(sample: MatchedBoxes, classes: Sequence[int], thresholds: range) -> Estimate:
    """Over those of the classes that have a true box."""
    codes, matches = sample.codes, sample.matches
    if not (boxed := [at for at in classes if len(matches[at].true_image)]):
        return UNDEFINED
    spreads = (
        Spread(
            sample.curves[at, thresholds].mean(),
            *average_precision.plain_precision(matches[at], thresholds, codes, codes.max() + 1),
            worth(codes[matches[at].true_image]),
        )
        for at in boxed
    )
    clusters = worth(codes[np.concatenate([matches[at].true_image for at in boxed])])
    return average_precision.interval(spreads, clusters, sample.sampling.confidence).at_size(clusters)


def _map50(sample: MatchedBoxes) -> Estimates:
    return {("map50", None): _interval(sample, range(len(sample.matches)), range(1))}


def _map50_95(sample: MatchedBoxes) -> Estimates:
    return {("map50_95", None): _interval(sample, range(len(sample.matches)), range(sample.curves.shape[1]))}


def _ap50(sample: MatchedBoxes) -> Estimates:
    return {("ap50", at): _interval(sample, [at], range(1)) for at in range(len(sample.matches))}


_metric = partial(Metric, reads="ranks", version=2, method=METHOD)

BOX_METRICS = by_name(
    _metric("map50", "Mean average precision at an overlap of 0.5", _map50),
    _metric("map50_95", "Mean average precision at overlaps of 0.5 to 0.95", _map50_95),
    _metric("ap50", "Average precision at an overlap of 0.5", _ap50, per_class=True),
)
