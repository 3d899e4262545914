"""One pass over image files: one thread per core, through the cache, in bounded memory."""

from __future__ import annotations

import hashlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TextIO, TypeVar

from threadpoolctl import threadpool_limits

from visado.errors import DataError, ModelError
from visado.images.decoding import read_bytes
from visado.images.depth import DepthUnknown
from visado.inference.budget import room_for_file
from visado.inference.cache import Cache
from visado.inference.jobs import Describe, Job, Models, Subject, compute_all
from visado.inference.progress import Progress
from visado.models.machine import cpu_kind, usable_cores
from visado.models.runtimes import NotLoaded

if TYPE_CHECKING:
    from visado.inference.cluster import Cluster
    from visado.plan.schema import Settings

A = TypeVar("A")
B = TypeVar("B")

MOST_NAMED = 200
LOOK_AHEAD = 8  # Images per thread, so that one slow image does not idle the other cores.


class Done(NamedTuple):
    case: int
    digest: str
    description: bytes
    results: list[bytes]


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
        reduce: Callable[[Done], Done] = lambda done: done,
    ) -> Generator[Done, None, None]:
        """Yield the cases of `order` in turn. Unreadable images are named together, at the end."""
        unreadable = []
        with ExitStack() as stack:
            for cache in filter(None, [self.cache, self.inputs]):
                stack.enter_context(closing(cache))
            cluster = stack.enter_context(closing(self._connect())) if self._scheduler else None
            work = self._worker(paths, jobs, stack.enter_context(closing(Models())), cluster, bits, reduce)
            threads = cluster.slots if cluster else usable_cores()
            # Every core has an image already, and BLAS threads that wait for each other would spin.
            stack.enter_context(threadpool_limits(1, "blas"))
            pool = ThreadPoolExecutor(threads)
            stack.callback(pool.shutdown, cancel_futures=True)
            if cluster:
                stack.callback(cluster.stop_waiting)
            progress = stack.enter_context(closing(Progress(self._progress, title, len(order))))
            for count, result in enumerate(_map_lazily(pool, work, order, LOOK_AHEAD * threads), 1):
                progress.show(count)
                if isinstance(result, Done):
                    yield result
                else:
                    unreadable.append(result)
        if unreadable:
            raise _unreadable(title, sorted(unreadable))

    def _connect(self) -> Cluster:
        from visado.inference.cluster import Cluster

        assert self._scheduler
        return Cluster(self._scheduler)

    def _worker(
        self,
        paths: Sequence[Path],
        asked: Sequence[Job],
        models: Models,
        cluster: Cluster | None,
        bits: int | None,
        reduce: Callable[[Done], Done],
    ) -> Callable[[int], Done | str]:
        jobs: list[Job] = [Describe(), *asked]
        keys = [job.key(cluster.cpu_kind if cluster else cpu_kind()) for job in jobs]

        def complete(case: int) -> Done:
            data = read_bytes(paths[case])
            digest = hashlib.sha256(data).hexdigest()
            entries = [key and f"{key}{bits}:{digest}" for key in keys]
            found = [self.cache.get(entry) if entry else None for entry in entries]
            if missing := [n for n, value in enumerate(found) if value is None]:
                self.computed += 1
                todo = [jobs[n] for n in missing]
                if cluster:
                    computed = cluster.compute(paths[case], digest, todo, bits)
                else:
                    computed = compute_all(Subject(data, digest, self.inputs, found[0], bits), todo, models)
                for n, value in zip(missing, computed, strict=True):
                    found[n] = value
                    if entry := entries[n]:
                        self.cache.put(entry, value)
            description, *results = (value for value in found if value is not None)
            return Done(case, digest, description, results)

        def work(case: int) -> Done | str:
            try:
                with room_for_file(paths[case]):
                    return reduce(complete(case))
            except (NotLoaded, DepthUnknown):
                raise
            except DataError as error:
                return f"{paths[case]}: {error}"
            except ModelError as error:
                raise ModelError(f"{error}\n  on {paths[case]}", error.public) from None

        return work


def _map_lazily(pool: Executor, work: Callable[[A], B], items: Iterable[A], most: int) -> Iterator[B]:
    """Like `Executor.map`, but it looks only a little ahead, so that a run can stop at once."""
    ahead: deque[Future[B]] = deque()
    for item in items:
        ahead.append(pool.submit(work, item))
        if len(ahead) > most:
            yield ahead.popleft().result()
    while ahead:
        yield ahead.popleft().result()


def _unreadable(title: str, faults: list[str]) -> DataError:
    rest = [f"and {len(faults) - MOST_NAMED} more"] if len(faults) > MOST_NAMED else []
    what = f"{title}: {len(faults)} of its images cannot be read"
    return DataError(
        "\n  ".join([f"{what}. Replace them, or list them under `exclude`:", *faults[:MOST_NAMED], *rest]),
        public=f"{what}. The terminal names them.",
    )
