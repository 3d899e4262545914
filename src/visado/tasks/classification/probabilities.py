"""A classifier's outputs on a dataset."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Probabilities:
    values: np.ndarray  # float64, cases by classes; each row sums to 1.

    def of(self, cases: np.ndarray) -> Self:
        return replace(self, values=self.values[cases])
