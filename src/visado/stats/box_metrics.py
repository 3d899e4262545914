"""The metrics of placing boxes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from visado.stats import average_precision, pooled_boxes
from visado.stats.average_precision import Matches, Spread
from visado.stats.estimate import UNDEFINED, Estimate, worth
from visado.stats.metric import Estimates, Metric, Sample, Support, by_name
from visado.stats.pooled_boxes import PooledBoxes

METHOD = (
    "for each class, a beta distribution with the delta-method variance by group, after adding one imagined "
    "group whose boxes are all missed (for the upper bound, all found). The lower bound starts from "
    "precision that is not interpolated and leaves out each hit's own group. The classes' margins add "
    "in squares, with their covariance, and each bound gives up one of COCO's 101 steps of recall"
)
DROP_METHOD = (
    "the margin h + sqrt(h² + z²V), with h = z² / 2n, around the drop or, where that is further out, the "
    "drop of the precision that is not interpolated. V is the delta-method variance of the paired "
    "difference by group. n is the effective number of groups with a true box, and at most that of the "
    "rarest class times the number of classes"
)
AT_HALF, AT_ALL = range(1), range(10)  # Of COCO's IoU thresholds.
# COCO's ranges of area, in pixels of the original image.
AREAS = {"map_small": (0, 32**2), "map_medium": (32**2, 96**2), "map_large": (96**2, 1e10)}
AT_RULE = ("box_precision", "box_recall")
FROC = "froc_sensitivity"


@dataclass(frozen=True, eq=False)
class MatchedBoxes(Sample):
    images: int
    matches: list[Matches]  # By class.
    within: Callable[[tuple[float, float]], list[Matches]] | None = (
        None  # Matches anew, for a range of areas.
    )
    kept: list[Matches] | None = None  # Of the detections that a rule keeps.
    ignored: Sequence[int] = ()  # Classes that are no findings. They still count in mAP.
    false_boxes: float = 1  # An image, where the FROC curve is read.
    _sized: dict[str, "MatchedBoxes"] = field(default_factory=dict, init=False, repr=False)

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

    @cached_property
    def ranked(self) -> PooledBoxes:
        return self._pooled(self.matches)

    @cached_property
    def at_rule(self) -> PooledBoxes:
        assert self.kept is not None
        return self._pooled(self.kept)

    def of_size(self, name: str) -> "MatchedBoxes":
        assert self.within is not None
        if name not in self._sized:
            self._sized[name] = MatchedBoxes(self.images, self.within(AREAS[name]), sampling=self.sampling)
        return self._sized[name]

    def left_out(self, metric: str) -> list[int]:
        if not metric.startswith("map"):
            return []
        boxes = (self.of_size(metric) if metric in AREAS else self).true_boxes
        return [at for at, count in enumerate(boxes) if not count]

    def support(self, metric: str, at: int | None) -> Support:
        return Support(self.images, "images")

    def detail(self, metric: str, at: int | None) -> str:
        if metric in (*AT_RULE, FROC):
            own = self.ranked if metric == FROC else self.at_rule
            is_hit = own.is_hit[: own.kept_within(self.false_boxes) if metric == FROC else None]
            said = f"{is_hit.sum()} of {len(own.true_image)} true boxes found, with {(~is_hit).sum()} false"
            return f"{said} in {self.images} images" + f" (at most {self.false_boxes:g} an image)" * (
                metric == FROC
            )
        boxes = (self.of_size(metric) if metric in AREAS else self).true_boxes
        size = f"{metric.removeprefix('map_')} " if metric in AREAS else ""
        return f"{sum(boxes) if at is None else boxes[at]} {size}true boxes in {self.images} images"

    def _pooled(self, matches: list[Matches]) -> PooledBoxes:
        counted = [own for at, own in enumerate(matches) if at not in self.ignored]
        return PooledBoxes.of(counted, self.codes, self.sampling)


def _boxed(sample: MatchedBoxes) -> list[int]:
    return np.flatnonzero(sample.true_boxes).tolist()


def _spreads(sample: MatchedBoxes, classes: Sequence[int], thresholds: range) -> Iterator[Spread]:
    codes = sample.codes
    for at in classes:
        own = sample.matches[at]
        plain = average_precision.plain_precision(own, thresholds, codes, codes.max() + 1)
        yield Spread(sample.curves[at, thresholds].mean(), *plain, worth(codes[own.true_image]))


def _clusters(sample: MatchedBoxes, classes: Sequence[int]) -> float:
    return worth(sample.codes[np.concatenate([sample.matches[at].true_image for at in classes])])


def _interval(sample: MatchedBoxes, boxed: Sequence[int], thresholds: range) -> Estimate:
    if not boxed:
        return UNDEFINED
    spreads, clusters = _spreads(sample, boxed, thresholds), _clusters(sample, boxed)
    return average_precision.interval(spreads, clusters, sample.sampling.confidence).at_size(clusters)


def _map(name: str, thresholds: range, sample: MatchedBoxes) -> Estimates:
    own = sample.of_size(name) if name in AREAS else sample
    return {(name, None): _interval(own, _boxed(own), thresholds)}


def _map_drop(name: str, thresholds: range, reference: MatchedBoxes, candidate: MatchedBoxes) -> Estimates:
    if not (boxed := _boxed(candidate)):
        return {(name, None): UNDEFINED}
    old, new = (list(_spreads(sample, boxed, thresholds)) for sample in (reference, candidate))
    clusters = _clusters(candidate, boxed)
    return {
        (name, None): average_precision.drop(old, new, clusters, candidate.sampling.confidence).at_size(
            clusters
        )
    }


def _ap50(sample: MatchedBoxes) -> Estimates:
    counts = enumerate(sample.true_boxes)
    return {("ap50", at): _interval(sample, [at] if boxes else [], AT_HALF) for at, boxes in counts}


def _at_rule(sample: MatchedBoxes) -> Estimates:
    return {
        ("box_precision", None): sample.at_rule.precision(),
        ("box_recall", None): sample.at_rule.recall(),
    }


def _froc(sample: MatchedBoxes) -> Estimates:
    return {(FROC, None): sample.ranked.sensitivity_at(sample.false_boxes)}


_ranked = partial(Metric, reads="ranks", one_label="any", method=METHOD)
_share = partial(Metric, intervals=_at_rule, one_label="any", method=pooled_boxes.SHARE_METHOD)


def _mean_precision(name: str, overlaps: str, thresholds: range) -> Metric[MatchedBoxes]:
    return _ranked(
        name,
        f"Mean average precision at {overlaps}",
        partial(_map, name, thresholds),
        partial(_map_drop, name, thresholds),
        drop_needs_truth=True,
        version=2,
        drop_method=DROP_METHOD,
    )


BOX_METRICS = by_name(
    _mean_precision("map50", "an overlap of 0.5", AT_HALF),
    _mean_precision("map50_95", "overlaps of 0.5 to 0.95", AT_ALL),
    _ranked("ap50", "Average precision at an overlap of 0.5", _ap50, per_class=True, version=2),
    *(
        _ranked(
            name, f"Mean average precision on {name.removeprefix('map_')} boxes", partial(_map, name, AT_ALL)
        )
        for name in AREAS
    ),
    _share("box_precision", "Share of the rule's boxes that are right"),
    _share("box_recall", "Share of the true boxes that the rule finds"),
    _ranked(
        FROC, "Sensitivity at a stated number of false boxes an image", _froc, method=pooled_boxes.FROC_METHOD
    ),
)
