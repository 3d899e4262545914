"""A table as CSV."""

import csv
import io

from visado.exhibits.numbers import NO_VALUE
from visado.exhibits.parts import Cell, Interval, Table
from visado.exhibits.text import spreadsheet_text
from visado.report import words


def table_csv(table: Table) -> str:
    """The whole table, unrounded. A column that holds intervals becomes three."""
    wide = {at for row in table.rows for at, value in enumerate(row) if isinstance(value, Interval)}
    header: list[Cell] = []
    for at, name in enumerate(table.columns):
        header += [name, f"{name} low", f"{name} high"] if at in wide else [name]
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_csv_cell, header))
    for row in table.rows:
        parts = (part for at, value in enumerate(row) for part in (_three(value) if at in wide else [value]))
        writer.writerow(map(_csv_cell, parts))
    return out.getvalue()


def _three(value: Cell) -> list[Cell]:
    if not isinstance(value, Interval):
        return [value, "", ""]
    return [value.estimate, *("" if bound is None else bound for bound in (value.low, value.high))]


def _csv_cell(value: Cell) -> Cell:
    if isinstance(value, str):
        return spreadsheet_text(words.printable(value))
    return NO_VALUE if value is None else value
