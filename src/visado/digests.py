"""The SHA-256 of input files. A run keeps a record, so that the next need not read a file that is unchanged.

Programs can set a file's modification time, but not its change time. So a file is unchanged while its stamp
is, provided that its file system keeps a change time, and that no edit can share a clock tick with the stamp.
"""

import hashlib
import os
import time
from collections.abc import Callable
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

T = TypeVar("T")

SETTLING_SECONDS = 2.0  # Far longer than a tick of any clock that counts fractions of a second.
# Only these are known to keep a change time. FAT, exFAT and FUSE mounts may repeat another time in its place,
# and tmpfs does not move it for a write through a memory map.
LOCAL = {"apfs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "ufs", "xfs", "zfs"}
REMOTE = {"ceph", "gpfs", "lustre", "nfs", "nfs4"}  # Their times come from another machine's clock.


class Stamp(NamedTuple):
    device: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class Memory(Protocol):
    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, value: bytes) -> None: ...

    def fetch(self, key: str, compute: Callable[[], bytes]) -> bytes: ...

    def close(self) -> None: ...


_record: Memory | None = None
_systems: dict[int, str] = {}  # The kind of file system, by device.
_met: dict[str, int] = {}  # The hash of the stamp that each path had when its digest was last given.


def keep_in(record: Memory | None) -> None:
    """For the whole process: an entry is a fact about a file, whoever asks. Without one, all is read."""
    global _record
    if _record:
        _record.close()
    _record = record
    _systems.clear()
    _met.clear()


def recalled(path: Path) -> str | None:
    """The digest, if it is known without reading the file."""
    if _record is None:
        return None
    try:
        if not path.is_file():  # Opening a pipe would wait for ever.
            return None
        # Opening shows that it may still be read, and makes NFS ask its server.
        with path.open("rb", buffering=0) as file:
            stamp = Stamp.of(os.fstat(file.fileno()))
    except OSError:
        return None
    _met[str(path)] = hash(stamp)
    digest = _record.get(f"digest {stamp}")
    return digest.decode() if digest else None


def digest_of_file(path: Path) -> str:
    return recalled(path) or _noted(path, lambda file: (None, hashlib.file_digest(file, "sha256")))[1]


def read_with_digest(path: Path) -> tuple[bytes, str]:
    """Bytes that are read are always hashed, whatever the record says."""
    return _noted(path, lambda file: (data := file.read(), hashlib.sha256(data)))


def is_as_met(path: Path, status: os.stat_result) -> bool:
    """Whether the path still leads to the file whose digest this run last gave for it."""
    return _met.get(str(path)) == hash(Stamp.of(status))


def _noted(path: Path, read: Callable[[BufferedReader], tuple[T, "hashlib._Hash"]]) -> tuple[T, str]:
    began = time.time()
    with path.open("rb") as file:  # By descriptor, since the path may come to name another file.
        stamp = Stamp.of(os.fstat(file.fileno()))
        is_settled = _record is not None and _settled_at(_record, path, stamp) < began and _is_saved(file)
        content, hashed = read(file)
        is_steady = stamp == Stamp.of(os.fstat(file.fileno()))
    digest = hashed.hexdigest()
    if _record:
        _met[str(path)] = hash(stamp)
        if is_steady and is_settled:
            _record.put(f"digest {stamp}", digest.encode())
    return content, digest


def _is_saved(file: BufferedReader) -> bool:
    """A write through a memory map moves the change time only if its page was saved since the last one."""
    try:
        os.fsync(file.fileno())
    except OSError:
        return False
    return True


def _settled_at(record: Memory, path: Path, stamp: Stamp) -> float:
    """From when, by this machine's clock, any edit of the file must give it another stamp."""
    # Whole seconds are those of a coarse clock, or of a disk image whose builder set every time.
    if os.name == "posix" and stamp.inode and stamp.changed_ns % 10**9:
        if stamp.device not in _systems:
            _systems[stamp.device] = _file_system(path)
        if _systems[stamp.device] in LOCAL:
            return stamp.changed_ns / 1e9 + SETTLING_SECONDS
        if _systems[stamp.device] in REMOTE:
            first_met = record.fetch(f"met {stamp}", lambda: str(time.time()).encode())
            return float(first_met) + SETTLING_SECONDS
    return float("inf")


def _file_system(path: Path) -> str:
    import psutil  # type: ignore[import-untyped]

    try:
        mounts = {Path(mount.mountpoint): str(mount.fstype) for mount in psutil.disk_partitions(all=True)}
        real = path.resolve()
    except OSError:
        return ""
    return next((mounts[place] for place in (real, *real.parents) if place in mounts), "")
