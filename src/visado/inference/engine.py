"""One pass over image files: one thread per core, through the cache, in bounded memory."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TextIO

from threadpoolctl import threadpool_limits

from visado.digests import recalled
from visado.errors import MOST_NAMED, DataError, ModelError, naming_image
from visado.images.decoding import read_hashed
from visado.images.depth import DepthUnknown
from visado.inference.budget import room_for_file
from visado.inference.cache import Cache
from visado.inference.jobs import Describe, Job, Models, OpenImage, compute_all, threads_in_batches
from visado.inference.progress import Progress
from visado.models.machine import cpu_kind, usable_cores
from visado.models.runtimes import NotLoaded

if TYPE_CHECKING:
    from visado.inference.cluster import Cluster
    from visado.plan.schema import Settings


LOOK_AHEAD = 8  # Images per thread, so that one slow image does not idle the other cores.


class Done(NamedTuple):
    case: int
    digest: str
    description: bytes
    results: list[bytes]


Outcome = Done | str  # Of one image: its results, or why it cannot be read.


class Engine:
    def __init__(self, cache_folder: Path, settings: Settings, progress: TextIO | None = None) -> None:
        # A damaged cache is deleted, so its name must not be one that a user would give a file.
        self.cache = Cache(cache_folder / "visado-outputs.sqlite")
        self.inputs = None
        if settings.input_cache_mb:
            self.inputs = Cache(cache_folder / "visado-inputs.sqlite", settings.input_cache_mb * 1e6)
        self.computed = 0  # Images that the cache could not answer for.
        self._scheduler = settings.scheduler
        self._progress = progress

    @property
    def troubles(self) -> list[str]:
        return [cache.trouble for cache in (self.cache, self.inputs) if cache and cache.trouble]

    def run(
        self,
        title: str,
        paths: Sequence[Path],
        order: Sequence[int],
        jobs: Sequence[Job],
        bits: int | None,
        reduce: Callable[[Done], Done] | None = None,
    ) -> Generator[Done, None, None]:
        """Yield the cases of `order` in turn. Unreadable images are named together, at the end."""
        unreadable = []
        with ExitStack() as stack:
            for cache in filter(None, [self.cache, self.inputs]):
                stack.enter_context(closing(cache))
            cluster = stack.enter_context(closing(self._connect())) if self._scheduler else None
            work = _Work(self, paths, jobs, stack.enter_context(closing(Models())), cluster, bits, reduce)
            threads = cluster.slots if cluster else usable_cores() + threads_in_batches(jobs)
            # Every core has an image already, and BLAS threads that wait for each other would spin.
            stack.enter_context(threadpool_limits(1, "blas"))
            pool = ThreadPoolExecutor(threads)
            stack.callback(pool.shutdown, cancel_futures=True)
            if cluster:
                stack.callback(cluster.stop_waiting)
            progress = stack.enter_context(closing(Progress(self._progress, title, len(order))))
            begun = (work.begin(pool, case) for case in order)
            for count, result in enumerate(_in_turn(begun, LOOK_AHEAD * threads), 1):
                progress.show(count)
                if isinstance(result, Done):
                    yield result
                else:
                    unreadable.append(result)
        if unreadable:
            raise _unreadable(title, sorted(unreadable))

    def cached(self, job: Job, digest: str, bits: int | None) -> bytes | None:
        """What a pass on this machine has kept of one image."""
        with closing(self.cache):
            return self.cache.get_all([_entry(job.key(cpu_kind()), digest, bits)])[0]

    def _connect(self) -> Cluster:
        from visado.inference.cluster import Cluster

        assert self._scheduler
        return Cluster(self._scheduler)


class _Work:
    """What a pass does for one image."""

    def __init__(
        self,
        engine: Engine,
        paths: Sequence[Path],
        asked: Sequence[Job],
        models: Models,
        cluster: Cluster | None,
        bits: int | None,
        reduce: Callable[[Done], Done] | None,
    ) -> None:
        self._engine, self._paths, self._models = engine, paths, models
        self._cluster, self._bits, self._reduce = cluster, bits, reduce
        self._jobs: list[Job] = [Describe(), *asked]
        self._keys = [cluster.key(job) if cluster else job.key(cpu_kind()) for job in self._jobs]

    def begin(self, pool: Executor, case: int) -> Done | Future[Outcome]:
        """Handing an image to a thread costs more than looking it up."""
        done = self._recall(case)
        return done if done and not self._reduce else pool.submit(self._finish, case, done)

    def _recall(self, case: int) -> Done | None:
        if None in self._keys or (digest := recalled(self._paths[case])) is None:
            return None
        found = self._engine.cache.get_all(self._entries(digest))
        return None if None in found else _done(case, digest, found)

    def _finish(self, case: int, done: Done | None) -> Outcome:
        path = self._paths[case]
        try:
            with room_for_file(path):
                done = done or self._read(case)
                return self._reduce(done) if self._reduce else done
        except (NotLoaded, DepthUnknown):
            raise
        except DataError as error:
            return f"{path}: {error}"
        except ModelError as error:
            raise naming_image(path, error) from None

    def _read(self, case: int) -> Done:
        """Results are filed under the hash of the bytes that gave them, never under a recalled digest."""
        engine, path = self._engine, self._paths[case]
        data, digest = read_hashed(path)
        found = engine.cache.get_all(entries := self._entries(digest))
        if missing := [n for n, value in enumerate(found) if value is None]:
            engine.computed += 1
            todo = [self._jobs[n] for n in missing]
            if self._cluster:
                computed = self._cluster.compute(path, digest, todo, self._bits)
            else:
                file = OpenImage(data, digest, engine.inputs, found[0], self._bits)
                computed = compute_all(file, todo, self._models)
            for n, value in zip(missing, computed, strict=True):
                found[n] = value
                if entry := entries[n]:
                    engine.cache.put(entry, value)
        return _done(case, digest, found)

    def _entries(self, digest: str) -> list[str | None]:
        return [_entry(key, digest, self._bits) for key in self._keys]


def _entry(key: str | None, digest: str, bits: int | None) -> str | None:
    return key and f"{key}{bits}:{digest}"


def _done(case: int, digest: str, found: Sequence[bytes | None]) -> Done:
    description, *results = (value for value in found if value is not None)
    return Done(case, digest, description, results)


def _in_turn(begun: Iterable[Outcome | Future[Outcome]], most: int) -> Iterator[Outcome]:
    """Like `Executor.map`, but it looks only a little ahead, so that a run can stop at once."""
    ahead: deque[Outcome | Future[Outcome]] = deque()
    for item in begun:
        ahead.append(item)
        if len(ahead) > most:
            yield _awaited(ahead.popleft())
    yield from map(_awaited, ahead)


def _awaited(item: Outcome | Future[Outcome]) -> Outcome:
    return item.result() if isinstance(item, Future) else item


def _unreadable(title: str, faults: list[str]) -> DataError:
    rest = [f"and {len(faults) - MOST_NAMED} more"] if len(faults) > MOST_NAMED else []
    what = f"{title}: {len(faults)} of its images cannot be read"
    return DataError(
        "\n  ".join([f"{what}. Replace them, or list them under `exclude`:", *faults[:MOST_NAMED], *rest]),
        public=f"{what}. The terminal names them.",
    )
