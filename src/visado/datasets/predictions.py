"""What the stored predictions of every task share. A fault in them is an error, never a healthy image."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from visado.datasets.cases import Cases
from visado.datasets.grids import GridLimits
from visado.datasets.ids import assign, id_key
from visado.datasets.listing import check_header
from visado.datasets.sheets import Sheet, Texts
from visado.datasets.spelling import Vocabulary, as_number, fold_header
from visado.errors import MOST_NAMED, DataError, some
from visado.plan.class_names import shared_name

LIMITS = GridLimits(20_000_000, 200_000_000, 2_000)
NO_CLASS = -1
UNUSED_ROWS = "stored predictions for images that are not in the dataset"
_UNKNOWN = -2
_SPLIT = re.compile(r"(train|val|test)(ing|id|idation)?([\d_-].*)?")
_ID_HEADER = re.compile(r"(image|img|file)?_?(id|name|path)?(_?code)?")


@dataclass(frozen=True)
class Rows:
    """Rows of a prediction table. `case` is -1 for an image that the dataset does not have."""

    path: Path
    lines: np.ndarray
    case: np.ndarray
    numbers: np.ndarray  # Rows by columns. NaN where a cell is empty or not a number.
    noun: str = "row"

    def refuse(self, faulty: np.ndarray, fault: str) -> None:
        """Raise if `faulty` marks a row of one of the dataset's images."""
        if len(lines := self.lines[faulty & (self.case >= 0)]):
            raise _fault(self.path, lines, fault, self.noun)

    def refuse_repeats(self, keys: np.ndarray, fault: str) -> None:
        _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
        self.refuse(counts[inverse] > 1, fault)

    def by_case(self) -> "Rows":
        """The first row of each case, in the order of the cases."""
        case, first = np.unique(self.case, return_index=True)
        first = first[case >= 0]
        return Rows(self.path, self.lines[first], self.case[first], self.numbers[first])


