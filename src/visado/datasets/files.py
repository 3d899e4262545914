"""The files of a folder, and which of them are images."""

import os
from pathlib import Path

from visado.digests import digest_of_file
from visado.errors import DataError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".dcm", ".dicom")
UNSUPPORTED_SUFFIXES = (
    *(".heic", ".heif", ".avif", ".gif", ".jxl", ".jp2", ".j2k", ".jfif", ".jpe", ".mpo", ".svg", ".psd"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".exr", ".hdr", ".ico", ".ima", ".nii", ".svs", ".ndpi"),
    *(".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
)
MAX_FILES = 2_000_000

_PICTURES = frozenset(IMAGE_SUFFIXES + UNSUPPORTED_SUFFIXES)
_CLUTTER = frozenset({"__macosx", "@eadir", "$recycle.bin"})
_NOTES = frozenset({"readme", "license", "licence", "copying", "notice", "dicomdir", "makefile", "icon\r"})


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


def digest_of(path: Path) -> str:
    if not path.is_file():  # Reading a pipe would wait for ever.
        raise DataError(f"{path} is not a file.")
    try:
        return digest_of_file(path)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None
