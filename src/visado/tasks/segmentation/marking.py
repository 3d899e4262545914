"""Which pixels belong to each class? A segmenter's answers, and their tables and charts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from visado.errors import DataError, refusal
from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Chart, Exhibits, Table
from visado.stats.estimate import ratio
from visado.stats.mask_metrics import MASK_METRICS, Marks
from visado.stats.metric import Metric
from visado.tasks.question import Answers, Material, Question
from visado.tasks.segmentation.tallies import Tallies

SAME_DICE = 0.8  # Two masks of a class that overlap less are a flip.
MOST_DICE_DRAWN = 8
METHOD = (
    "dice and iou pool the pixels of all images, and the means are over classes. image_dice and hd95 are "
    "means over the images that have the class: where the model marks none of it, Dice is 0 and the distance "
    "is the image's diagonal. A class marked in an image that lacks it lowers dice and iou. Void pixels are "
    "not judged."
)


def disagreement(before: Tallies, after: Tallies, classes: np.ndarray) -> np.ndarray:
    """One of the two is the plain candidate, and the other was tallied beside it."""
    compared = after if after.records["compared"].all() else before
    assert compared.records["compared"].all()
    return compared.disagreement(classes)


def largest_class(pixels: np.ndarray) -> np.ndarray:
    """In each image, counted from 1. It is 0 for an empty mask."""
    return np.where(pixels.any(axis=1), pixels.argmax(axis=1) + 1, 0)


class Marked(Answers[Marks]):
    def __init__(self, material: Material) -> None:
        assert isinstance(material.outputs, Tallies)
        self.material, self.tallies = material, material.outputs
        self._gated = np.flatnonzero(material.model.is_counted)
        self.names = material.model.counted_classes
        self.decisions = largest_class(self.counts("predicted"))

    def counts(self, name: str) -> np.ndarray:
        return self.tallies.records[name][:, self._gated]

    @property
    def truth(self) -> np.ndarray | None:
        return None if self.material.cases.masks is None else largest_class(self.counts("true"))

    def sample(self, units: np.ndarray, prevalence: float | None = None) -> Marks:
        """At worst, an ungradable image has each class wherever the model does not mark it."""
        material, records = self.material, self.tallies.records[units]
        if material.cases.masks is None:
            raise refusal(
                f"datasets.{material.name} has no `masks`, so there is no truth to judge by", DataError
            )
        true, predicted, hit, hd95 = (
            self.counts(name)[units] for name in ("true", "predicted", "hit", "hd95")
        )
        width, height, unknown = records["width"], records["height"], material.cohort.ungradable[units, None]
        diagonal = np.hypot(width, height)
        return Marks(
            np.where(unknown, np.maximum((width * height)[:, None] - predicted, 1), true),
            predicted,
            hit,
            np.where(unknown, diagonal[:, None], hd95),
            diagonal,
            sampling=material.sampling.select(units),
            classes=self.names,
        )

    def worst(self, judged: Marks, units: np.ndarray, metric: Metric[Marks], class_name: str | None) -> Marks:
        return judged

    def paired(self, reference: Self, units: np.ndarray) -> tuple[Marks, Marks]:
        """On an ungradable image, the reference is taken to be exact and this model to miss all of it."""
        old, new = reference.sample(units), self.sample(units)
        unknown = self.material.cohort.ungradable[units, None]
        old_true, new_true = (np.where(unknown, old.predicted, own.true) for own in (old, new))
        exact = replace(
            old, true=old_true, hit=np.where(unknown, old.predicted, old.hit), hd95=old.hd95 * ~unknown
        )
        return exact, replace(new, true=new_true)

    def _apart(self, before: Self) -> np.ndarray:
        return disagreement(before.tallies, self.tallies, self._gated)

    def flips(self, before: Self) -> np.ndarray:
        return (1 - self._apart(before).max(axis=1)).round(12) < SAME_DICE

    def flips_in_words(self, before: Self) -> str:
        counts = np.bincount(self._apart(before)[self.flips(before)].argmax(axis=1))
        return f"{counts.max()} of them most in {self.names[counts.argmax()]}"

    def list_flips(self, before: Self, case_names: Sequence[str]) -> Table | None:
        apart, flipped = self._apart(before), np.flatnonzero(self.flips(before))
        old, new, cases = (
            before.counts("predicted"),
            self.counts("predicted"),
            self.material.cohort.first_case,
        )
        rows = []
        for unit in flipped[np.argsort(-apart[flipped].max(axis=1), kind="stable")][
            : display.MOST_CASES_LISTED
        ]:
            at = apart[unit].argmax()
            rows.append(
                [case_names[cases[unit]], self.names[at], 1 - apart[unit, at], old[unit, at], new[unit, at]]
            )
        columns = ["class", "Dice between the two", "reference's pixels", "candidate's pixels"]
        return display.listed_cases("Masks that changed most", columns, rows, len(flipped))

    def name_of(self, decision: Any) -> str:
        return ("nothing", *self.names)[int(decision)]

    @cached_property
    def dice(self) -> np.ndarray:
        """NaN where a class is neither true nor marked."""
        return ratio(2 * self.counts("hit"), self.counts("true") + self.counts("predicted"))

    def errors(self) -> np.ndarray:
        return np.nan_to_num(ratio(np.nansum(1 - self.dice, axis=1), (~np.isnan(self.dice)).sum(axis=1)))

    def misfits(self) -> np.ndarray:
        return self.errors()

    def exhibits(self, judged: Marks, basis: str, case_names: Sequence[str]) -> Exhibits:
        means = {name: m.estimate(judged) for name, m in MASK_METRICS.items() if not m.per_class}
        overall = [{"figure": name, basis: display.cell(mean)} for name, mean in means.items()]
        per_class = [
            {"class": name}
            | {m.name: display.cell(m.estimate(judged, name)) for m in MASK_METRICS.values() if m.per_class}
            for name in judged.classes
        ]
        return Exhibits(
            answer=f"Mean Dice is {number(means['mean_dice'].value)} on {len(judged.true)} images: "
            f"{judged.detail('mean_dice', None)}.",
            tables=[
                display.records_table("Metrics", overall),
                display.records_table("Per class", per_class, "hd95 is in pixels of the original image."),
                _presence(judged),
            ],
            charts=_charts(judged),
            worst=self._worst_errors(case_names),
        )

    def _worst_errors(self, names: Sequence[str]) -> Table | None:
        errors, true, predicted = self.errors(), self.counts("true"), self.counts("predicted")
        wrong = np.flatnonzero((errors > 0) & ~self.material.cohort.ungradable)
        rows = []
        for case in wrong[np.argsort(-errors[wrong], kind="stable")][: display.MOST_CASES_LISTED]:
            at = np.lexsort((-true[case], self.dice[case]))[0]
            rows.append([names[case], 1 - errors[case], self.names[at], true[case, at], predicted[case, at]])
        columns = ["mean Dice", "worst class", "its true pixels", "its marked pixels"]
        return display.listed_cases("Images with the least overlap", columns, rows, len(wrong))


def _presence(judged: Marks) -> Table:
    rows = []
    for at, name in enumerate(judged.classes):
        has, marked = judged.having(at), judged.predicted[:, at] > 0
        rows.append(
            {
                "class": name,
                "images with it": has.sum(),
                "missed altogether": (has & (judged.hit[:, at] == 0)).sum(),
                "images without it": (~has).sum(),
                "marked falsely": (marked & ~has).sum(),
                "median hd95": np.median(judged.distances[has, at]) if has.any() else "",
            }
        )
    return display.records_table("Missed and false structures", rows)


def _charts(judged: Marks) -> list[Chart]:
    pooled = {name: MASK_METRICS["dice"].estimate(judged, name) for name in judged.classes}
    lowest = sorted(pooled, key=lambda name: np.nan_to_num(pooled[name].value))[:MOST_DICE_DRAWN]
    series = [
        display.intervals(m, {name: display.cell(MASK_METRICS[m].estimate(judged, name)) for name in lowest})
        for m in ("dice", "image_dice")
    ]
    places = {name: judged.classes.index(name) for name in lowest}
    spread = [
        display.histogram(name, judged.image_dice[judged.having(at), at], np.linspace(0, 1, 11))
        for name, at in places.items()
    ]
    return [
        display.forest(
            "Dice per class, lowest first", f"Dice with its interval; {lowest[0]} is lowest.", "Dice", series
        ),
        Chart(
            title="Dice by image",
            alt="For each class, a histogram of the Dice of the images that have it.",
            x_label="Dice",
            y_label="share of images",
            series=spread,
        ),
    ]


MARKING = Question(MASK_METRICS, ("mean_dice", "mean_iou"), METHOD, Marked, of_decisions=False)
