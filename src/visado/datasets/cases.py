"""A dataset's images and their truth, as arrays. `case` always indexes its `Cases`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

CORNERS = ["x1", "y1", "x2", "y2"]
PRESENT, ABSENT, UNKNOWN = 1, 0, -1


@dataclass(frozen=True)
class CocoIds:
    """What the ids in a COCO annotation file stand for, since COCO results use them."""

    cases: dict[str, int]  # -1 for an image outside the dataset.
    labels: dict[str, int | None]  # None for a class that the model lacks.
    complete_results: bool


@dataclass(frozen=True)
class TrueBoxes:
    case: np.ndarray
    label: np.ndarray  # Indexes the model's classes.
    box: np.ndarray  # x1, y1, x2, y2.
    crowd: np.ndarray
    relative: bool  # Fractions of the image's size (YOLO), or pixels (COCO).
    coco: CocoIds | None = None  # Private.

    def of(self, cases: np.ndarray) -> "TrueBoxes":
        """The boxes of these ascending cases, which are numbered again from 0."""
        kept = np.isin(self.case, cases)
        case = np.searchsorted(cases, self.case[kept])
        return TrueBoxes(case, self.label[kept], self.box[kept], self.crowd[kept], self.relative)

    def content(self) -> list[object]:
        return [self.case, self.label, self.box, self.crowd, self.relative]


@dataclass(frozen=True)
class TrueMasks:
    digests: list[str]  # The SHA-256 of each case's file. Empty for an ungradable image, which needs none.
    paths: list[Path | None] = field(default_factory=list)  # Private.

    def of(self, cases: np.ndarray) -> "TrueMasks":
        return TrueMasks(
            [self.digests[case] for case in cases], self.paths and [self.paths[c] for c in cases]
        )

    def content(self) -> list[object]:
        return [self.digests]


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
    meanings: dict[str, list[str]] = field(default_factory=dict)  # The classes of a label that is not one.
    notes: dict[str, int] = field(default_factory=dict)  # What was unused, repeated or reinterpreted.
    # Where each class has its own truth: PRESENT, ABSENT or UNKNOWN. One UNKNOWN makes an image ungradable.
    findings: dict[str, np.ndarray] = field(default_factory=dict)
    masks: TrueMasks | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def has_truth(self) -> bool:
        return self.labels is not None or self.masks is not None

    def note(self, what: str, count: int) -> None:
        """For the case flow, so `what` names no image. Of several files' counts, the highest stands."""
        if count:
            self.notes[what] = max(int(count), self.notes.get(what, 0))

    def classes_of(self, label: str) -> list[str]:
        return self.meanings.get(label, [label])

    def class_indices(self, classes: Sequence[str]) -> np.ndarray:
        """The class of each image's label as an index, or -1 where it has no single one."""
        index = {name: at for at, name in enumerate(classes)}
        labels = [""] * len(self) if self.labels is None else self.labels.tolist()
        meant = {label: self.classes_of(label) for label in set(labels)}
        return np.array([index.get(meant[x][0], -1) if len(meant[x]) == 1 else -1 for x in labels])

    def is_label_column(self, column: str) -> bool:
        return self.labels is not None and np.array_equal(self.columns[column], self.labels)

    def of(self, cases: np.ndarray) -> "Cases":
        """These ascending cases, numbered again from 0."""
        return replace(
            self,
            ids=[self.ids[case] for case in cases],
            rows=self.rows[cases],
            paths=self.paths and [self.paths[case] for case in cases],
            labels=None if self.labels is None else self.labels[cases],
            positive=None if self.positive is None else self.positive[cases],
            ungradable=self.ungradable[cases],
            groups=None if self.groups is None else self.groups[cases],
            columns={name: values[cases] for name, values in self.columns.items()},
            boxes=self.boxes and self.boxes.of(cases),
            masks=self.masks and self.masks.of(cases),
            notes=dict(self.notes),
            findings={name: values[cases] for name, values in self.findings.items()},
        )
