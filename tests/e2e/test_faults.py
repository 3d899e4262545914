"""Bad images, Ctrl-C, kills, full disks and runs side by side. The next run is always as a clean one."""

import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from kit import save_colour_classifier

from visado.cli import main
from visado.inference import engine, jobs

IMAGES = 120
HOUSEKEEPING = {"verdict.json", ".gitignore", ".visado-lock", ".visado-written"}
OLD_TITLE = "The older release"
PYTEST = [sys.executable, "-m", "pytest", "-q"]
# Kills the process at the nth inference.
KILLER = """
import itertools, os, signal
from visado.inference import cache, jobs

cache.SAVE_EVERY_SECONDS = 0
real, calls = jobs.Predict.compute, itertools.count(1)

def deadly(*args):
    if next(calls) == {nth}:
        os.kill(os.getpid(), signal.SIGKILL)
    return real(*args)

def pytest_collection_finish():
    jobs.Predict.compute = deadly
"""


@pytest.fixture
def leaves(project, monkeypatch):
    """An older PASS in the reports and an empty cache. `clean` holds the figures of an undisturbed run."""
    project.add_classifier(each=IMAGES // 3)
    project.plan["gates"]["right"] = {"min": {"accuracy": 0.9}, "max": {"cross_entropy": 5}}
    project.plan["visado"]["title"] = OLD_TITLE
    project.clean, project.clean_files = project.run().verdict["gates"], files_in(project.reports)
    shutil.rmtree(project.path / ".visado")
    del project.plan["visado"]["title"]
    project.save()
    project.inferred, project.on_inference, compute = [], {}, jobs.Predict.compute
    calls = count(1)

    def watched(*args):
        project.inferred.append(1)
        project.on_inference.get(next(calls), lambda: None)()
        return compute(*args)

    monkeypatch.setattr(jobs.Predict, "compute", watched)
    return project


def files_in(reports):
    paths = (path for path in reports.rglob("*") if "previous" not in path.relative_to(reports).parts)
    return {path for path in paths if path.is_file()}


def assert_incomplete(project):
    assert json.loads((project.reports / "verdict.json").read_text())["verdict"] == "INCOMPLETE"
    assert not any(OLD_TITLE.encode() in path.read_bytes() for path in files_in(project.reports))


def assert_recovers(project):
    """Gives the number of images that the next run had to infer."""
    project.inferred.clear()
    run = project.run()
    assert (run.code, run.verdict["gates"]) == (0, project.clean), run.output
    assert files_in(project.reports) == project.clean_files
    assert main(["verify"]) == 0
    return len(project.inferred)


def test_missing_corrupt_and_truncated_images_are_named_in_one_message(leaves):
    images = leaves.path / "leaves"
    rows = [(path.relative_to(images), path.parent.name) for path in sorted(images.rglob("*.png"))]
    leaves.plan["datasets"]["leaves"] |= {
        "labels": leaves.write_csv("labels.csv", ["id", "label"], rows),
        "exclude": {"red/photo-9.png": "blurred"},
    }
    for name in ("green/photo-2.png", "red/photo-9.png", "red/unlisted.png"):
        (images / name).write_text("not an image")
    (images / "blue/photo-3.png").write_bytes((images / "blue/photo-3.png").read_bytes()[:-500])
    faulty = ["green/photo-2.png", "blue/photo-3.png"]
    for missing in ([], ["red/photo-1.png"]):
        for name in missing:
            (images / name).unlink()
        run = leaves.run("-rN")
        assert run.code == 1
        assert [run.output.count(name) for name in faulty + missing] == [1] * len(faulty + missing)
        assert "photo-9" not in run.output
        assert "unlisted" not in run.output
        assert_incomplete(leaves)
        public = (path for path in files_in(leaves.reports) if path.parent.name != "private")
        assert not any(b"photo-" in path.read_bytes() for path in public)


def test_ctrl_c_stops_the_pass_and_keeps_its_work(leaves, monkeypatch):
    monkeypatch.setattr(engine, "usable_cores", lambda: 2)
    leaves.on_inference[30] = lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        run = leaves.run()
    finally:
        signal.signal(signal.SIGINT, before)
    done = len(leaves.inferred)
    assert (run.code, run.output.splitlines()[-1][:19]) == (2, "visado: INCOMPLETE.")
    assert done < IMAGES / 2
    assert_incomplete(leaves)
    assert assert_recovers(leaves) == IMAGES - done


def test_a_model_replaced_during_the_pass_is_not_judged_or_cached(leaves):
    model = leaves.path / "model.onnx"
    save_colour_classifier(other := leaves.path / "other.onnx", 11 * np.eye(3))
    leaves.on_inference[1] = lambda: other.replace(model)
    run = leaves.run()
    assert run.code == 1
    assert "changed during the run" in run.output
    assert_incomplete(leaves)
    save_colour_classifier(model)
    assert_recovers(leaves)


def test_a_model_replaced_between_tests_does_not_pass_under_the_old_hash(leaves):
    save_colour_classifier(leaves.path / "other.onnx", 11 * np.eye(3))
    leaves.pytester.makeconftest(
        "import os\ndef pytest_runtestloop(): os.replace('other.onnx', 'model.onnx')"
    )
    run = leaves.run()
    assert run.code == 1
    assert "replaced during the run" in run.output
    assert_incomplete(leaves)


OVERWRITER = """
import pathlib
image = pathlib.Path("leaves/red/photo-0.png")

def pytest_runtest_protocol(nextitem):
    if nextitem is None:
        image.write_bytes(image.with_name("photo-1.png").read_bytes())
"""


def test_an_image_overwritten_between_two_gates_forbids_a_pass(leaves):
    leaves.plan["gates"]["again"] = {"min": {"macro_f1": 0.5}}
    leaves.pytester.makeconftest(OVERWRITER)
    run = leaves.run()
    assert (run.code, run.verdict["problems"]) == (1, ["An image file was replaced during the run."])
    assert "photo-0.png is no longer" in run.output
    assert_incomplete(leaves)


SWAPPER = """
import pathlib
originals = {path: path.read_bytes() for path in pathlib.Path("leaves").rglob("*.png")}

def write(suffix):
    for path, data in originals.items():
        path.write_bytes(data + suffix)

def pytest_runtest_protocol(item): write(b"0" * ("later" in item.name))
def pytest_sessionfinish(): write(b"")
"""


@pytest.mark.parametrize(
    "gate",
    [
        {"check": "latency", "rounds": 12, "max": {"median_ms": 60_000}},
        {
            "check": "robustness",
            "images": 10,
            "perturbations": {"brightness": 0.9},
            "max": {"flip_rate": 0.9},
        },
    ],
    ids=["latency", "robustness"],
)
def test_a_gate_never_judges_other_images_than_the_archive_names(leaves, gate):
    leaves.plan["gates"]["later"] = gate
    leaves.pytester.makeconftest(SWAPPER)
    run = leaves.run()
    assert (run.code, "was replaced during the run" in run.output) == (1, True), run.output
    assert_incomplete(leaves)


@pytest.mark.parametrize("name", ["report.html", "evidence.zip", "summary.md", "verdict.json"])
def test_a_report_that_cannot_be_written_whole_is_withdrawn(leaves, monkeypatch, name):
    replace = Path.replace

    def no_space(source, target):
        if source.name == f".{name}.visado-partial" and source.stat().st_size > 100:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", no_space)
        run = leaves.run()
    assert (run.code, run.output.splitlines()[-1][:19]) == (1, "visado: INCOMPLETE.")
    assert "No space left" in run.output
    assert {path.name for path in files_in(leaves.reports)} <= HOUSEKEEPING
    assert_incomplete(leaves)
    assert assert_recovers(leaves) == 0


def run_with_mount(project, mount, then="true"):
    """Run pytest in a mount namespace of its own."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "sh", "-c", mount]).returncode:
        pytest.skip("this system allows no private mounts")
    script = f'{mount} && "$@"; code=$?; {then}; exit $code'
    return project.pytester.run("unshare", "-rm", "sh", "-c", script, "sh", *PYTEST)


@pytest.mark.slow
def test_a_full_disk_for_the_reports(leaves):
    leaves.pytester.mkdir("left")
    result = run_with_mount(leaves, "mount -t tmpfs -o size=48k tmpfs reports", then="cp -r reports/. left")
    assert (result.ret, result.outlines[-1][:19]) == (1, "visado: INCOMPLETE.")
    assert "No space left" in result.stdout.str()
    assert {path.name for path in files_in(leaves.path / "left")} <= HOUSEKEEPING
    assert assert_recovers(leaves) == 0


@pytest.mark.slow
@pytest.mark.parametrize("options", ["size=16k", "ro"])
def test_a_full_or_read_only_disk_for_the_cache(leaves, options):
    leaves.pytester.mkdir(".visado")
    result = run_with_mount(leaves, f"mount -t tmpfs -o {options} tmpfs .visado")
    assert result.ret == 0
    assert "could not be used" in result.stdout.str()
    assert json.loads((leaves.reports / "verdict.json").read_text())["gates"] == leaves.clean


@pytest.mark.slow
def test_a_read_only_cache_still_answers(leaves):
    leaves.run()
    leaves.pytester.makeconftest("from visado.inference import jobs\ndel jobs.Predict.compute")
    result = run_with_mount(leaves, "mount --bind .visado .visado && mount -o remount,bind,ro .visado")
    assert result.ret == 0
    assert "could not be used" not in result.stdout.str()


@pytest.mark.slow
@pytest.mark.parametrize("nth", random.Random(0).sample(range(40, IMAGES), 2))
def test_a_killed_run_resumes(leaves, nth):
    killer = leaves.pytester.makeconftest(KILLER.format(nth=nth))
    assert leaves.pytester.run(*PYTEST).ret == -signal.SIGKILL
    assert_incomplete(leaves)
    killer.unlink()
    assert assert_recovers(leaves) < IMAGES


@pytest.mark.slow
def test_two_runs_at_once(leaves):
    runs = [subprocess.Popen(PYTEST, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    for run in runs:
        output = run.communicate()[0]
        assert run.returncode == 0, output
        assert "could not be" not in output
    assert main(["verify"]) == 0
    assert assert_recovers(leaves) == 0
