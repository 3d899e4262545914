"""The files of a folder, which of them an id names, and opening one as text."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from visado.datasets.spelling import trim
from visado.digests import digest_of_file
from visado.errors import DataError, some

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".dcm", ".dicom")
UNSUPPORTED_SUFFIXES = (
    *(".heic", ".heif", ".avif", ".gif", ".jxl", ".jp2", ".j2k", ".jfif", ".jpe", ".mpo", ".svg", ".psd"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".exr", ".hdr", ".ico", ".ima", ".nii", ".svs", ".ndpi"),
    *(".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
)
MAX_FILES = 2_000_000
SAVE_AS = 'Save it as UTF-8 (in Excel: Save As, "CSV UTF-8").'

_PICTURES = frozenset(IMAGE_SUFFIXES + UNSUPPORTED_SUFFIXES)
_CLUTTER = frozenset({"__macosx", "@eadir", "$recycle.bin"})
_NOTES = frozenset({"readme", "license", "licence", "copying", "notice", "dicomdir", "makefile", "icon\r"})
_Entries = dict[str, list[tuple[str, int]]]  # A path without its suffix, to each suffix and position.


def list_files(folder: Path) -> list[str]:
    """Every visible file below `folder`, as a sorted relative path with forward slashes."""
    names = []
    seen = 0
    pending: list[tuple[str, frozenset[str]]] = [("", frozenset())]
    try:
        while pending:
            prefix, ancestors = pending.pop()
            if (real := os.path.realpath(folder / prefix)) in ancestors:
                continue
            with os.scandir(real) as entries:
                for entry in entries:
                    if (seen := seen + 1) > MAX_FILES:
                        raise DataError(f"{folder} holds more than {MAX_FILES:,} files, which is the limit.")
                    if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
                        continue
                    if entry.is_dir():
                        pending.append((f"{prefix}{entry.name}/", ancestors | {real}))
                    else:
                        names.append(prefix + entry.name)
    except OSError as error:
        raise DataError(f"{error.filename} cannot be listed as a folder: {error.strerror}") from None
    return sorted(names)


def is_supported(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def may_be_picture(name: str) -> bool:
    """True also without an extension: scanners name DICOM files IM0001 or 1.2.840.1."""
    stem, dot, suffix = name.rpartition("/")[2].lower().rpartition(".")
    if not dot:
        return suffix not in _NOTES
    return dot + suffix in _PICTURES or suffix.isdigit() or stem.endswith(".nii")


def split_suffix(name: str) -> tuple[str, str]:
    """Only a picture's extension is split off, so an id may hold dots."""
    stem, dot, suffix = name.rpartition(".")
    suffix = dot + suffix.lower()
    return (stem, suffix) if stem and suffix in _PICTURES else (name, "")


def id_key(name: str) -> str:
    """An id as it is compared: trimmed, with forward slashes."""
    name = trim(name).replace("\\", "/")
    return re.sub(r"^(\.?/)+|(?<=/)(\.?/)+", "", name) if "/" in name else name


class Index:
    """Names, found with or without extension and leading folders. The closest kind of match wins.

    With `root`, the names lie in a folder so called, and an id from another folder matches none of them.
    """

    def __init__(self, names: Sequence[str], root: str | None = None) -> None:
        self.names = names
        self._root = None if root is None else trim(root).casefold()
        self._parts = [split_suffix(id_key(name)) for name in names]
        self._tables: dict[tuple[bool, bool], _Entries] = {}

    def find(self, name: str) -> list[int]:
        key = id_key(name)
        for folded in (False, True):
            wanted = key.casefold() if folded else key
            if found := self._get(wanted, folded, tails=False):
                return found
            for parent, tail in _tails(wanted):
                if self._root in (None, parent.casefold()) and (
                    found := self._get(tail, folded, tails=False)
                ):
                    return found
            if found := self._get(wanted, folded, tails=True):
                return found
        return []

    def _get(self, key: str, folded: bool, tails: bool) -> list[int]:
        if (folded, tails) not in self._tables:
            self._tables[folded, tails] = self._build(folded, tails)
        table = self._tables[folded, tails]
        stem, suffix = split_suffix(key)
        found = [at for other, at in table.get(stem, ()) if other == suffix or not (other and suffix)]
        return found or [at for _, at in table.get(key, ())]  # a.jpg names a.jpg.png too.

    def _build(self, folded: bool, tails: bool) -> _Entries:
        table: _Entries = {}
        for at, (stem, suffix) in enumerate(self._parts):
            stem = stem.casefold() if folded else stem
            for key in [tail for _, tail in _tails(stem)] if tails else [stem]:
                table.setdefault(key, []).append((suffix, at))
        return table


def _tails(path: str) -> Iterator[tuple[str, str]]:
    """Each folder of a path, with what follows it."""
    while "/" in path:
        parent, _, path = path.partition("/")
        yield parent, path


def assign(
    source: Path,
    names: Sequence[str],
    ids: Sequence[str],
    excluded: Sequence[str] = (),
    root: str | None = None,
) -> list[int]:
    """The position in `ids` of the image that each of a source's `names` means, or -1 for none."""
    index = Index([*ids, *excluded], root)
    claims: dict[int, str] = {}
    positions = []
    for name in names:
        found = index.find(name)
        if len(found) > 1 and found[0] < len(ids):
            fitting = some(index.names[at] for at in found)
            raise DataError(f"{source}: {name!r} could be any of {fitting}. Give its folder and extension.")
        at = found[0] if found and found[0] < len(ids) else -1
        if at >= 0 and claims.setdefault(at, name) != name and id_key(claims[at]) != id_key(name):
            raise DataError(
                f"{source}: both {claims[at]!r} and {name!r} fit the image {ids[at]!r}. Name it one way."
            )
        positions.append(at)
    return positions


def digest_of(path: Path) -> str:
    if not path.is_file():  # Reading a pipe would wait for ever.
        raise DataError(f"{path} is not a file.")
    try:
        return digest_of_file(path)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None


def check_size(path: Path, size: int, limit_mb: int) -> None:
    if size > limit_mb * 10**6:
        raise DataError(f"{path} holds {size / 10**6:,.0f} MB; the limit is {limit_mb:,} MB. Split it.")


@contextmanager
def open_text(path: Path, limit_mb: int) -> Iterator[TextIO]:
    try:
        check_size(path, path.stat().st_size, limit_mb)
        with path.open(encoding="utf-8-sig") as text:
            yield text
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. {SAVE_AS}") from None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None
