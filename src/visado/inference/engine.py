"""One pass over image files: one thread per core, through the cache, in bounded memory."""

from __future__ import annotations

import hashlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TextIO, TypeVar

from tqdm import tqdm

from visado.data.images import read_bytes
from visado.errors import DataError, ModelError
from visado.inference.cache import Cache
from visado.inference.jobs import Describe, Job, Models, Subject, compute_all
from visado.inference.machine import cpu_kind, usable_cores

if TYPE_CHECKING:
    from visado.inference.cluster import Cluster
    from visado.plan.schema import Settings

A = TypeVar("A")
B = TypeVar("B")

MOST_NAMED = 200


class Done(NamedTuple):
    case: int
    digest: str
    description: bytes
    results: list[bytes]


class Engine:
    def __init__(self, cache_folder: Path, settings: Settings, progress: TextIO | None = None) -> None:
        self.cache = Cache(cache_folder / "outputs.sqlite")
        self.inputs = None
        if settings.input_cache_mb:
            self.inputs = Cache(cache_folder / "inputs.sqlite", settings.input_cache_mb * 1e6)
        self.computed = 0  # Images that the cache could not answer for.
        self._scheduler = settings.scheduler
        self._progress = progress

    def run(
        self, title: str, paths: Sequence[Path], order: Sequence[int], jobs: Sequence[Job]
    ) -> Generator[Done, None, None]:
        """Yield the cases of `order` in turn. Unreadable images are named together, at the end."""
        unreadable = []
        with ExitStack() as stack:
            for cache in filter(None, [self.cache, self.inputs]):
                stack.enter_context(closing(cache))
            cluster = stack.enter_context(closing(self._connect())) if self._scheduler else None
            work = self._worker(paths, jobs, stack.enter_context(closing(Models())), cluster)
            threads = cluster.slots if cluster else usable_cores()
            results = stack.enter_context(closing(_in_threads(work, order, threads)))
            for result in stack.enter_context(self._bar(results, title, len(order))):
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
        self, paths: Sequence[Path], asked: Sequence[Job], models: Models, cluster: Cluster | None
    ) -> Callable[[int], Done | str]:
        jobs: list[Job] = [Describe(), *asked]
        keys = [job.key(cluster.cpu_kind if cluster else cpu_kind()) for job in jobs]

        def complete(case: int) -> Done:
            data = read_bytes(paths[case])
            digest = hashlib.sha256(data).hexdigest()
            found = [self.cache.get(key + digest) for key in keys]
            if missing := [n for n, value in enumerate(found) if value is None]:
                self.computed += 1
                todo = [jobs[n] for n in missing]
                if cluster:
                    computed = cluster.compute(paths[case], digest, todo)
                else:
                    computed = compute_all(Subject(data, digest, self.inputs, found[0]), todo, models)
                for n, value in zip(missing, computed, strict=True):
                    found[n] = value
                    self.cache.put(keys[n] + digest, value)
            description, *results = (value for value in found if value is not None)
            return Done(case, digest, description, results)

        def work(case: int) -> Done | str:
            try:
                return complete(case)
            except DataError as error:
                return f"{paths[case]}: {error}"
            except ModelError as error:
                raise ModelError(f"{error}\n  on {paths[case]}", error.public) from None

        return work

    def _bar(self, results: Iterable[A], title: str, total: int) -> tqdm[A]:
        # A CI log gets a line now and then; a terminal gets a live bar.
        pause = 0.2 if self._progress and self._progress.isatty() else 15
        return tqdm(
            results,
            desc=title,
            total=total,
            unit=" images",
            file=self._progress,
            disable=self._progress is None,
            leave=False,
            delay=pause,
            mininterval=pause,
        )


def _in_threads(work: Callable[[A], B], items: Iterable[A], threads: int) -> Generator[B, None, None]:
    """Like `Executor.map`, but it looks only a little ahead, so that a run can stop at once."""
    pool = ThreadPoolExecutor(threads)
    ahead: deque[Future[B]] = deque()
    try:
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > 8 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _unreadable(title: str, faults: list[str]) -> DataError:
    rest = [f"and {len(faults) - MOST_NAMED} more"] if len(faults) > MOST_NAMED else []
    what = f"{title}: {len(faults)} of its images cannot be read"
    return DataError(
        "\n  ".join([f"{what}. Replace them, or list them under `exclude`:", *faults[:MOST_NAMED], *rest]),
        public=f"{what}. The terminal names them.",
    )
