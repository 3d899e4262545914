"""The cells of a text file or a workbook, block by block. Nothing here knows about headers."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from visado.datasets.files import IMAGE_SUFFIXES
from visado.datasets.spelling import trim
from visado.datasets.text_files import SAVE_AS, check_size, open_text
from visado.errors import DataError


class GridLimits(NamedTuple):
    rows: int
    cells: int
    mb: int


LABELS = GridLimits(2_000_000, 20_000_000, 200)
WORKBOOK = GridLimits(2_000_000, 10_000_000, 200)
MAX_COLUMNS = 50_000
MAX_ROW = 50_000_000  # Characters.
BLOCK = 4_000_000  # Characters parsed at a time.
HEAD = 200  # The separator and the header are looked for in this many rows.
WORKBOOKS = (".xlsx", ".xlsm")

_STRAY = 'Look for a stray quote (").'
# From 3.1, pandas reads floats exactly by default, and warns about the option.
_ROUNDS_FLOATS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _ROUNDS_FLOATS else {}
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".json", ".jsonl", ".gz", ".zip")
_AFTER_IMAGE = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))\s+(.+)", re.IGNORECASE)
_QUOTED = re.compile(r'"(?<![^\s;|,]")[^"]*(?:""[^"]*)*"')  # The inch mark of 5" opens nothing.
_FILLED_CELL = re.compile(rb"""[<:]c\s[^<>]*?\br=["']([A-Z]+)(\d+)[^<>]*(?<!/)>""")


def open_grids(path: Path, limits: GridLimits) -> dict[str, "Grid"]:
    """By title: each visible sheet of a workbook, or the one grid of a text file."""
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise DataError(f"{path}: {path.suffix} tables are not read. Save it as CSV or xlsx.")
    if suffix in WORKBOOKS:
        return {title: Grid(path, limits, cells=cells) for title, cells in _workbook(path)}
    return {"": Grid(path, limits)}


