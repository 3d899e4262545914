"""A regression model's outputs on a dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from visado.tasks.outputs import Columns, Outputs
from visado.tasks.question import Material


def cut(values: np.ndarray, cuts: Sequence[float] | None) -> np.ndarray:
    """The class of each value. One at a cut takes the higher, also where float32 has rounded it down."""
    edges = np.array(cuts or (), float)
    with np.errstate(over="ignore"):
        return np.searchsorted(np.minimum(edges, edges.astype(np.float32)), values, side="right")


@dataclass(frozen=True)
class Quantities(Outputs):
    values: np.ndarray  # float64, one a case.
    chosen: np.ndarray  # The class by this model's own cuts, or 0 without any.

    def of(self, cases: np.ndarray) -> Self:
        return type(self)(self.values[cases], self.chosen[cases])

    def renamed(self, classes: Sequence[str], wanted: Sequence[str]) -> Self:
        positions = np.array([wanted.index(name) for name in classes] or [0])
        return type(self)(self.values, positions[self.chosen])

    def top_scores(self) -> np.ndarray:
        return self.values

    def classes_given(self) -> int:
        return 0

    def joined(self, images: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
        named = {"class": np.take(classes, self.chosen)} if classes else {}
        return images.assign(value=self.values, **named)

    def by_image(self, classes: Sequence[str]) -> Columns:
        return {"value": self.values}

    def save(self, write: Callable[[str, Columns], str]) -> dict[str, Any]:
        columns = {"case": np.arange(len(self.values)), "value": self.values, "class": self.chosen}
        return {"values": write("outputs", columns)}

    @classmethod
    def load(cls, entry: Mapping[str, Any], read: Callable[[str], pd.DataFrame]) -> Self:
        table = read(entry["values"])
        return cls(table["value"].to_numpy(float), table["class"].to_numpy(int))

    def content(self) -> list[Any]:
        return [self.values, self.chosen]


def quantities_of(material: Material) -> Quantities:
    assert isinstance(material.outputs, Quantities)
    return material.outputs
