"""Runs the jobs of a pass on a dask.distributed cluster that shares the data path."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from visado.errors import DataError, ModelError, VisadoError
from visado.images.decoding import read_hashed
from visado.inference.jobs import Job, Models, OpenImage, Predict, compute_all, model_identity, software
from visado.models.devices import ON_CPU
from visado.models.machine import cpu_kind
from visado.versions import version_of

CONNECT_SECONDS = 10
WORKER_SECONDS = 30
POLL_SECONDS = 0.5
MOST_MODELS = 8  # Kept loaded on a worker, which outlives runs.
PUBLIC = "The cluster could not be used. The terminal gives the details."

_worker_models = Models()


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise VisadoError("`scheduler` needs Dask: install pytest-visado[dask]", PUBLIC) from None
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise VisadoError(
                f"no Dask scheduler answers at {address} ({error}); start one or remove `scheduler`", PUBLIC
            ) from None
        self._stopped = threading.Event()
        with ExitStack() as on_failure, _cluster_faults():
            on_failure.callback(self.close)
            self._require_workers()
            self._client.run(_require_versions, _versions())
            self._cpu_kinds = sorted(set(self._client.run(cpu_kind).values()))
            self.slots = 2 * max(sum(self._client.nthreads().values()), 1)  # A task waits at every thread.
            on_failure.pop_all()

    def key(self, job: Job) -> str | None:
        """The workers' GPUs are not known here, so nothing that they compute is kept."""
        if isinstance(job, Predict) and not set(job.as_run.providers) <= ON_CPU:
            return None
        return job.key(" | ".join(self._cpu_kinds))

    def compute(self, path: Path, digest: str, jobs: Sequence[Job], bits: int | None) -> list[bytes]:
        task, done = _Task(path, digest, jobs, bits, _versions(), self._cpu_kinds), threading.Event()
        with _cluster_faults():
            future = self._client.submit(_on_worker, task, pure=False)
            future.add_done_callback(lambda _: done.set())
            while not done.wait(POLL_SECONDS):
                self._require_workers()
                if self._stopped.is_set():
                    raise CancelledError
            return future.result()

    def stop_waiting(self) -> None:
        """Release the threads in `compute`, so that Ctrl-C need not wait for a busy cluster."""
        self._stopped.set()

    def close(self) -> None:
        self._client.close()

    def _require_workers(self) -> None:
        deadline = time.monotonic() + WORKER_SECONDS
        while not self._client.nthreads() and not self._stopped.wait(POLL_SECONDS):
            if time.monotonic() > deadline:
                raise VisadoError("the Dask scheduler has no worker; start `dask worker`", PUBLIC)


@contextmanager
def _cluster_faults() -> Iterator[None]:
    try:
        yield
    except VisadoError:
        raise
    except ImportError as error:
        raise VisadoError(f"a Dask worker lacks a package ({error}); install visado there", PUBLIC) from None
    except Exception as error:  # Dask's exceptions share no base class.
        raise VisadoError(f"the Dask cluster failed ({error!r}); see its logs", PUBLIC) from None


@dataclass
class _Task:
    """One opaque argument, so that Dask does not look for a graph in it."""

    path: Path
    digest: str
    jobs: Sequence[Job]
    bits: int | None
    versions: list[str]
    cpu_kinds: list[str]


def _versions() -> list[str]:
    return [version_of("onnxruntime") or "no onnxruntime", *software()]


def _require_versions(expected: list[str]) -> None:
    if _versions() != expected:
        raise VisadoError(
            f"a Dask worker runs other versions ({', '.join(_versions())}) than this machine "
            f"({', '.join(expected)}); install the same runtime, visado and image libraries on both",
            PUBLIC,
        )


def _on_worker(task: _Task) -> list[bytes]:
    _require_versions(task.versions)  # A worker may have joined since the run began.
    if cpu_kind() not in task.cpu_kinds:  # They are part of the cache key.
        raise VisadoError("a Dask worker with another kind of CPU joined during the run; run again", PUBLIC)
    wanted = [job for job in task.jobs if isinstance(job, Predict)]
    for job in wanted:
        if job.identity not in _worker_models and model_identity(job.as_run) != job.identity:
            raise ModelError(f"a Dask worker has another model or runtime for {job.as_run.path}", PUBLIC)
    data, digest = read_hashed(task.path)
    if digest != task.digest:
        raise DataError("a Dask worker sees other bytes at this path; workers must share the data folder")
    for stale in list(_worker_models)[:-MOST_MODELS]:
        _worker_models.pop(stale, None)
    return compute_all(OpenImage(data, task.digest, None, None, task.bits), task.jobs, _worker_models)