class Grid:
    def __init__(self, path: Path, limits: GridLimits, cells: pd.DataFrame | None = None) -> None:
        self.path, self.limits, self.cells = path, limits, cells
        self.height, self.separator, self.unended = 0 if cells is None else len(cells), "", ""
        if cells is not None:
            return
        for text in self._texts(1):  # Counting first refuses a huge file quickly.
            self.separator = self.separator or _find_separator(path, text)
            self.unended = text.rpartition("\n")[2]  # A last line that lacks its line break.
            self.height += text.count("\n") + bool(self.unended)
            check_area(path, self.height, 1, limits)
        if self.separator == " ":
            lines = "".join(self._texts(1)).removesuffix("\n").split("\n")
            self.cells, self.unended = pd.DataFrame(map(_split_listed, lines), dtype=object), ""

    def blocks(
        self, line: int, rows: int | None = None, numbers: Collection[int] = (), decimal: str = "."
    ) -> Iterator[pd.DataFrame]:
        """The rows from `line` on, by line number. Cells are text, unless in a column of `numbers`."""
        if self.cells is not None:
            yield self.cells.set_axis(self.cells.index + 1).loc[line:].iloc[:rows]
            return
        text, texts = "", self._texts(line)
        for more in texts:
            text += more
            if isinstance(block := self._parse(text, rows, numbers, decimal), pd.DataFrame):
                end = line + text.count("\n") + (text[-1] != "\n")
                is_plain = len(block) == end - line
                yield block.set_axis(range(line, end) if is_plain else list(self._lines(block, line)))
                text, line = "", end
            elif len(text) > MAX_ROW:
                break
        if text:
            raise DataError(f"{self.path} is truncated or malformed from row {line + block - 1}. {_STRAY}")

    def _texts(self, line: int) -> Iterator[str]:
        with open_text(self.path, self.limits.mb) as file:
            next(islice(file, line - 1, line - 1), None)
            while text := file.read(BLOCK) + file.readline(MAX_ROW):
                if "\0" in text:
                    raise DataError(f"{self.path} holds zero bytes: it is damaged, or not UTF-8. {SAVE_AS}")
                if len(text) >= BLOCK + MAX_ROW:
                    raise DataError(f"{self.path} has a row past the limit of {MAX_ROW:,} characters.")
                yield text

    def _parse(self, text: str, rows: int | None, numbers: Collection[int], mark: str) -> pd.DataFrame | int:
        """If the text ends within a quoted cell, the number of its row."""
        width, stream = 1, io.StringIO
        while True:
            check_area(self.path, min(rows or self.height, text.count("\n")), width, self.limits)
            try:
                # pandas drops the surplus cells of a first row in silence, so an empty one goes first.
                return pd.read_csv(
                    stream(f'""{self.separator * (width - 1)}\n{text}'),
                    sep=self.separator,
                    names=range(width),
                    nrows=rows and rows + 1,
                    dtype={at: object for at in range(width) if at not in numbers},
                    decimal=mark,
                    keep_default_na=False,
                    na_values=[""],
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    low_memory=False,
                    **EXACT_FLOATS,
                ).iloc[1:]
            except pd.errors.ParserError as error:
                if wider := re.search(r"saw (\d+)", str(error)):
                    width = max(int(wider[1]), width + width // 4)
                elif "Buffer overflow" in str(error) and stream is not _LineByLine:
                    stream = _LineByLine
                else:
                    return int(row[1]) if (row := re.search(r"at row (\d+)", str(error))) else 1

    def _lines(self, block: pd.DataFrame, line: int) -> Iterator[int]:
        """Where each row starts. A note may have several lines, but not lines that are rows of the table."""
        for cells in block.to_numpy(object, na_value="").tolist():
            yield line
            for at, cell in enumerate(cells):
                if isinstance(cell, str) and "\n" in cell:
                    split = [self.separator in part[:-1] for part in f'{cell}"'.split("\n")[at > 0 :]]
                    if 2 * sum(split) >= len(split) and cell.count(self.separator) >= last_filled(cells):
                        raise DataError(f"{self.path}, row {line}: a cell runs over the rows below. {_STRAY}")
                    line += cell.count("\n")
            line += 1


class _LineByLine(io.StringIO):
    """pandas can run out of buffer when it pads short rows, but not if it gets one at a time."""

    def read(self, size: int | None = -1, /) -> str:
        return self.readline()


def last_filled(cells: Sequence[object]) -> int:
    return max(at for at, cell in enumerate(cells) if cell != "")


def check_area(path: Path, rows: int, columns: int, limits: GridLimits) -> None:
    if rows > limits.rows or columns > MAX_COLUMNS or rows * columns > limits.cells:
        raise DataError(
            f"{path} is past the limit of {limits.rows:,} rows, {MAX_COLUMNS:,} columns or {limits.cells:,} "
            "cells, empty ones included. Remove the rows and columns that the plan does not use."
        )


def _find_separator(path: Path, text: str) -> str:
    """The one that a `sep=` line names, or that splits most first lines alike. A space for a text list."""
    if declared := re.match(r'"?sep=([\t -~])(?<![\w"])', text, re.IGNORECASE):
        return declared[1]
    lines = _QUOTED.sub('""', text).split("\n", HEAD)[:HEAD]
    lines = [line for line in lines if line.strip() and not line.startswith("#")]

    def agreeing(separator: str) -> int:
        return max(Counter(line.count(separator) for line in lines if separator in line).values(), default=0)

    best = max("\t;|,", key=agreeing)  # On a tie the comma loses: it may be the decimal mark.
    return " " if path.suffix.lower() not in (".csv", ".tsv") and 2 * agreeing(best) <= len(lines) else best


def _split_listed(line: str) -> list[str]:
    """Both the path and the label may hold spaces, so the image's extension ends the path."""
    named = _AFTER_IMAGE.fullmatch(line := trim(line))
    cells = named.groups() if named else line.rsplit(None, 1)
    return [] if line.startswith("#") else [cell.strip('"') for cell in cells]


def _workbook(path: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """A formula gives the value that was last saved."""
    from python_calamine import CalamineError, CellError, SheetVisibleEnum, load_workbook

    def text(cell: object) -> str:
        whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15  # Excel keeps 15 digits.
        return cell.value if isinstance(cell, CellError) else f"{cell:.0f}" if whole else str(cell)

    try:
        _check_unpacked(path)
        with load_workbook(path) as book:
            for sheet in book.sheets_metadata:
                if sheet.visible == SheetVisibleEnum.Visible:
                    cells = book.get_sheet_by_name(sheet.name, load_merged_cells=False)
                    rows = cells.to_python(skip_empty_area=False, preserve_errors=True)
                    yield sheet.name, pd.DataFrame([list(map(text, row)) for row in rows], dtype=object)
    except (CalamineError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{path} is not a readable workbook ({error}). Save it as xlsx or CSV.") from None


def _check_unpacked(path: Path) -> None:
    """Every cell up to the farthest filled one takes memory, however small the file is."""
    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()), WORKBOOK.mb)
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            last = {cell[1]: int(cell[2]) for cell in _FILLED_CELL.finditer(archive.read(name))}
            columns = (sum((code - 64) * 26**at for at, code in enumerate(key[::-1])) for key in last)
            check_area(path, max(last.values(), default=0), max(columns, default=0), WORKBOOK)
