"""A recorded digest stands in for reading a file only where no edit can have gone unseen."""

import hashlib
import mmap
import os
import time
from types import SimpleNamespace

import psutil
import pytest
from PIL import Image

from visado import digests
from visado.digests import digest_of_file, read_with_digest, recalled
from visado.inference.cache import Cache
from visado.inference.engine import Engine
from visado.plan.schema import Settings

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows keeps no change time")
TICK = 0.03  # Seconds; longer than a tick of the file system's clock.


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def mount(monkeypatch, **kinds):
    mounts = [SimpleNamespace(mountpoint=str(place), fstype=kind) for kind, place in kinds.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)


@pytest.fixture
def clock(monkeypatch):
    """This machine's clock, which starts a minute after the files' own."""
    clock = SimpleNamespace(ahead=60, time=lambda: time.time() + clock.ahead)
    monkeypatch.setattr(digests, "time", clock)
    return clock


@pytest.fixture
def record(tmp_path, monkeypatch, clock):
    mount(monkeypatch, ext4="/")
    digests.keep_in(record := Cache(tmp_path / "digests.sqlite"))
    yield record
    digests.keep_in(None)


@pytest.fixture
def file(tmp_path, record):
    (path := tmp_path / "file").write_bytes(b"first")
    time.sleep(TICK)
    return path


def disguise(path, status):
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def edit(path):
    status = path.stat()
    path.write_bytes(b"other")
    disguise(path, status)


def swap(path):
    (other := path.with_name("other")).write_bytes(b"other")
    disguise(other, path.stat())
    other.replace(path)


def test_a_settled_file_is_recalled_by_the_next_run(file, record):
    assert recalled(file) is None
    assert read_with_digest(file) == (b"first", sha256(b"first"))
    digests.keep_in(Cache(record.file))
    assert recalled(file) == sha256(b"first")
    digests.keep_in(None)
    assert recalled(file) is None


@pytest.mark.parametrize("change", [edit, swap])
def test_a_change_that_restores_size_and_modification_time_is_seen(file, change):
    before = file.stat()
    assert digest_of_file(file) == recalled(file) == sha256(b"first")
    change(file)
    assert (file.stat().st_size, file.stat().st_mtime_ns) == (before.st_size, before.st_mtime_ns)
    assert digest_of_file(file) == sha256(b"other")


def test_a_retargeted_link_gives_its_new_target(file):
    (other := file.with_name("other")).write_bytes(b"other")
    disguise(other, file.stat())
    (link := file.with_name("link")).symlink_to(file)
    assert digest_of_file(link) == recalled(link) == sha256(b"first")
    link.unlink()
    link.symlink_to(other)
    assert not digests.is_as_met(link, link.stat())
    assert digest_of_file(link) == sha256(b"other")


@pytest.mark.parametrize("ahead", [-3600, 0, 1])
def test_a_file_written_close_to_its_reading_or_in_the_future_is_read_again(file, clock, ahead):
    clock.ahead = ahead - (time.time() - file.stat().st_ctime)
    digest_of_file(file)
    clock.ahead = 60
    assert recalled(file) is None
    assert digest_of_file(file) == recalled(file)


def test_a_file_edited_while_it_is_read_is_not_recorded(file, record, monkeypatch):
    stamp, real = digests.Stamp.of(file.stat()), hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: edit(file) or real(*given))
    digest_of_file(file)
    assert recalled(file) is None
    assert record.get(f"digest {stamp}") is None


@pytest.mark.parametrize("kind", ["vfat", "exfat", "fuseblk", "fuse.sshfs", "cifs", "9p", "squashfs", "new"])
def test_only_file_systems_known_to_keep_a_change_time_are_trusted(file, monkeypatch, kind):
    mount(monkeypatch, ext4="/", **{kind: file.parent.resolve()})
    assert digest_of_file(file) == digest_of_file(file) == sha256(b"first")
    assert recalled(file) is None


@pytest.mark.parametrize("fault", [{"inode": 0}, {"changed_ns": 0}, {"changed_ns": 1_700_000_000 * 10**9}])
def test_a_stamp_without_an_inode_or_a_fine_change_time_is_not_trusted(file, monkeypatch, fault):
    real = digests.Stamp.of
    monkeypatch.setattr(digests.Stamp, "of", lambda status: real(status)._replace(**fault))
    digest_of_file(file)
    assert recalled(file) is None


def test_windows_trusts_nothing(file, monkeypatch):
    monkeypatch.setattr(digests, "os", SimpleNamespace(name="nt", fstat=os.fstat))
    digest_of_file(file)
    assert recalled(file) is None


def test_a_servers_clock_is_never_compared_with_this_machines(file, monkeypatch, clock):
    mount(monkeypatch, nfs4="/")
    clock.ahead = 86_400  # A file written just now looks a day old.
    digest_of_file(file)
    assert recalled(file) is None
    clock.ahead += 3
    assert digest_of_file(file) == recalled(file)


def test_a_missing_file_or_a_pipe_is_not_recalled(file):
    digest_of_file(file)
    file.unlink()
    assert recalled(file) is None
    os.mkfifo(file)
    assert recalled(file) is None


class Content:
    def __init__(self, name):
        self.name = name

    def key(self, cpu):
        return self.name

    def compute(self, subject, models):
        return subject.data


def test_a_pass_files_results_under_the_hash_of_what_it_read(tmp_path, record):
    paths = [tmp_path / "a.png", tmp_path / "b.png"]
    for shade, path in enumerate(paths):
        Image.new("L", (8, 8), shade).save(path)
    engine = Engine(tmp_path, Settings())

    def run(job):
        (done,) = engine.run("d", paths, [0], [Content(job)], None)
        return done.digest, done.results

    first, second = ((sha256(path.read_bytes()), [path.read_bytes()]) for path in paths)
    list(engine.run("d", paths, [1], [Content("old")], None))
    record.put(f"digest {digests.Stamp.of(paths[0].stat())}", second[0].encode())
    assert run("old") == second  # The record is believed, so the file is not read.
    assert run("new") == first
    assert run("old") == first


def test_a_second_write_through_an_open_memory_map_is_seen(tmp_path, clock):
    """On the real file system, since it is the kernel that decides when the change time moves."""
    (path := tmp_path / "file").write_bytes(b"first")
    digests.keep_in(Cache(tmp_path / "digests.sqlite"))
    try:
        with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            mapped[:] = b"other"
            time.sleep(TICK)
            assert digest_of_file(path) == sha256(b"other")
            mapped[:] = b"third"
        assert digest_of_file(path) == sha256(b"third")
    finally:
        digests.keep_in(None)
