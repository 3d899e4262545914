"""A segmenter's outputs on a dataset: a few counts for each image and class, and no mask."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from visado.stats.estimate import ratio
from visado.tasks.outputs import Columns, Outputs

OF_IMAGE = ("width", "height", "graded_pixels", "compared")
# `in_both` and `in_either` compare it with the plain candidate's mask, where `compared` is 1.
OF_CLASS = ("true", "predicted", "hit", "hd95", "in_both", "in_either")


def blank_tallies(classes: int, images: int = 1) -> np.ndarray:
    fields = [
        *((name, int) for name in OF_IMAGE),
        *((x, float if x == "hd95" else int, (classes,)) for x in OF_CLASS),
    ]
    return np.zeros(images, np.dtype(fields))


@dataclass(frozen=True)
class Tallies(Outputs):
    records: np.ndarray  # As `blank_tallies` makes them.
    classes: tuple[str, ...]

    def of(self, cases: np.ndarray) -> Self:
        return type(self)(self.records[cases], self.classes)

    def renamed(self, classes: Sequence[str], wanted: Sequence[str]) -> Self:
        """Any model's masks are tallied in the candidate's order, so its own names tell the order."""
        records, order = self.records.copy(), [self.classes.index(name) for name in wanted]
        for name in OF_CLASS:
            records[name] = self.records[name][:, order]
        return type(self)(records, tuple(wanted))

    def top_scores(self) -> np.ndarray:
        """The pixels outside the largest class."""
        predicted = self.records["predicted"]
        return (predicted.sum(axis=1) - predicted.max(axis=1)).astype(float)

    def classes_given(self) -> int:
        return len(self.classes)

    def disagreement(self, classes: Sequence[int] | np.ndarray) -> np.ndarray:
        """Images by these classes: 1 less the Dice with the plain candidate's mask. 0 for two empty ones."""
        both, either = self.records["in_both"][:, classes], self.records["in_either"][:, classes]
        return np.nan_to_num(ratio(either - both, either + both))

    def joined(self, images: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
        records = self.records
        is_measured = (records["true"] > 0) & (records["predicted"] > 0)
        columns = {f"{name}_pixels": records[name].ravel() for name in ("true", "predicted", "hit")}
        columns["hd95"] = np.where(is_measured, records["hd95"], np.nan).ravel()
        rows = images.loc[images.index.repeat(len(self.classes))].reset_index(drop=True)
        return rows.assign(**{"class": np.tile(self.classes, len(images))}, **columns)

    def by_image(self, classes: Sequence[str]) -> Columns:
        true, predicted, hit = (self.records[name].T for name in ("true", "predicted", "hit"))
        if not true.any():
            return {f"{name} pixels": own for name, own in zip(self.classes, predicted, strict=True)}
        dice = ratio(2 * hit, true + predicted)
        return {f"{name} Dice": own for name, own in zip(self.classes, dice, strict=True)}

    def save(self, write: Callable[[str, Columns], str]) -> dict[str, Any]:
        records = self.records
        case, label = np.nonzero(records["true"] + records["predicted"] + records["in_either"])
        by_image = {"case": np.arange(len(records))} | {name: records[name] for name in OF_IMAGE}
        by_class = {"case": case, "class": label} | {name: records[name][case, label] for name in OF_CLASS}
        return {
            "classes": self.classes,
            "sizes": write("sizes", by_image),
            "tallies": write("tallies", by_class),
        }

    @classmethod
    def load(cls, entry: Mapping[str, Any], read: Callable[[str], pd.DataFrame]) -> Self:
        by_image, by_class = read(entry["sizes"]), read(entry["tallies"])
        records = blank_tallies(len(entry["classes"]), len(by_image))
        for name in OF_IMAGE:
            records[name] = by_image[name]
        for name in OF_CLASS:
            records[name][by_class["case"].to_numpy(int), by_class["class"].to_numpy(int)] = by_class[name]
        return cls(records, tuple(entry["classes"]))

    def content(self) -> list[Any]:
        return [self.classes, *(self.records[name] for name in OF_IMAGE + OF_CLASS)]
