"""Which files of a reports folder visado can show that it wrote: by their checksums, never by their names."""

import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

RECORD = ".visado-written"
ARCHIVE = "evidence.zip"
TABLE_LIST = "tables/.written"  # Where release 0.1.0 listed its tables.
# For a folder without a record: release 0.1.0 kept none, and CI artefacts often lose hidden files.
SIGNATURES = {
    "verdict.json": rb'\{\n "format": \d+,\n "verdict": "[A-Z]+",\n "summary": ',
    "report.html": rb'.*(<main class="visado"|<p id="visado-unfinished">)',
    "summary.md": rb"## (PASS|FAIL|INCONCLUSIVE|INCOMPLETE): [^\n]*\n\n(\*\*(This|Not|Its)|Of \d+ files:) ",
    "junit.xml": rb'.*<testcase classname="visado" name="verdict"',
    "operating_points.toml": rb"# Calibrated rules at full precision\. (Do not round|Paste one into)",
    "private/cases.csv": rb"dataset,case,row,id,group,label\r\n",
    "private/predictions.csv": rb"dataset,id,case,group,label(,\"?score: |\r\n\Z)",
    "private/review.html": rb'<!doctype html>\s<html lang="en" id="visado-review">',
    TABLE_LIST: rb"(tables/[a-z0-9-]+\.csv\n?)*\Z",
}

# The archive's copy shows whether a file was edited. But 0.1.0 put its report in pytest-html's page, and the
# copy of the operating points lacks `fitted_on`.
UNLIKE_COPY = ("report.html", "operating_points.toml")

Checksums = dict[str, str]  # By the name of a file within its run.


@dataclass
class Written:
    current: Checksums
    previous: Checksums
    finished: bool  # Whether the current files are those of a run that was not aborted.

    @classmethod
    def of(cls, folder: Path) -> Self:
        try:
            stored = json.loads((folder / RECORD).read_bytes())
            return cls(dict(stored["current"]), dict(stored["previous"]), stored["finished"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            current = _recognised(folder.joinpath)
            previous = _recognised(lambda name: folder / aside(name))
            return cls(current, previous, finished=bool(current.keys() - {"report.html"}))

    def text(self) -> str:
        return json.dumps(asdict(self), indent=1)


def aside(name: str) -> str:
    """Where the previous run's copy is kept. Real names stay under private/, which nobody uploads."""
    top, _, rest = name.partition("/")
    return f"private/previous/{rest}" if top == "private" else f"previous/{name}"


def checksum(path: Path) -> str | None:
    """None for anything but an ordinary file, since visado writes nothing else."""
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _recognised(place: Callable[[str], Path]) -> Checksums:
    signed = [
        name
        for name, signature in SIGNATURES.items()
        if place(name).is_file() and re.match(signature, place(name).read_bytes(), re.DOTALL)
    ]
    if TABLE_LIST in signed:
        signed += place(TABLE_LIST).read_text().split()
    if archived := _archived(place(ARCHIVE)):
        signed.append(ARCHIVE)
    found = {name: digest for name in signed if (digest := checksum(place(name)))}
    copies = signed + [name for name in archived if name.startswith("tables/")]
    return found | {name: archived[name] for name in copies if name in archived and name not in UNLIKE_COPY}


def _archived(path: Path) -> Checksums:
    """The checksums in an evidence archive's manifest. Any other file has none."""
    try:
        with zipfile.ZipFile(path) as archive:
            files = dict(json.loads(archive.read("manifest.json"))["files"])
    except (OSError, zipfile.BadZipFile, zlib.error, RuntimeError, ValueError, KeyError, TypeError):
        return {}
    return files if {"verdict.json", "plan.toml"} <= files.keys() else {}
