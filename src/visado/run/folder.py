"""The reports folder. A file appears whole or not at all, and an older verdict never outlives a new run."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

OUTPUTS = (
    "verdict.json",
    "report.html",
    "evidence.zip",
    "summary.md",
    "junit.xml",
    "operating_points.toml",
    "private/cases.csv",
)
TABLE_LIST = "tables/.written"  # Only the tables named here are visado's to remove.
UNFINISHED = "The run did not finish."


def retire(folder: Path, keep: Path | None = None) -> None:
    """Remove the last run's outputs, and say INCOMPLETE until this run has its own verdict."""
    listed = folder / TABLE_LIST
    tables = listed.read_text().split() if listed.exists() else []
    for name in [*OUTPUTS, *(f"tables/{Path(table).name}" for table in tables), TABLE_LIST]:
        if keep is None or (folder / name).resolve() != keep.resolve():
            (folder / name).unlink(missing_ok=True)
    stub = {"format": 1, "verdict": "INCOMPLETE", "summary": UNFINISHED, "gates": []}
    write_texts(folder, {"verdict.json": json.dumps(stub)})


def write_texts(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        with replacing(folder / name) as file:
            file.write(text.encode())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
