"""Inference on a real Dask scheduler with two workers, all on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import ExitStack
from itertools import count
from types import SimpleNamespace

import pytest

from visado.inference import cluster, jobs

pytestmark = pytest.mark.slow

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    from distributed import Client

    folder = tmp_path_factory.mktemp("dask")
    with ExitStack() as stack:

        def start(*arguments, **variables):
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, env=os.environ | variables))
            stack.callback(process.kill)
            return process

        def add_worker(**variables):
            return start("worker", address, "--no-nanny", "--nthreads", "1", **variables)

        def wait_for(workers):
            wait_until(lambda: len(client.nthreads()) == workers)

        start("scheduler", "--port", "0", "--scheduler-file", (file := folder / "scheduler.json"))
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        client = stack.enter_context(Client(address, set_as_default=False))
        add_worker()
        yield SimpleNamespace(address=address, add_worker=add_worker, wait_for=wait_for, client=client)


@pytest.fixture
def leaves(project):
    project.add_classifier(each=20)
    project.plan["gates"]["right"] = {"min": {"accuracy": 0.9}, "max": {"cross_entropy": 5}}
    return project


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def at_image(monkeypatch, nth, act):
    compute, calls = cluster.Cluster.compute, count(1)

    def watched(*args):
        if next(calls) == nth:
            act()
        return compute(*args)

    monkeypatch.setattr(cluster.Cluster, "compute", watched)


def assert_private(project, address):
    with zipfile.ZipFile(project.reports / "evidence.zip") as archive:
        contents = [archive.read(name) for name in archive.namelist()]
    contents += [path.read_bytes() for path in project.reports.rglob("*") if path.is_file()]
    assert not any(address.removeprefix("tcp://").encode() in content for content in contents)


def test_the_results_are_the_local_ones_even_if_a_worker_is_killed(leaves, dask, monkeypatch):
    second = dask.add_worker()
    local = leaves.run("--visado-cache", "local")
    leaves.plan["visado"]["scheduler"] = dask.address
    monkeypatch.setattr(jobs, "decode", None)  # Nothing may be decoded in this process.
    dask.wait_for(2)
    run = leaves.run("--visado-cache", "two-workers")
    assert (run.code, run.verdict["gates"]) == (0, local.verdict["gates"]), run.output
    assert all(dask.client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert_private(leaves, dask.address)

    at_image(monkeypatch, 20, second.kill)
    run = leaves.run("--visado-cache", "one-killed")
    assert (run.code, run.verdict["gates"]) == (0, local.verdict["gates"]), run.output
    assert second.wait() == -signal.SIGKILL


def test_latency_is_measured_here(leaves, dask, monkeypatch):
    leaves.plan["visado"]["scheduler"] = dask.address
    leaves.plan["gates"] = {"speed": {"check": "latency", "rounds": 12, "max": {"median_ms": 60_000}}}
    monkeypatch.setattr(cluster.Cluster, "compute", None)
    assert leaves.run().code == 0


def test_a_bad_image_is_named_as_in_a_local_run(leaves, dask):
    leaves.plan["visado"]["scheduler"] = dask.address
    (leaves.path / "leaves/red/photo-3.png").write_text("not an image")
    run = leaves.run()
    assert run.verdict["verdict"] == "INCOMPLETE"
    assert "1 of its images cannot be read" in run.output


def test_ctrl_c_does_not_wait_for_a_busy_cluster(leaves, dask, monkeypatch):
    from distributed import Event

    leaves.plan["visado"]["scheduler"] = dask.address
    dask.wait_for(1)
    free, blockers = Event("free", dask.client), []

    def block_and_interrupt():
        blockers.append(dask.client.submit(lambda: Event("free").wait(100), priority=1))
        wait_until(lambda: any(dask.client.processing().values()))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    at_image(monkeypatch, 5, block_and_interrupt)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        run = leaves.run()
        assert (run.code, run.verdict["verdict"], blockers[0].done()) == (2, "INCOMPLETE", False)
    finally:
        signal.signal(signal.SIGINT, before)
        free.set()


def test_a_worker_with_another_runtime_is_refused(leaves, dask, tmp_path):
    (record := tmp_path / "onnxruntime-0.0.1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: onnxruntime\nVersion: 0.0.1\n")
    (record / "RECORD").write_text("onnxruntime.py,,\n")
    (tmp_path / "onnxruntime.py").touch()
    dask.wait_for(1)
    odd = dask.add_worker(PYTHONPATH=str(tmp_path))
    dask.wait_for(2)
    leaves.plan["visado"]["scheduler"] = dask.address
    run = leaves.run()
    odd.kill()
    dask.wait_for(1)
    assert (run.code, run.verdict["verdict"]) == (1, "INCOMPLETE")
    assert "a Dask worker runs other versions (onnxruntime 0.0.1" in run.output


def test_an_unreachable_scheduler(leaves, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Ours, and not listening.
        address = leaves.plan["visado"]["scheduler"] = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        run = leaves.run()
    assert (run.code, run.verdict["verdict"]) == (1, "INCOMPLETE")
    assert f"no Dask scheduler answers at {address}" in run.output
    assert "Traceback" not in run.output
    assert_private(leaves, address)
