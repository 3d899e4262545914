"""A detector's outputs on a dataset."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from visado.datasets.cases import CORNERS
from visado.tasks.outputs import Columns, Outputs


@dataclass(frozen=True)
class Detections(Outputs):
    """One row per kept detection, sorted by case. A case with none has no row."""

    cases: int
    case: np.ndarray  # int32
    label: np.ndarray  # int32; indexes the model's classes.
    score: np.ndarray  # float64, so that tau is compared exactly.
    box: np.ndarray | None = None  # float32 x1, y1, x2, y2 in original pixels.
    sizes: np.ndarray | None = None  # Width and height of each case, where known.
    top_only: bool = False  # A wide table holds only each class's highest score.
    cut: float = 0  # In a comparison: the score below which the export seems to list nothing.
    faint: Self | None = None  # Below min_score: a class's best row in an image. It ranks, and never decides.
    long_list: Self | None = None  # What mAP ranks, where a gate asks for that.

    @classmethod
    def stacked(cls, blocks: Iterable[Self], sizes: np.ndarray) -> "Detections":
        """From consecutive blocks of cases. A bytearray grows in place, so the rows are never held twice."""
        piles: dict[str, list[bytearray]] = defaultdict(lambda: [bytearray() for _ in range(4)])
        cases = 0
        for block in blocks:
            for name, own in {"kept": block, "faint": block.faint, "long": block.long_list}.items():
                if own is not None and own.box is not None:
                    columns = (own.case + np.int32(cases), own.label, own.score, own.box)
                    for pile, column in zip(piles[name], columns, strict=True):
                        pile.extend(column.tobytes())
            cases += block.cases

        def whole(name: str, sizes: np.ndarray | None) -> "Detections":
            case, label, score, box = map(np.frombuffer, piles[name], (np.int32, np.int32, float, np.float32))
            return cls(cases, case, label, score, box.reshape(-1, 4), sizes)

        return replace(
            whole("kept", sizes),
            faint=whole("faint", None) if "faint" in piles else None,
            long_list=whole("long", sizes) if "long" in piles else None,
        )

    def kept_from(self, min_score: float) -> Self:
        kept = self.score >= min_score
        if kept.all():
            return self
        strong, is_seen = self.where(kept), np.zeros((self.cases, self.classes_given()), bool)
        is_seen[strong.case, strong.label] = True
        below = np.flatnonzero(~kept & (self.score > 0))
        below = below[~is_seen[self.case[below], self.label[below]]]
        below = below[np.argsort(-self.score[below], kind="stable")]
        pair = np.ravel_multi_index((self.case[below], self.label[below]), is_seen.shape)
        best = below[np.unique(pair, return_index=True)[1]]
        faint = replace(self.where(best), sizes=None, long_list=None) if len(best) else None
        return replace(strong, faint=faint)

    def where(self, keep: np.ndarray) -> Self:
        """By a mask, or by row numbers."""
        rows = np.flatnonzero(keep) if keep.dtype == bool else keep
        box = None if self.box is None else self.box.take(rows, axis=0)  # Several times faster than indexing.
        return replace(self, case=self.case[keep], label=self.label[keep], score=self.score[keep], box=box)

    def areas(self) -> np.ndarray:
        assert self.box is not None
        x1, y1, x2, y2 = self.box.T
        return np.subtract(x2, x1, dtype=float) * np.subtract(y2, y1, dtype=float)

    def highest(self, classes: np.ndarray) -> np.ndarray:
        """Each image's highest score among the classes of this mask, or 0."""
        kept = classes[self.label]
        np.maximum.at(top := np.zeros(self.cases), self.case[kept], self.score[kept])
        return top

    def top_scores(self) -> np.ndarray:
        return self.highest(np.ones(self.label.max(initial=0) + 1, bool))

    def classes_given(self) -> int:
        return int(self.label.max(initial=0)) + 1

    def of(self, cases: np.ndarray) -> Self:
        position = np.full(self.cases, -1, np.int32)
        position[cases] = np.arange(len(cases))
        kept = self.where(position[self.case] >= 0)
        sizes = None if self.sizes is None else self.sizes[cases]
        return replace(
            kept,
            cases=len(cases),
            case=position[kept.case],
            sizes=sizes,
            faint=self.faint and self.faint.of(cases),
            long_list=self.long_list and self.long_list.of(cases),
        )

    def renamed(self, classes: Sequence[str], wanted: Sequence[str]) -> Self:
        position = {name: at for at, name in enumerate(wanted)}
        label = np.array([position.get(name, -1) for name in classes], np.int32)[self.label]
        faint = self.faint and self.faint.renamed(classes, wanted)
        long_list = self.long_list and self.long_list.renamed(classes, wanted)
        return replace(self, label=label, faint=faint, long_list=long_list).where(label >= 0)

    def joined(self, images: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
        """A row for each detection, and a blank one for an image with none."""
        found = pd.DataFrame({"class": pd.Index(classes)[self.label], "score": self.score}, self.case)
        if self.box is not None:
            found[CORNERS] = self.box
        return images.join(found).reset_index(drop=True)

    def by_image(self, classes: Sequence[str]) -> Columns:
        """Each class's highest score, or 0."""
        np.maximum.at(top := np.zeros((len(classes), self.cases)), (self.label, self.case), self.score)
        return dict(zip(classes, top, strict=True))

    def save(self, write: Callable[[str, Columns], str]) -> dict[str, Any]:
        columns = {"case": self.case, "class": self.label, "score": self.score}
        if self.box is not None:
            columns |= dict(zip(CORNERS, self.box.T, strict=True))
        entry = {"detections": write("outputs", columns), "cases": self.cases, "top_only": self.top_only}
        if self.sizes is not None:
            entry["sizes"] = write("sizes", dict(zip(("width", "height"), self.sizes.T, strict=True)))
        if self.faint is not None:
            entry["faint"] = self.faint.save(lambda stem, table: write(f"faint-{stem}", table))
        if self.long_list is not None:
            entry["long_list"] = self.long_list.save(lambda stem, table: write(f"long-list-{stem}", table))
        return entry

    @classmethod
    def load(cls, entry: Mapping[str, Any], read: Callable[[str], pd.DataFrame]) -> Self:
        table, box = read(entry["detections"]), None
        if "x1" in table:  # The columns of a table with no rows have no numeric type.
            box = np.stack([table[name] for name in CORNERS], 1, dtype=np.float32, casting="unsafe")
        return cls(
            cases=entry["cases"],
            case=np.array(table["case"], np.int32),
            label=np.array(table["class"], np.int32),
            score=np.array(table["score"], float),
            box=box,
            sizes=read(entry["sizes"]).to_numpy() if "sizes" in entry else None,
            top_only=entry["top_only"],
            faint=cls.load(entry["faint"], read) if "faint" in entry else None,
            long_list=cls.load(entry["long_list"], read) if "long_list" in entry else None,
        )

    def content(self) -> list[Any]:
        own = [self.cases, self.case, self.label, self.score, self.box, self.sizes, self.top_only]
        return own + [part for more in (self.faint, self.long_list) if more for part in more.content()]
