"""A table as text, with its header found and its line numbers kept."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from visado.datasets import sheets
from visado.datasets.files import split_suffix
from visado.datasets.sheets import Row
from visado.datasets.spelling import Vocabulary, as_number, fold_header
from visado.errors import DataError, some, unknown

HEAD = 200  # The separator and the header are looked for in this many lines.

RowTest = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[Row]  # None is empty, and none is shorter than the header.
    header_line: int  # 0 in a table without one.

    @property
    def lines(self) -> list[int]:
        return [row.line for row in self.rows]

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for at in range(len(self.header)):
            positions.setdefault(fold_header(self.name(at)), []).append(at)
        return positions

    def counts_rows(self, at: int) -> bool:
        """Whether a column looks like the row numbers that pandas and R write, which could pass for ids."""
        unnamed = not self.header[at] or self.header[at].startswith("Unnamed: ")
        return unnamed and all(map(str.isdigit, self.values(at)))

    def used(self) -> list[int]:
        """The columns that have a name or a value."""
        return [at for at, name in enumerate(self.header) if name or any(row.cells[at] for row in self.rows)]

    def find(self, name: str) -> int | None:
        fitting = self._positions.get(fold_header(name), [])
        if len(fitting) > 1:
            fitting = [at for at in fitting if self.header[at] == name] or fitting
        if len(fitting) > 1:
            raise DataError(f"{self.path} has {len(fitting)} columns named {name!r}. Rename all but one.")
        return fitting[0] if fitting else None

    def column(self, name: str) -> int:
        if (at := self.find(name)) is None:
            raise DataError(f"{self.path}: {unknown('column', name, map(self.name, self.used()))}")
        return at

    def name(self, at: int) -> str:
        return self.header[at] or f"column {at + 1}"

    def values(self, at: int) -> list[str]:
        return [row.cells[at] for row in self.rows]


def naming(names: Iterable[str]) -> RowTest | None:
    """A test for the row that holds all these names."""
    wanted = set(map(fold_header, names))
    return (lambda cells: wanted <= set(map(fold_header, cells))) if wanted else None


def read_table(path: Path, is_header: RowTest | None = None, labels: Vocabulary | None = None) -> Table:
    """`labels` tell a first row of data from a header, in a table that may have none."""
    sheets.check_format(path)
    if path.suffix.lower() in sheets.WORKBOOKS:
        rows = _only_sheet(path, is_header)
        width = max((len(row.cells) for row in rows), default=0)
        return _arrange(path, _pad(path, rows, width), is_header, labels)
    with sheets.open_text(path) as text:
        lines = sheets.lines_of(path, text)
        head = list(islice(lines, HEAD))
        separator = sheets.find_separator(path, head)
        rows = sheets.filled_rows(path, sheets.text_rows(path, chain(head, lines), separator))
    table = _arrange(path, rows, is_header, labels)
    _check_end(table, separator)
    return table


def read_head(path: Path, is_header: RowTest, limit_mb: int) -> tuple[Table, str]:
    """The first rows of a large text table, and its separator."""
    sheets.check_format(path)
    with sheets.open_text(path, limit_mb) as text:
        head = list(islice(sheets.lines_of(path, text), HEAD))
    separator = sheets.find_separator(path, head)
    rows = sheets.filled_rows(path, sheets.text_rows(path, head, separator))
    # R leaves out the header cell of the ids: the header then starts with a column that is needed.
    header = rows[0].cells if rows else []
    is_short = {len(row.cells) for row in rows[1:]} == {len(header) + 1}
    if is_short and is_header(header) and not is_header(header[1:]):
        header.insert(0, "")
    table = _arrange(path, rows, is_header, None)
    _check_end(table, separator)
    return table, separator


def at_rows(lines: Iterable[object]) -> str:
    listed = list(lines)
    return f"{'row' if len(listed) == 1 else 'rows'} {some(listed)}"


def too_wide(path: Path, lines: Iterable[object]) -> DataError:
    return DataError(
        f"{path}, {at_rows(lines)}: more cells than the header has. "
        "Put quotes round a cell that holds the separator, such as a decimal comma."
    )


def _only_sheet(path: Path, is_header: RowTest | None) -> list[Row]:
    filled = {title: rows for title, rows in sheets.workbook_sheets(path).items() if rows}
    for test in filter(None, (is_header, _has_several, any)):
        fitting = [title for title, rows in filled.items() if any(test(row.cells) for row in rows[:HEAD])]
        if len(fitting) > 1:
            raise DataError(
                f"{path}: the table could be on any of the sheets {some(fitting)}. Keep only one."
            )
        if fitting:
            return filled[fitting[0]]
    return []


def _has_several(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1


def _arrange(path: Path, rows: list[Row], is_header: RowTest | None, labels: Vocabulary | None) -> Table:
    rows = [row for row in rows if row.line > 1 or not row.cells[0].lower().startswith("sep=")]
    if not rows:
        raise DataError(f"{path} is empty.")
    start = _find_header(rows[:HEAD], is_header, labels)
    if start is None:
        header, header_line, body = _stand_in_header(rows), 0, rows
    else:
        (header_line, header), body = rows[start], rows[start + 1 :]
        if above := [row.line for row in rows[:start] if _is_misplaced(row.cells, labels)]:
            raise DataError(
                f"{path}, {at_rows(above)}: data above the header (row {header_line}). Move it below."
            )
        body = [row for row in body if row.cells != header]  # Joined files repeat it.
    width = len(header)
    if wide := [row.line for row in body if any(row.cells[width:])]:
        raise too_wide(path, wide)
    return Table(path, header, _pad(path, body, width), header_line)


def _pad(path: Path, rows: list[Row], width: int) -> list[Row]:
    if len(rows) * width > sheets.MAX_CELLS:
        raise sheets.too_large(path)
    for row in rows:
        row.cells.extend([""] * (width - len(row.cells)))
    return rows


def _is_misplaced(cells: list[str], labels: Vocabulary | None) -> bool:
    """Sorting a sheet can move the header below rows of data, which must not pass for a title."""
    if cells[0].startswith("#") or not _has_several(cells):
        return False
    return any(split_suffix(cell)[1] or (labels is not None and labels.find(cell)) for cell in cells)


def _find_header(head: Sequence[Row], is_header: RowTest | None, labels: Vocabulary | None) -> int | None:
    """Its position below any title, or None where the table starts with data."""
    if is_header is not None:
        for at, row in enumerate(head):
            if is_header(row.cells):
                return at
    # A title is narrower than the table. The id column may lack a header, so filled cells are not counted.
    reach = [max(at for at, cell in enumerate(row.cells) if cell) for row in head]
    usual = sorted(reach)[len(reach) // 2]
    for at, row in enumerate(head):
        if _is_data([cell for cell in row.cells if cell], labels):
            return None
        if reach[at] >= usual and not row.cells[0].startswith("#"):
            return at
    return None


def _is_data(filled: list[str], labels: Vocabulary | None) -> bool:
    if split_suffix(filled[0])[1]:
        return True
    if len(filled) != 2:
        return False
    return as_number(filled[1]) is not None or (labels is not None and labels.find(filled[1]) is not None)


def _stand_in_header(rows: list[Row]) -> list[str]:
    header = [""] * max(len(row.cells) for row in rows[:HEAD])
    used = sorted({at for row in rows[:HEAD] for at, cell in enumerate(row.cells) if cell})
    for at, name in zip(used, ("path", "label") if len(used) <= 2 else ("path",), strict=False):
        header[at] = name
    return header


def _check_end(table: Table, separator: str) -> None:
    """A file cut off within its last row may still have a valid, but wrong, last value."""
    with table.path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 10**5))
        last = file.read().replace(b"\r", b"\n").rpartition(b"\n")[2]
    named = max(at for at, name in enumerate(table.header) if name)
    if (
        separator != sheets.SPACE
        and last.strip()
        and b'"' not in last
        and last.count(separator.encode()) < named
    ):
        raise DataError(
            f"{table.path}: the last row is truncated: it lacks cells. Copy the file again, or mend the row."
        )
