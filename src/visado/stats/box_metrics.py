"""The metrics of placing boxes."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from visado.stats import average_precision
from visado.stats.average_precision import Matches
from visado.stats.estimate import Estimate
from visado.stats.metric import Estimates, Metric, Sample, Support, by_name


@dataclass(frozen=True, eq=False)
class MatchedBoxes(Sample):
    images: int
    matches: list[Matches]  # By class.

    @cached_property
    def curves(self) -> np.ndarray:
        """Precision by class, IoU threshold and recall."""
        return np.array([average_precision.precision(own, np.ones(self.images, int)) for own in self.matches])

    @property
    def true_boxes(self) -> list[int]:
        return [len(own.true_image) for own in self.matches]

    def support(self, metric: str, at: int | None) -> Support:
        return Support(self.images, "images")

    def detail(self, metric: str, at: int | None) -> str:
        boxes = sum(self.true_boxes) if at is None else self.true_boxes[at]
        return f"{boxes} true boxes in {self.images} images"


def _intervals(sample: MatchedBoxes) -> Estimates:
    matches, ap, sampling = sample.matches, sample.curves.mean(axis=2), sample.sampling
    clusters = np.arange(sample.images) if sampling.clusters is None else sampling.clusters
    draws = average_precision.resample(matches, clusters, sampling.seed)

    def estimate(classes: slice, thresholds: int | slice) -> Estimate:
        value, drawn = _mean(ap[None, classes, thresholds])[0], _mean(draws[:, classes, thresholds])
        box_clusters = np.concatenate([clusters[own.true_image] for own in matches[classes]])
        return average_precision.interval(value, drawn, box_clusters, sampling.confidence)

    every = slice(None)
    return {
        ("map50", None): estimate(every, 0),
        ("map50_95", None): estimate(every, every),
        **{("ap50", at): estimate(slice(at, at + 1), 0) for at in range(len(matches))},
    }


def _mean(values: np.ndarray) -> np.ndarray:
    """Per row, over the entries that are defined."""
    return np.ma.masked_invalid(values.reshape(len(values), -1)).mean(axis=1).filled(np.nan)


_metric = partial(Metric, intervals=_intervals, reads="ranks")

BOX_METRICS = by_name(
    _metric("map50", "Mean average precision at an overlap of 0.5"),
    _metric("map50_95", "Mean average precision at overlaps of 0.5 to 0.95"),
    _metric("ap50", "Average precision at an overlap of 0.5", per_class=True),
)
