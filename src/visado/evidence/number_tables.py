"""Tables of numbers in an archive: CSV for anyone to read, or NumPy's .npy where text would be too slow."""

import io
from collections.abc import Iterator

import numpy as np
import pandas as pd
from pydantic_core import to_json

from visado.datasets.grids import EXACT_FLOATS
from visado.evidence.archive import Archive
from visado.tasks.outputs import Columns

MOST_AS_TEXT = 1_000_000  # Numbers in a table.
BYTES_AT_ONCE = 500_000  # They stay in the processor's cache while they are laid out and hashed.
MOST_HEADER_BYTES = 5_000_000  # A table may have a column for each class.


def table_file(stem: str, columns: Columns) -> tuple[str, Iterator[bytes]]:
    """Its name, and its content in pieces, so that millions of detections are never copied all at once."""
    if sum(map(len, columns.values())) > MOST_AS_TEXT:
        return f"{stem}.npy", _as_npy(columns)
    return f"{stem}.csv", _as_csv(columns)


def read_table(archive: Archive, name: str) -> pd.DataFrame:
    with archive.open(name) as file:
        if name.endswith(".npy"):
            rows = np.lib.format.read_array(file, max_header_size=MOST_HEADER_BYTES)
            return pd.DataFrame({column: rows[column] for column in rows.dtype.names or ()}, copy=False)
        return pd.read_csv(file, **EXACT_FLOATS)


def _as_npy(columns: Columns) -> Iterator[bytes]:
    row = np.dtype([(name, values.dtype) for name, values in columns.items()])
    count, step = len(next(iter(columns.values()))), max(BYTES_AT_ONCE // row.itemsize, 100)
    header = {"descr": row.descr, "fortran_order": False, "shape": (count,)}
    np.lib.format.write_array_header_2_0(start := io.BytesIO(), header)
    yield start.getvalue()
    for first in range(0, count, step):
        rows = np.empty(min(step, count - first), row)
        for name, values in columns.items():
            rows[name] = values[first : first + step]
        yield rows.tobytes()


def _as_csv(columns: Columns) -> Iterator[bytes]:
    """Rows go through pydantic's JSON writer, which prints exact floats five times as fast as pandas."""
    yield ",".join(columns).encode() + b"\n"
    if rows := list(zip(*(_shortened(values).tolist() for values in columns.values()), strict=True)):
        yield to_json(rows)[2:-2].replace(b"],[", b"\n") + b"\n"


def _shortened(values: np.ndarray) -> np.ndarray:
    """A float32 needs fewer digits than the float64 that Python would print."""
    if values.dtype != np.float32:
        return values
    for decimals in (2, 5):
        short = values.astype(float).round(decimals)
        if (exact := short.astype(np.float32) == values).all():
            break
    return np.where(exact, short, values)
