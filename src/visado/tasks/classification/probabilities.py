"""A classifier's outputs on a dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from visado.tasks.outputs import Columns, Outputs


@dataclass(frozen=True)
class Probabilities(Outputs):
    values: np.ndarray  # float64, cases by classes.

    def of(self, cases: np.ndarray) -> Self:
        return type(self)(self.values[cases])

    def renamed(self, classes: Sequence[str], wanted: Sequence[str]) -> Self:
        return type(self)(self.values[:, [classes.index(name) for name in wanted]])

    def top_scores(self) -> np.ndarray:
        return self.values.max(axis=1)

    def classes_given(self) -> int:
        return self.values.shape[1]

    def joined(self, images: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
        columns = [f"{name}_probability" if name in images else name for name in classes]
        return images.join(pd.DataFrame(self.values, columns=columns))

    def by_image(self, classes: Sequence[str]) -> Columns:
        return dict(zip(classes, self.values.T, strict=True))

    def save(self, write: Callable[[str, Columns], str]) -> dict[str, Any]:
        columns = {f"class {at}": values for at, values in enumerate(self.values.T)}
        return {"probabilities": write("outputs", {"case": np.arange(len(self.values))} | columns)}

    @classmethod
    def load(cls, entry: Mapping[str, Any], read: Callable[[str], pd.DataFrame]) -> Self:
        return cls(np.ascontiguousarray(read(entry["probabilities"]).drop(columns="case").to_numpy(float)))

    def content(self) -> list[Any]:
        return [self.values]
