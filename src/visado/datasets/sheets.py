"""The cells of a text file or a workbook, row by row. Nothing here knows about headers."""

import csv
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from visado.datasets.files import IMAGE_SUFFIXES
from visado.datasets.spelling import trim
from visado.errors import DataError

MAX_ROWS = 1_000_000
MAX_CELLS = 10_000_000
MAX_ELEMENTS = 4_000_000  # In the XML of a workbook, where a cell takes two.
MAX_LINE = 1_000_000  # Characters.
MAX_MB = 200  # A workbook counts unpacked.
WORKBOOKS = (".xlsx", ".xlsm")
SPACE = " "  # Stands for the separator of a `path label` list.

_SEPARATORS = "\t;|,"  # On a tie the comma loses: it may be the decimal mark.
_AFTER_IMAGE = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))\s+(.+)", re.IGNORECASE)
_SAVE_AS = 'Save it as UTF-8 (in Excel: Save As, "CSV UTF-8").'
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".json", ".jsonl", ".gz", ".zip")


class Row(NamedTuple):
    line: int
    cells: list[str]


def check_size(path: Path, size: int, limit_mb: int) -> None:
    if size > limit_mb * 10**6:
        raise DataError(
            f"{path} holds {size / 10**6:,.0f} MB; the limit is {limit_mb:,} MB. Split the dataset."
        )


@contextmanager
def open_text(path: Path, limit_mb: int = MAX_MB) -> Iterator[TextIO]:
    try:
        check_size(path, path.stat().st_size, limit_mb)
        with path.open(encoding="utf-8-sig") as text:
            yield text
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. {_SAVE_AS}") from None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None


def check_text(path: Path, text: str) -> str:
    """`text` is a line or a block, read up to MAX_LINE characters."""
    if "\0" in text:
        raise DataError(f"{path} holds zero bytes: it is damaged, or is not UTF-8 text. {_SAVE_AS}")
    if len(text) >= MAX_LINE and "\n" not in text:
        raise DataError(f"{path} has a line past the limit of {MAX_LINE:,} characters. Is it a table?")
    return text


def lines_of(path: Path, text: TextIO) -> Iterator[str]:
    while line := text.readline(MAX_LINE):
        yield check_text(path, line)


def check_format(path: Path) -> None:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise DataError(f"{path}: {path.suffix} tables are not read. Save it as CSV or xlsx.")


def find_separator(path: Path, lines: list[str]) -> str:
    """The one that a `sep=` line names, or that splits most of these first lines alike."""
    if lines and (declared := re.match(r'"?sep=([^\w\n"])', lines[0], re.IGNORECASE)):
        return declared[1]
    lines = [line for line in lines if line.strip() and not line.startswith("#")]

    def agreeing(separator: str) -> int:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        except csv.Error:
            return 0

    best = max(_SEPARATORS, key=agreeing)
    is_list = path.suffix.lower() not in (".csv", ".tsv") and 2 * agreeing(best) <= len(lines)
    return SPACE if is_list else best


def text_rows(path: Path, lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == SPACE:
        yield from (Row(number, _split_listed(line)) for number, line in enumerate(lines, 1))
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and _swallows_rows(cells, separator):
                raise csv.Error("a quoted cell runs over the rows below it")
            yield Row(line, [trim(cell) for cell in cells])
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f'{path}, row {line}: {error}. Look for a quote (") that is not closed.') from None


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """A note may have several lines, but not lines that are rows of the table."""
    return any(
        separator in cell.partition("\n")[2] and cell.count(separator) >= len(cells) - 1 for cell in cells
    )


def _split_listed(line: str) -> list[str]:
    """Both the path and the label may hold spaces, so the image's extension ends the path."""
    line = trim(line)
    if line.startswith("#"):
        return []
    named = _AFTER_IMAGE.fullmatch(line)
    return [cell.strip('"') for cell in (named.groups() if named else line.rsplit(None, 1))]


def filled_rows(path: Path, rows: Iterable[Row]) -> list[Row]:
    """The rows that hold anything, within the limits."""
    kept: list[Row] = []
    cells = 0
    for row in rows:
        cells += len(row.cells)
        if row.line > 2 * MAX_ROWS or len(kept) > MAX_ROWS or cells > MAX_CELLS:
            raise too_large(path)
        if any(row.cells):
            kept.append(row)
    return kept


def too_large(path: Path) -> DataError:
    return DataError(
        f"{path} is past the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. "
        "Remove the rows and columns that the plan does not use."
    )


def workbook_sheets(path: Path) -> dict[str, list[Row]]:
    """The filled rows of each visible sheet. A formula gives the value that was last saved."""
    import openpyxl

    try:
        _check_unpacked(path)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about styles and extensions, which are not read.
            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
                visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
                return {sheet.title: filled_rows(path, _sheet_rows(sheet)) for sheet in visible}
    except DataError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise.
        raise DataError(
            f"{path} is not a readable workbook ({error}). Save it again as xlsx or CSV."
        ) from None


def _check_unpacked(path: Path) -> None:
    """A small workbook can unpack to a single row that would not fit in memory."""
    elements = 0
    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()), MAX_MB)
        for member in archive.infolist():
            with archive.open(member) as part:
                while block := part.read(2**20):
                    elements += block.count(b"<") - block.count(b"</")
    if elements > MAX_ELEMENTS:
        raise DataError(
            f"{path} is past the limit of about {MAX_ELEMENTS // 2:,} cells. Save the table as CSV."
        )


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs declare too few rows, and the rest would be lost.
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        yield Row(line, ["" if value is None else _cell_text(value) for value in values])


def _cell_text(value: object) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else trim(str(value))
