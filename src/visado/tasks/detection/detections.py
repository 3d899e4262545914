"""A detector's outputs on a dataset."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Detections:
    """One row per kept detection, sorted by case. A case with none has no row."""

    cases: int
    case: np.ndarray  # int32
    label: np.ndarray  # int32; indexes the model's classes.
    score: np.ndarray  # float64, so that tau is compared exactly.
    box: np.ndarray | None = None  # float32 x1, y1, x2, y2 in original pixels.
    sizes: np.ndarray | None = None  # Width and height of each case, where known.
    top_only: bool = False  # A wide table holds only each class's highest score.

    def where(self, keep: np.ndarray) -> Self:
        box = None if self.box is None else self.box[keep]
        return replace(self, case=self.case[keep], label=self.label[keep], score=self.score[keep], box=box)

    def of(self, cases: np.ndarray) -> Self:
        """The detections of these ascending cases, which are numbered again from 0."""
        position = np.full(self.cases, -1, np.int32)
        position[cases] = np.arange(len(cases))
        kept = self.where(position[self.case] >= 0)
        sizes = None if self.sizes is None else self.sizes[cases]
        return replace(kept, cases=len(cases), case=position[kept.case], sizes=sizes)
