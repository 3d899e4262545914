"""Cases and model outputs as arrays. `case` always indexes a dataset's `Cases`."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np


@dataclass(frozen=True)
class TrueBoxes:
    case: np.ndarray
    label: np.ndarray  # Indexes the model's classes.
    box: np.ndarray  # x1, y1, x2, y2.
    crowd: np.ndarray
    relative: bool  # Fractions of the image's size (YOLO), or pixels (COCO).


@dataclass(frozen=True)
class Cases:
    """The images of one dataset, in the label file's order, without the excluded ones."""

    ids: list[str]  # Private: for the terminal only.
    rows: np.ndarray  # The line of the label file, or the position in the sorted folder from 1.
    paths: list[Path] | None  # None with stored predictions and no images.
    labels: np.ndarray | None  # Text, spelled as in the plan. None when unlabelled.
    positive: np.ndarray | None  # None unless the dataset is binary. False where ungradable.
    ungradable: np.ndarray
    groups: np.ndarray | None = None  # Private text.
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # Text, under the names the plan uses.
    boxes: TrueBoxes | None = None
    excluded: list[str] = field(default_factory=list)  # One reason per image left out.
    id_header: str = ""  # Private, since a header that is only presumed may be an id.

    def __len__(self) -> int:
        return len(self.rows)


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


@dataclass(frozen=True)
class Probabilities:
    values: np.ndarray  # float64, cases by classes; each row sums to 1.

    def of(self, cases: np.ndarray) -> Self:
        return replace(self, values=self.values[cases])


Outputs = Detections | Probabilities
