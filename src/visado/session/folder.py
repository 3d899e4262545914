"""The reports folder. A file appears whole or not at all, and an older verdict never outlives a new run."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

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
PARTIAL = ".visado-partial"
UNFINISHED = "The run did not finish."


def lock(folder: Path) -> FileLock:
    """Held for every change to the folder, so that two runs at once never mix their files."""
    return FileLock(folder / ".visado-lock", is_singleton=True)


def retire(folder: Path, keep: Path | None = None) -> None:
    """Remove the last run's outputs, and say INCOMPLETE until this run has its own verdict."""
    stub = {"format": 1, "verdict": "INCOMPLETE", "summary": UNFINISHED, "gates": []}
    with lock(folder):
        for path in _written_in(folder):
            if keep is None or path.resolve() != keep.resolve():
                path.unlink(missing_ok=True)
        write_texts(folder, {"verdict.json": json.dumps(stub)})


def _written_in(folder: Path) -> list[Path]:
    listed = folder / TABLE_LIST
    tables = listed.read_text("utf-8").splitlines() if listed.exists() else []
    names = [*OUTPUTS, *(f"tables/{Path(table).name}" for table in tables), TABLE_LIST]
    litter = [*folder.glob(f".*{PARTIAL}"), *folder.glob(f"*/.*{PARTIAL}")]  # From a run that was killed.
    return [*(folder / name for name in names), *litter]


def write_texts(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        with replacing(folder / name) as file:
            file.write(text.encode())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