class PredictionTable:
    """Long, with the columns `class` and `score`, or wide, with one for each of `classes` not `optional`.

    The rows of `excluded` ids, and of any other image that `cases` lack, are ignored.
    """

    def __init__(
        self,
        path: Path,
        cases: Cases,
        excluded: Collection[str],
        classes: Sequence[str],
        optional: Collection[str] = (),
    ) -> None:
        if not classes:
            raise DataError(f"{path}: stored predictions need the model's `classes`.")
        self._cases, self._excluded, self._classes = cases, list(excluded), classes
        self._needed = [name for name in classes if name not in optional]
        names = {fold_header(shared_name(name)) for name in self._needed}

        def is_header(cells: list[str]) -> bool:
            return _is_long(cells) or names <= set(map(fold_header, cells))

        self.sheet = Sheet(path, is_header, limits=LIMITS, row_names=True)
        self.is_long = _is_long(self.sheet.header)

    def class_columns(self) -> dict[int, int]:
        """The position of each class that a wide table has, to its column."""
        sheet = self.sheet
        shared = list(map(shared_name, self._classes))
        starts = (at for at, header in enumerate(sheet.header) if header == shared[0])
        for start in (at for at in starts if sheet.header[at : at + len(shared)] == shared):
            return {label: start + label for label in range(len(shared))}  # Even where two share a name.
        found = {name: sheet.find(name) for name in self._classes}
        if absent := [name for name in self._needed if found[name] is None]:
            raise DataError(
                f"{sheet.path} needs the columns `class` and `score`, or one column for each class. "
                f"It lacks {some(absent)}, and has {some(map(sheet.name, sheet.used()), 30)}."
            )
        return {label: at for label, at in enumerate(found.values()) if at is not None}

    def wide(self, columns: Collection[int], hint: str = "") -> Rows:
        """One row a case, in their order. `hint` ends the message about an image with no row."""
        rows, _ = self._read([], list(columns), hint)
        rows.refuse_repeats(
            rows.case, "an image has more than one row. A table with a column per class has one."
        )
        return rows.by_case()

    def long(
        self, extras: Sequence[str] = (), no_class: bool = False, hint: str = ""
    ) -> tuple[Rows, np.ndarray]:
        """Rows of the score and `extras`, and the class of each. `no_class` allows NO_CLASS."""
        by_index = self.sheet.find("class") is None
        class_at = self.sheet.column("class_idx" if by_index else "class")
        rows, (cells,) = self._read([class_at], list(map(self.sheet.column, ("score", *extras))), hint)
        known = Vocabulary(self._classes, indexed=True)

        def position(text: str) -> int:
            number = as_number(text)
            if by_index and number is not None and number.is_integer() and 0 <= number < len(known.names):
                return int(number)
            if not (by_index and number is not None) and (found := known.position(text)) is not None:
                return found
            return NO_CLASS if no_class and number == NO_CLASS else _UNKNOWN

        rows.refuse(cells.codes == 0, f"the class is empty, or the row is truncated. {hint}".strip())
        label = np.array([position(text) for text in cells.values], np.int32)[cells.codes]
        if len(strange := cells.codes[(label == _UNKNOWN) & (rows.case >= 0)]):
            rows.refuse(cells.codes == strange[0], known.why_not("class", cells.values[strange[0]]))
        return rows, label

    def every_class(self) -> Rows:
        """A long table that scores every class on every image, as `wide` would give it."""
        rows, label = self.long()
        cases, classes = len(self._cases), len(self._classes)
        listed = rows.case >= 0
        cell = np.where(listed, rows.case.astype(np.int64) * classes + label, -1)
        rows.refuse_repeats(cell, "an image has two scores for one class.")
        short = np.bincount(rows.case[listed], minlength=cases) < classes
        rows.refuse(
            short[rows.case], f"a classifier needs a score for each of its {classes} classes on every image."
        )
        rows.refuse(
            ~np.isfinite(rows.numbers[:, 0]), "a score is empty or not a number, or the row is truncated."
        )
        values = np.empty(cases * classes)
        values[cell[listed]] = rows.numbers[listed, 0]
        return replace(rows.by_case(), numbers=values.reshape(cases, classes))

    def _read(self, texts: list[int], numbers: list[int], hint: str) -> tuple[Rows, list[Texts]]:
        path, cases = self.sheet.path, self._cases
        columns = self.sheet.read([_id_column(self.sheet, texts + numbers), *texts], numbers)
        ids, *others = columns.texts
        if not ids.codes.all():
            raise _fault(path, columns.lines[ids.codes == 0], "the id is empty. Every row needs one.")
        # A header with classes named by numbers is among the ids, if joined files repeat it.
        check_header(cases.id_header, (name for name in ids.values if name not in self.sheet.header), path)
        case_of = np.array([-1, *assign(path, ids.values[1:], cases.ids, self._excluded)], np.int32)
        if len(absent := np.setdiff1d(np.arange(len(cases)), case_of)):
            sample = f"Its first column has ids like {ids.values[1]}. " if len(ids.values) > 1 else ""
            raise DataError(
                f"{path} has no row for {len(absent)} of the {len(cases)} images: "
                f"{some((cases.ids[at] for at in absent), MOST_NAMED)}. {sample}{hint}".strip()
            )
        for name, case in zip(ids.values, case_of.tolist(), strict=True):
            if cases.paths and case >= 0 and ("/" in name or "\\" in name):
                _refuse_other_split(path, name, cases.paths[case])
        rows = Rows(path, columns.lines, case_of[ids.codes], columns.numbers)
        if columns.headers:
            _refuse_appended(rows, columns.headers)
        cases.note(UNUSED_ROWS, int((rows.case < 0).sum()))
        return rows, others


def _fault(path: Path, lines: np.ndarray, fault: str, noun: str = "row") -> DataError:
    return DataError(f"{path}, {noun}{'s' * (len(lines) > 1)} {some(lines.tolist())}: {fault}")


def _refuse_appended(rows: Rows, headers: list[int]) -> None:
    """Files that are joined end to end must be about different images."""
    listed = rows.case >= 0
    parts = pd.Series(np.searchsorted(headers, rows.lines[listed])).groupby(rows.case[listed]).nunique()
    if twice := int((parts > 1).sum()):
        fault = (
            f"the header is repeated, and {twice} images have rows both before and after it, as when "
            "predictions are appended to an earlier file. Write them again, to an empty file."
        )
        raise _fault(rows.path, np.array(headers), fault)


def _refuse_other_split(path: Path, name: str, image: Path) -> None:
    """Predictions may come from a machine with other folders, but `train/1.jpg` is not `test/1.jpg`."""
    said, real = (
        {split[1] for folder in folders if (split := _SPLIT.fullmatch(folder.lower()))}
        for folders in (id_key(name).split("/")[-3:-1], image.absolute().parts[-3:-1])
    )
    if said and real and said.isdisjoint(real):
        raise DataError(f"{path}: {name} is in another split than {image}. Store this split's predictions.")


def _is_long(header: list[str]) -> bool:
    names = set(map(fold_header, header))
    return "score" in names and not names.isdisjoint(("class", "class_idx"))


def _id_column(sheet: Sheet, others: Sequence[int]) -> int:
    first, *rest = sheet.used()
    if first in others:
        raise DataError(f"{sheet.path}: the first column must hold the image id, not {sheet.name(first)!r}.")
    is_id = rest[0] not in others and _ID_HEADER.fullmatch(fold_header(sheet.name(rest[0])))
    return rest[0] if is_id and sheet.counts_rows(first) else first
