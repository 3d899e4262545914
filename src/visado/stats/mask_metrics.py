"""The metrics of marking pixels. Each is a ratio of sums over images, so one bootstrap serves them all."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from visado.stats.bootstrap import BOOTSTRAP_METHOD, MAX_PATTERNS, PAIRED_BOOTSTRAP_METHOD, interval
from visado.stats.estimate import Sampling, ratio, worth
from visado.stats.metric import Estimates, Metric, Sample, Support, by_name

POOLED, BY_IMAGE, DISTANCE = range(3)  # The three ratios that a class has.
IMAGINED = (
    ". Images and groups are drawn, never pixels. The imagined group has every class, as much of it as the "
    "largest group (for image_dice and hd95, in as many images as the average image's group), and "
)


@dataclass(frozen=True, eq=False)
class Marks(Sample):
    """Arrays are images by classes. Counts are of pixels."""

    true: np.ndarray
    predicted: np.ndarray
    hit: np.ndarray
    hd95: np.ndarray  # Read only where the class is both true and predicted.
    diagonal: np.ndarray  # By image.

    @cached_property
    def image_dice(self) -> np.ndarray:
        """NaN where the image does not have the class."""
        return ratio(2 * self.hit, (self.true + self.predicted) * (self.true > 0))

    @cached_property
    def distances(self) -> np.ndarray:
        """Likewise. A missed class is as far off as the image allows."""
        return np.where(
            self.true > 0, np.where(self.predicted > 0, self.hd95, self.diagonal[:, None]), np.nan
        )

    @cached_property
    def codes(self) -> np.ndarray:
        return self.sampling.codes(len(self.true))

    @cached_property
    def sums(self) -> np.ndarray:
        """By cluster: the numerator and the denominator, of each ratio and class."""
        has = self.true > 0
        above = [2 * self.hit, np.nan_to_num(self.image_dice), np.nan_to_num(self.distances)]
        return _added(
            np.moveaxis(np.array([above, [self.true + self.predicted, has, has]], float), 2, 0), self.codes
        )

    def having(self, at: int | None) -> np.ndarray:
        """The images that have a class; for the whole, the rarest one."""
        has = self.true > 0
        return has[:, has.sum(axis=0).argmin() if at is None else at]

    def support(self, metric: str, at: int | None) -> Support:
        if at is None:
            return Support(len(self.true), "images")
        return Support(int(self.having(at).sum()), "images with the class")

    def detail(self, metric: str, at: int | None) -> str:
        if at is None:
            dice = _ratios(self.sums.sum(axis=0))[POOLED]
            if np.isnan(dice).any():
                return (
                    f"no image has {self.classes[np.isnan(dice).argmax()]}; add some, or list it in `ignore`"
                )
            return f"{self.classes[dice.argmin()]} is lowest, with a Dice of {dice.min():.3f}"
        has, marked = self.having(at), self.predicted[:, at] > 0
        said = (
            f"{has.sum()} of {len(has)} images have {self.classes[at]}; it is missed altogether in "
            f"{(has & (self.hit[:, at] == 0)).sum()}, and marked in {(marked & ~has).sum()} that lack it"
        )
        if metric == "hd95" and has.any():
            said += f"; the median is {np.median(self.distances[has, at]):.2f} pixels"
        return said


def _added(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    sums = np.zeros((codes.max(initial=0) + 1, *rows.shape[1:]))
    np.add.at(sums, codes, rows)
    return sums


def _ratios(totals: np.ndarray) -> np.ndarray:
    return ratio(totals[0], totals[1])


def _figures(totals: np.ndarray) -> dict[tuple[str, int | None], np.ndarray]:
    """`totals` is a row of `Marks.sums`, perhaps with a last axis of draws."""
    dice, image_dice, hd95 = _ratios(totals)
    iou = dice / (2 - dice)
    own = {"dice": dice, "iou": iou, "image_dice": image_dice, "hd95": hd95}
    figures: dict[tuple[str, int | None], np.ndarray] = {
        (name, at): values[at] for name, values in own.items() for at in range(len(dice))
    }
    return figures | {("mean_dice", None): dice.mean(axis=0), ("mean_iou", None): iou.mean(axis=0)}


def _redrawn(samples: list[Marks], sampling: Sampling) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each sample's redrawn totals, once with an imagined cluster that is missed and once with it found."""
    random = np.random.RandomState(sampling.seed)
    sums = np.stack([sample.sums for sample in samples], axis=1)
    sizes = sums[:, :, 1]
    usual = np.nan_to_num(ratio(np.square(sizes).sum(axis=0), sizes.sum(axis=0))).max(axis=0)
    large = usual.copy()  # Areas have a long tail, and one large miss outweighs many small structures.
    large[POOLED] = sizes[:, :, POOLED].max(axis=(0, 1))
    rows = sums.reshape(len(sums), -1)
    rows = rows[np.lexsort(rows.T)]  # So that the order of the images changes nothing.
    if len(rows) > MAX_PATTERNS:  # Clusters dealt at random into larger ones keep their variance.
        rows = _added(rows, random.permutation(len(rows)) % MAX_PATTERNS)
    totals = (rows.T @ random.standard_exponential((len(rows), sampling.draws))).reshape(*sums.shape[1:], -1)
    farthest = max(sample.diagonal.max(initial=0) for sample in samples)
    missed = np.array([large * [[0], [0], [farthest]], large])
    size = large if len(samples) > 1 else usual  # What one model finds is what the other misses.
    found = np.array([size * [[1], [1], [0]], size])
    missed, found = np.multiply.outer([missed, found], random.standard_exponential(sampling.draws))
    return [(own + missed, own + found) for own in totals]


