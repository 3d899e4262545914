"""A dataset's images and their truth, as arrays. `case` always indexes its `Cases`."""

from dataclasses import dataclass, field
from pathlib import Path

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
