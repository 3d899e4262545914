"""Chosen columns of a table that may have millions of rows, as arrays."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from visado.datasets import sheets
from visado.datasets.spelling import as_number, trim
from visado.datasets.tables import RowTest, Table, read_head, read_table, too_wide
from visado.errors import DataError

MAX_ROWS = 20_000_000
MAX_CELLS = 200_000_000
MAX_MB = 2_000
_CHUNK_CELLS = 1_000_000
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")  # 1,234 is a thousand or so, or a little over one.


@dataclass(frozen=True)
class Texts:
    """A column of text with few distinct values."""

    codes: np.ndarray  # Indexes `values`.
    values: list[str]


@dataclass(frozen=True)
class Columns:
    lines: np.ndarray
    texts: list[Texts]
    numbers: np.ndarray  # Rows by columns, float64. NaN where a cell is empty or not a number.


class LargeTable:
    """`head` has the header and the first rows; `read` gives all the rows."""

    def __init__(self, path: Path, is_header: RowTest) -> None:
        self._separator: str | None = None
        if path.suffix.lower() in sheets.WORKBOOKS:
            self.head = read_table(path, is_header)
        else:
            self.head, self._separator = read_head(path, is_header, MAX_MB)

    def read(self, texts: Sequence[int], numbers: Sequence[int]) -> Columns:
        """Rows that are empty in all of these columns are left out."""
        head = self.head
        capacity = len(head.rows) if self._separator is None else _count_lines(head)
        decimal = _decimal_mark(head, numbers)
        lines = np.empty(capacity, np.int32)
        codes = np.empty((len(texts), capacity), np.int32)
        values: list[dict[str, int]] = [{"": 0} for _ in texts]
        table = np.empty((capacity, len(numbers)), order="F")
        filled = parsed = 0
        for chunk in self._chunks(texts, decimal):
            span = slice(filled, filled + len(chunk))
            lines[span] = chunk.index
            parsed += len(chunk)
            for slot, at in enumerate(texts):
                codes[slot, span] = _encode(chunk[at], values[slot])
            for slot, at in enumerate(numbers):
                table[span, slot] = _numbers(chunk[at], decimal)
            kept = codes[:, span].any(axis=0) | ~np.isnan(table[span]).all(axis=1)
            filled += int(kept.sum())
            if filled < span.stop:
                to = slice(span.start, filled)
                lines[to], codes[:, to], table[to] = (
                    lines[span][kept],
                    codes[:, span][:, kept],
                    table[span][kept],
                )
        if parsed < capacity:
            raise DataError(f'{head.path}: a quoted cell runs over several rows. Look for a stray quote (").')
        encoded = [Texts(column[:filled], list(seen)) for column, seen in zip(codes, values, strict=True)]
        return Columns(lines[:filled], encoded, table[:filled])

    def _chunks(self, texts: Sequence[int], decimal: str) -> Iterator[pd.DataFrame]:
        """Frames indexed by line number."""
        head, width = self.head, len(self.head.header)
        if self._separator is None:
            yield pd.DataFrame([row.cells for row in head.rows], index=head.lines, columns=range(width))
            return
        # pandas drops surplus cells in silence, so they are given columns to land in.
        spare = max([width, *(len(row.cells) for row in head.rows)]) + 1
        with sheets.open_text(head.path, MAX_MB) as text, warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            for _ in range(head.header_line):
                text.readline()
            try:
                for chunk in pd.read_csv(
                    text,
                    sep=self._separator,
                    decimal=decimal,
                    names=range(spare),
                    index_col=False,
                    dtype=dict.fromkeys(texts, object),  # As "category", pandas 3.1 reads 007 as 7.
                    keep_default_na=False,
                    na_values=[""],
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    low_memory=False,
                    chunksize=max(_CHUNK_CELLS // spare, 100),
                ):
                    chunk.index += head.header_line + 1
                    if (surplus := chunk.iloc[:, width:].notna().any(axis=1)).any():
                        raise too_wide(head.path, chunk.index[surplus])
                    yield chunk
            except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
                if wide := re.search(r"fields in line (\d+)", str(error)):
                    raise too_wide(head.path, [int(wide[1]) + head.header_line]) from None
                raise DataError(f"{head.path} is truncated or malformed: {error}") from None


def _count_lines(head: Table) -> int:
    """Those below the header. Counting first refuses a huge file quickly, and sizes the arrays."""
    lines, last = -head.header_line, "\n"
    with sheets.open_text(head.path, MAX_MB) as text:
        while block := sheets.check_text(head.path, text.read(sheets.MAX_LINE)):
            lines, last = lines + block.count("\n"), block[-1]
            if lines > MAX_ROWS or lines * len(head.header) > MAX_CELLS:
                raise DataError(
                    f"{head.path} is past the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. "
                    "Leave out the detections below `min_score`, or split the dataset."
                )
    return lines + (last != "\n")


def _decimal_mark(head: Table, numbers: Sequence[int]) -> str:
    cells = (row.cells[at] for row in head.rows for at in numbers)
    commas = (cell for cell in cells if "," in cell and not _GROUPED.fullmatch(cell))
    return "," if any(as_number(cell) is not None for cell in commas) else "."


def _encode(column: pd.Series, seen: dict[str, int]) -> np.ndarray:
    codes, values = pd.factorize(column.to_numpy(object))
    known = [seen.setdefault(trim(value), len(seen)) for value in values]
    return np.array([*known, 0])[codes]  # An empty cell has the code -1.


def _numbers(column: pd.Series, decimal: str) -> np.ndarray:
    if column.dtype.kind in "fiu":
        return column.to_numpy(np.float64)
    codes, cells = pd.factorize(column)
    return np.array([*(_number(str(cell), decimal) for cell in cells.tolist()), math.nan])[codes]


def _number(cell: str, decimal: str) -> float:
    grouped = _GROUPED.fullmatch(cell.strip())
    number = None if grouped and grouped[1] != decimal else as_number(cell)
    return math.nan if number is None else number
