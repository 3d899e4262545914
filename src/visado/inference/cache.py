"""A disposable store of bytes by content key. No fault in it may stop a run or change a result."""

import hashlib
import json
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

SAVE_EVERY_SECONDS = 1.0
SAVE_EVERY_BYTES = 16_000_000


def content_key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def make_cache_folder(folder: Path) -> None:
    """A folder that visado creates ignores itself in git. One that was already there is the user's."""
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")


class Cache:
    """Safe between threads and, through SQLite's locks, between runs."""

    def __init__(self, file: Path, max_bytes: float = float("inf")) -> None:
        self.file = file
        self.max_bytes = max_bytes
        self.trouble: str | None = None
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._unsaved: dict[str, bytes] = {}
        self._unsaved_bytes = 0
        self._saved_at = time.monotonic()

    def get(self, key: str) -> bytes | None:
        return self.get_all([key])[0]

    def get_all(self, keys: Sequence[str | None]) -> list[bytes | None]:
        """In one query, since taking the file's lock costs more than finding an entry."""
        found: dict[str | None, bytes] = {}
        with self._lock, self._tolerating_faults():
            found |= {key: self._unsaved[key] for key in keys if key in self._unsaved}
            if rest := [key for key in keys if key and key not in found]:
                marks = ",".join("?" * len(rest))
                query = f"SELECT key, CAST(value AS BLOB), checksum FROM entries WHERE key IN ({marks})"
                for key, value, checksum in self._open().execute(query, rest).fetchall():
                    if key in rest and value is not None and checksum == _checksum(key, value):
                        found[key] = value
        return [found.get(key) for key in keys]

    def put(self, key: str, value: bytes) -> None:
        with self._lock:
            self._unsaved[key] = value
            self._unsaved_bytes += len(value)
            if (
                self._unsaved_bytes > SAVE_EVERY_BYTES
                or time.monotonic() > self._saved_at + SAVE_EVERY_SECONDS
            ):
                self._save()

    def fetch(self, key: str, compute: Callable[[], bytes]) -> bytes:
        if (value := self.get(key)) is None:
            self.put(key, value := compute())
        return value

    def close(self) -> None:
        """Save what is pending. The cache opens again at its next use."""
        with self._lock:
            self._save()
            self._disconnect()

    def _save(self) -> None:
        entries, self._unsaved, self._unsaved_bytes = self._unsaved, {}, 0
        self._saved_at = time.monotonic()
        if not entries:
            return
        with self._tolerating_faults(), self._open() as database:
            room = self.max_bytes - self.file.stat().st_size
            for key, value in entries.items():
                # A full cache takes nothing new: evicting would lose every entry just before its next use.
                room -= len(value) * 1.01 + 4096
                if room < 0:
                    break
                database.execute("REPLACE INTO entries VALUES (?, ?, ?)", (key, _checksum(key, value), value))

    def _open(self) -> sqlite3.Connection:
        if self._database is None:
            make_cache_folder(self.file.parent)
            if self.file.exists() and self.file.stat().st_size > self.max_bytes:
                self.file.unlink()
            self._database = sqlite3.connect(self.file, timeout=10, check_same_thread=False)
            # Checksums catch what a power cut leaves behind, so there is no need to wait for the disk.
            self._database.execute("PRAGMA synchronous = OFF")
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, checksum, value)"
            )
        return self._database

    def _disconnect(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            self._disconnect()
            if _is_damage(error):
                with suppress(OSError):
                    self.file.unlink()
            else:
                self.trouble = f"The cache {self.file} could not be used ({error}), so outputs were not kept."


def _is_damage(error: Exception) -> bool:
    """Whether the fault is in the file, so that a new one would help, and not in the disk or a lock."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    damage = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CONSTRAINT)
    return not isinstance(error, OSError) and code in damage


def _checksum(key: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key.encode()))
