"""A table of labels or predictions, with its header found and its line numbers kept."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from visado.datasets.files import split_suffix
from visado.datasets.grids import HEAD, LABELS, Grid, GridLimits, check_area, last_filled, open_grids
from visado.datasets.spelling import Vocabulary, as_answer, as_number, fold_header, trim
from visado.errors import DataError, some, unknown

_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")  # 1,234 is a thousand or so, or a little over one.
_NO_LABELS = Vocabulary(())

RowTest = Callable[[list[str]], bool]
_Head = dict[int, list[str]]  # The first rows that hold anything, by line number.


class Texts(NamedTuple):
    codes: np.ndarray  # Indexes `values`, of which the first is "".
    values: list[str]


class ReadColumns(NamedTuple):
    lines: np.ndarray
    texts: list[Texts]
    numbers: np.ndarray  # Rows by columns, float64. NaN where a cell is empty or not a number.
    headers: list[int]  # The lines on which joined files repeat the header.


class Sheet:
    """`labels` tell a first row of data from a header. With `row_names`, the ids may lack a header cell."""

    def __init__(
        self,
        path: Path,
        is_header: RowTest | None = None,
        labels: Vocabulary = _NO_LABELS,
        limits: GridLimits = LABELS,
        row_names: bool = False,
    ) -> None:
        self.path = path
        self._grid, head = _only_grid(path, is_header, limits)
        self.header_line = _find_header(path, head, is_header, labels)  # 0 in a table without one.
        self._head = [cells for line, cells in head.items() if line > self.header_line]
        self._start = next((line for line in head if line > self.header_line), self.header_line + 1)
        if self.header_line:
            self.header = head[self.header_line][: self._width(self.header_line)]
            is_short = row_names and self._width(self._start) == len(self.header) + 1
            if is_short and is_header and is_header(self.header) and not is_header(self.header[1:]):
                self.header.insert(0, "")  # As R writes it.
        else:
            self.header = [""] * len(self._head[0])
            used = self.used()
            for at, name in zip(used, ("path", "label") if len(used) <= 2 else ("path",), strict=False):
                self.header[at] = name
        self._folded = np.array([fold_header(self.name(at)) for at in range(len(self.header))], object)
        check_area(path, self._grid.height, len(self.header), limits)
        # A file cut off within its last row may still have a valid, but wrong, last value.
        last = self._grid.unended
        if last.strip() and '"' not in last and last.count(self._grid.separator) < last_filled(self.header):
            raise DataError(f"{path}: the last row is truncated: it lacks cells. Copy the file again.")

    def _width(self, line: int) -> int:
        return next((block.shape[1] for block in self._grid.blocks(line, rows=1)), 0)

    def name(self, at: int) -> str:
        return self.header[at] or f"column {at + 1}"

    def used(self) -> list[int]:
        """The columns that have a name, or a value in the first rows."""
        return [at for at, name in enumerate(self.header) if name or any(row[at] for row in self._head)]

    def counts_rows(self, at: int) -> bool:
        """Whether a column looks like the row numbers that pandas and R write, which could pass for ids."""
        unnamed = not self.header[at] or self.header[at].startswith("Unnamed: ")
        return unnamed and all(
            row[at].isdigit() for row in self._head if row[: len(self.header)] != self.header
        )

    def find(self, name: str) -> int | None:
        fitting: list[int] = np.flatnonzero(self._folded == fold_header(name)).tolist()
        fitting = [at for at in fitting if self.header[at] == name] or fitting
        if len(fitting) > 1:
            raise DataError(f"{self.path} has {len(fitting)} columns named {name!r}. Rename all but one.")
        return fitting[0] if fitting else None

    def column(self, name: str) -> int:
        if (at := self.find(name)) is None:
            raise DataError(f"{self.path}: {unknown('column', name, map(self.name, self.used()))}")
        return at

    @cached_property
    def whole(self) -> ReadColumns:
        return self.read(range(len(self.header)))

    def values(self, at: int) -> list[str]:
        codes, values = self.whole.texts[at]
        return [values[code] for code in codes.tolist()]

    def read(self, texts: Sequence[int], numbers: Sequence[int] = ()) -> ReadColumns:
        """Left out are rows that are empty in these columns, and the header that joined files repeat."""
        height, width = self._grid.height, len(self.header)
        commas = (row[at] for row in self._head for at in numbers if "," in row[at])
        decimal = "." if all(math.isnan(_number(cell, ".")) for cell in commas) else ","
        lines, codes = np.empty(height, np.int32), np.empty((len(texts), height), np.int32)
        table = np.empty((len(numbers), height))
        seen: list[dict[str, int]] = [{"": 0} for _ in texts]
        end, headers = 0, []
        for block in self._grid.blocks(self._start, numbers=set(numbers), decimal=decimal):
            for at in range(width, block.shape[1]):
                if len(wide := block.index[_encode(block[at], {"": 0}) > 0]):
                    raise DataError(
                        f"{self.path}, {at_rows(wide)}: more cells than the header has. "
                        "Put quotes round a cell that holds the separator, such as a decimal comma."
                    )
            block = block.reindex(columns=range(width))
            coded = np.array([_encode(block[at], known) for at, known in zip(texts, seen, strict=True)])
            parsed = np.array([_numbers(block[at], decimal) for at in numbers]).reshape(
                len(numbers), len(block)
            )
            header = [[known.get(self.header[at], -1)] for at, known in zip(texts, seen, strict=True)]
            kept = coded.any(axis=0) & (coded != header).any(axis=0) | ~np.isnan(parsed).all(axis=0)
            headers += block.index[coded.any(axis=0) & ~kept].tolist()
            span = slice(end, end := end + int(kept.sum()))
            lines[span], codes[:, span], table[:, span] = block.index[kept], coded[:, kept], parsed[:, kept]
        return ReadColumns(
            lines[:end], list(map(Texts, codes[:, :end], map(list, seen))), table[:, :end].T, headers
        )


def naming(names: Iterable[str]) -> RowTest | None:
    """A test for the row that holds all these names."""
    wanted = set(map(fold_header, names))
    return (lambda cells: wanted <= set(map(fold_header, cells))) if wanted else None


def at_rows(lines: Iterable[object]) -> str:
    listed = list(lines)
    return f"{'row' if len(listed) == 1 else 'rows'} {some(listed)}"


def _only_grid(path: Path, is_header: RowTest | None, limits: GridLimits) -> tuple[Grid, _Head]:
    grids = open_grids(path, limits)
    heads = {title: _head(grid) for title, grid in grids.items()}
    for test in filter(None, (is_header, _has_several, any)):
        if len(fitting := [title for title, head in heads.items() if any(map(test, head.values()))]) > 1:
            raise DataError(
                f"{path}: the table could be on any of the sheets {some(fitting)}. Keep only one."
            )
        if fitting:
            return grids[fitting[0]], heads[fitting[0]]
    raise DataError(f"{path} is empty, or its first {HEAD} rows are.")


def _head(grid: Grid) -> _Head:
    block = next(grid.blocks(1, rows=HEAD), pd.DataFrame())
    rows = zip(block.index, ([*map(trim, row)] for row in block.to_numpy(object, na_value="")), strict=True)
    return {line: row for line, row in rows if any(row) and (line > 1 or row[0].lower()[:4] != "sep=")}


def _has_several(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1


def _find_header(path: Path, head: _Head, is_header: RowTest | None, labels: Vocabulary) -> int:
    """Its line below any title, or 0 where the table starts with data."""
    found = next((line for line, row in head.items() if is_header and is_header(row)), 0)
    # A title is narrower than the table. The id column may lack a header, so filled cells are not counted.
    usual = sorted(map(last_filled, head.values()))[len(head) // 2]
    for line, row in head.items():
        first, *rest = filter(None, row)
        has_label = len(rest) == 1 and (as_number(rest[0]) is not None or labels.find(rest[0]))
        if has_label and as_number(rest[0]) is None and as_answer(rest[0]) is None:
            has_label = not _only_answers(head, below=line)  # A class may head a 0/1 column.
        if found or split_suffix(first)[1] or has_label:
            break
        if last_filled(row) >= usual and not row[0].startswith("#"):
            found = line
    # Sorting a sheet can move the header below rows of data, which must not pass for a title.
    titles = {
        line: row for line, row in head.items() if line < found and _has_several(row) and row[0][:1] != "#"
    }
    if above := [
        line
        for line, row in titles.items()
        if any(split_suffix(cell)[1] or labels.find(cell) for cell in row)
    ]:
        raise DataError(f"{path}, {at_rows(above)}: data above the header (row {found}). Move it below.")
    return found


def _only_answers(head: _Head, below: int) -> bool:
    cells = [row[last_filled(row)] for line, row in head.items() if line > below]
    return bool(cells) and all(as_answer(cell) is not None or cell in ("-1", "-1.0") for cell in cells)


def _encode(column: pd.Series, seen: dict[str, int]) -> np.ndarray:
    codes, values = pd.factorize(column.to_numpy(object))
    known = [seen.setdefault(trim(str(value)), len(seen)) for value in values]
    return np.array([*known, 0], np.int32)[codes]  # An empty cell has the code -1.


def _numbers(column: pd.Series, decimal: str) -> np.ndarray:
    if column.dtype.kind in "fiu":
        return column.to_numpy(np.float64)
    codes, cells = pd.factorize(column)
    return np.array([*(_number(str(cell), decimal) for cell in cells.tolist()), math.nan])[codes]


def _number(cell: str, decimal: str) -> float:
    grouped = _GROUPED.fullmatch(cell.strip())
    number = None if grouped and grouped[1] != decimal else as_number(cell)
    return math.nan if number is None else number