def _intervals(sample: Marks) -> Estimates:
    ((missed, found),) = _redrawn([sample], sample.sampling)
    ends, confidence = (_figures(missed), _figures(found)), sample.sampling.confidence
    estimates = {}
    for key, value in _figures(sample.sums.sum(axis=0)).items():
        both, codes = [end[key] for end in ends], sample.codes[sample.having(key[1])]
        estimates[key] = interval(float(value), both, both, confidence).at_size(
            worth(codes) if len(codes) else None
        )
    return estimates


def _drops(reference: Marks, candidate: Marks) -> Estimates:
    old, new = (list(map(_figures, own)) for own in _redrawn([reference, candidate], candidate.sampling))
    before, after = (_figures(sample.sums.sum(axis=0)) for sample in (reference, candidate))
    estimates = {}
    for key in before:
        sign = 1 if MASK_METRICS[key[0]].higher_is_better else -1
        both = [sign * (old[at][key] - new[1 - at][key]) for at in range(2)]
        value = float(sign * (before[key] - after[key]))
        estimates[key] = interval(value, both, both, candidate.sampling.confidence)
    return estimates


_metric = partial(
    Metric,
    intervals=_intervals,
    drops=_drops,
    reads="values",
    one_label="any",
    method=f"{BOOTSTRAP_METHOD}{IMAGINED}is missed. For the other bound it is found, and of the "
    "size of the average pixel's or image's group",
    drop_method=f"{PAIRED_BOOTSTRAP_METHOD}{IMAGINED}one model finds it exactly while the other misses it",
)

MASK_METRICS = by_name(
    _metric("mean_dice", "Mean Dice over the classes"),
    _metric("mean_iou", "Mean intersection over union over the classes"),
    _metric("dice", "Pooled Dice", per_class=True),
    _metric("iou", "Pooled intersection over union", per_class=True),
    _metric("image_dice", "Mean Dice by image", per_class=True),
    _metric(
        "hd95",
        "Outline distance (HD95, in pixels)",
        per_class=True,
        bounds=(0, math.inf),
        higher_is_better=False,
    ),
)
