"""Runs the jobs of a pass on a dask.distributed cluster that shares the data path."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from visado.data.images import read_bytes
from visado.errors import DataError, ModelError, VisadoError
from visado.inference.jobs import Job, Models, Predict, Subject, compute_all, model_identity, software
from visado.inference.machine import cpu_kind

CONNECT_SECONDS = 10
WORKER_SECONDS = 30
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
        self._versions = _versions()
        try:
            self._require_workers()
            self._client.run(_require_versions, self._versions)
            self.cpu_kind = " | ".join(sorted(set(self._client.run(cpu_kind).values())))
        except ImportError as error:
            self.close()
            raise VisadoError(
                f"a Dask worker lacks a package ({error}); install visado there", PUBLIC
            ) from None
        except VisadoError:
            self.close()
            raise
        self.slots = 2 * sum(self._client.nthreads().values())  # Keeps a task waiting at every thread.

    def compute(self, path: Path, digest: str, jobs: Sequence[Job]) -> list[bytes]:
        from distributed import KilledWorker

        task = self._client.submit(_on_worker, _Task(path, digest, jobs, self._versions), pure=False)
        while True:
            try:
                return task.result(timeout=WORKER_SECONDS)
            except TimeoutError:
                self._require_workers()
            except (KilledWorker, OSError, CancelledError) as error:
                raise VisadoError(f"the cluster gave no result for {path}: {error!r}", PUBLIC) from None

    def close(self) -> None:
        self._client.close()

    def _require_workers(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except OSError:
            raise VisadoError("the Dask scheduler has no worker; start `dask worker`", PUBLIC) from None


@dataclass
class _Task:
    """One opaque argument, so that Dask does not look for a graph in it."""

    path: Path
    digest: str
    jobs: Sequence[Job]
    versions: list[str]


@cache
def _versions() -> list[str]:
    runtimes = [found for name in ("onnxruntime", "onnxruntime-gpu") for found in distributions(name=name)]
    return [f"{found.name} {found.version}" for found in runtimes] + software()


def _require_versions(expected: list[str]) -> None:
    if _versions() != expected:
        raise VisadoError(
            f"a Dask worker runs other versions ({', '.join(_versions())}) than this machine "
            f"({', '.join(expected)}); install the same runtime, visado and image libraries on both",
            PUBLIC,
        )


def _on_worker(task: _Task) -> list[bytes]:
    _require_versions(task.versions)  # A worker may have joined since the run began.
    wanted = [job for job in task.jobs if isinstance(job, Predict)]
    for job in wanted:
        if job.identity not in _worker_models and model_identity(job.as_run) != job.identity:
            raise ModelError(f"a Dask worker has another model or runtime for {job.spec.path}", PUBLIC)
    data = read_bytes(task.path)
    if hashlib.sha256(data).hexdigest() != task.digest:
        raise DataError("a Dask worker sees other bytes at this path; workers must share the data folder")
    for stale in list(_worker_models)[:-MOST_MODELS]:
        _worker_models.pop(stale, None)
    return compute_all(Subject(data, task.digest, None, None), task.jobs, _worker_models)
