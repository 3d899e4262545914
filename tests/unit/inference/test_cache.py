"""One pass feeds everything, lasts on disk, and is repeated exactly when its result could differ."""

import io
import os
import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from itertools import count

import cv2
import numpy as np
import onnx
import pytest
from kit import save_colour_classifier

from visado.inference import engine, jobs, progress
from visado.inference.cache import Cache
from visado.models import machine, pipeline

IMAGES = 12
OTHER_WEIGHTS = 11 * np.eye(3) - 5


@pytest.fixture
def leaves(project, monkeypatch):
    """`leaves.work()` runs the plan, and gives how many images were decoded and how many inferred."""
    project.add_classifier(each=IMAGES // 3)
    project.plan["visado"]["diagnose"] = False
    project.plan["gates"]["right"] = {"min": {"accuracy": 0.5}, "max": {"cross_entropy": 5}}
    calls = []

    def counting(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: (calls.append(name), real(*args))[1])

    def work(*arguments):
        calls.clear()
        project.last = project.run(*arguments)
        assert project.last.verdict["verdict"] != "INCOMPLETE", project.last.output
        return Counter(calls)["decode"], Counter(calls)["compute"]

    counting(jobs, "decode")
    counting(jobs.Predict, "compute")
    project.work = work
    return project


def figures(run):
    return [(e["metric"], e["estimate"], e["low"], e["high"]) for e in run.verdict["gates"]]


def test_floors_rules_and_names_rerun_nothing(leaves):
    assert leaves.work() == (IMAGES, IMAGES)
    first = figures(leaves.last)
    leaves.plan["gates"]["right"]["min"]["accuracy"] = 0.6
    shutil.move(leaves.path / "model.onnx", leaves.path / "renamed.onnx")
    leaves.plan["model"]["path"] = "renamed.onnx"
    os.utime(leaves.path / "leaves/red/photo-0.png", (0, 0))
    assert leaves.work() == (0, 0)
    assert figures(leaves.last) == first
    leaves.plan["datasets"]["leaves"] |= {"positive": ["red"], "negative": ["green", "blue"]}
    leaves.plan["gates"]["right"] = {"rule": "cut", "min": {"sensitivity": 0.2}}
    for tau in (0.3, 0.6):
        leaves.plan["rules"]["cut"] = {"tau": tau}
        assert leaves.work() == (0, 0)


@pytest.mark.parametrize("name", ["photo-0.png", "new.png"])
def test_a_new_or_changed_image_runs_only_itself(leaves, name):
    leaves.work()
    cv2.imwrite(str(leaves.path / "leaves/red" / name), np.full((9, 9, 3), (0, 0, 200), np.uint8))
    assert leaves.work() == (1, 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda project, _: save_colour_classifier(project.path / "model.onnx", OTHER_WEIGHTS),
        lambda project, _: project.plan["model"]["preprocess"].update(filter="pillow-bilinear"),
        lambda project, _: project.plan["model"]["preprocess"].update(mean=[0.1, 0.1, 0.1]),
        lambda project, _: project.plan["model"].update(
            providers=["CPUExecutionProvider", "CPUExecutionProvider"]
        ),
        lambda _, patch: patch.setattr(pipeline, "runtime_version", lambda _: "onnxruntime 99"),
        lambda _, patch: patch.setattr(engine, "cpu_kind", lambda: "another"),
        lambda _, patch: patch.setattr(jobs, "software", lambda: ["another"]),
    ],
    ids=["model", "filter", "mean", "provider", "runtime", "cpu", "libraries"],
)
def test_whatever_can_change_an_output_reruns(leaves, monkeypatch, change):
    leaves.work()
    change(leaves, monkeypatch)
    assert leaves.work()[1] == IMAGES


def test_changed_external_weights_rerun(leaves):
    model, sidecar = leaves.path / "model.onnx", leaves.path / "model.onnx.data"
    onnx.save(onnx.load(model), model, save_as_external_data=True, location=sidecar.name, size_threshold=0)
    leaves.work()
    first = figures(leaves.last)
    sidecar.write_bytes(OTHER_WEIGHTS.astype(np.float32).tobytes())
    assert leaves.work()[1] == IMAGES
    assert figures(leaves.last) != first


def test_candidate_and_reference_decode_each_image_once(leaves):
    save_colour_classifier(leaves.path / "old.onnx", OTHER_WEIGHTS)
    leaves.plan["references"] = {"old": {"path": "old.onnx"}}
    leaves.plan["gates"]["same"] = {"check": "comparison", "against": "old", "max": {"flip_rate": 0.5}}
    assert leaves.work() == (IMAGES, 2 * IMAGES)


def test_a_damaged_entry_or_file_is_recomputed(leaves):
    leaves.work()
    first, file = figures(leaves.last), leaves.path / ".visado/visado-outputs.sqlite"
    with closing(sqlite3.connect(file)) as database, database:
        one = "SELECT key FROM entries WHERE length(value) = 24 AND value NOT LIKE '[%' LIMIT 1"
        database.execute(f"UPDATE entries SET value = zeroblob(24) WHERE key = ({one})")
    assert (leaves.work()[1], figures(leaves.last)) == (1, first)
    file.write_bytes(b"no database" * 1000)
    assert (leaves.work()[1], figures(leaves.last)) == (IMAGES, first)
    assert leaves.work() == (0, 0)


def test_random_damage_never_gives_a_wrong_value_and_heals(tmp_path):
    entries = {f"key {n}": bytes([n]) * 300 for n in range(40)}

    def use(file):
        with closing(Cache(file)) as cache:
            return {key: cache.fetch(key, lambda value=value: value) for key, value in entries.items()}

    use(tmp_path / "whole")
    whole, dice = (tmp_path / "whole").read_bytes(), random.Random(0)
    schema = whole.index(b"CREATE TABLE")
    for trial in range(300):
        damaged = bytearray(whole)
        start, end = dice.choice([(20, 120), (schema - 30, schema + 70), (4096, len(whole))])
        for _ in range(3):
            damaged[dice.randrange(start, end)] = dice.randrange(256)
        (file := tmp_path / str(trial)).write_bytes(damaged[: dice.choice([None, None, end])])
        assert use(file) == use(file) == entries
        with closing(Cache(file)) as cache:
            assert all(map(cache.get, entries)), trial


def test_a_cache_that_cannot_be_used_is_reported_and_changes_nothing(leaves):
    leaves.work()
    first = figures(leaves.last)
    (leaves.path / "a-file").touch()
    assert leaves.work("--visado-cache", "a-file/cache")[1] == IMAGES
    assert (leaves.last.code, figures(leaves.last)) == (0, first)
    assert "could not be used" in leaves.last.output


def test_the_input_cache_spares_a_new_export_the_decoding(leaves):
    save_colour_classifier(leaves.path / "new.onnx", OTHER_WEIGHTS)
    leaves.work("--visado-model", "new.onnx", "--visado-cache", "plain")
    plain = figures(leaves.last)
    leaves.plan["visado"]["input_cache_mb"] = 1
    assert leaves.work() == (IMAGES, IMAGES)
    assert leaves.work("--visado-model", "new.onnx") == (0, IMAGES)
    assert figures(leaves.last) == plain
    leaves.plan["model"]["preprocess"]["filter"] = "opencv-area"
    assert leaves.work() == (IMAGES, IMAGES)


@pytest.mark.parametrize("size", [100, 3000, 4100, 150_528])
def test_a_capped_cache_stays_under_its_cap(tmp_path, size):
    file = tmp_path / "inputs"
    for cap in (1_000_000, 1_000_000, 400_000):
        with closing(Cache(file, cap)) as cache:
            for _ in range(500):
                cache.put(os.urandom(48).hex(), bytes(size))
        assert cap / 30 < file.stat().st_size <= cap


def test_opencv_starts_no_threads_inside_the_workers(leaves):
    machine.keep_opencv_serial.cache_clear()
    cv2.setNumThreads(4)
    leaves.work()
    assert cv2.getNumThreads() == 1


def test_a_containers_cpu_quota_is_respected(monkeypatch):
    quota, exists, real_open = "/sys/fs/cgroup/cpu.max", os.path.exists, open
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os.path, "exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr(
        "builtins.open",
        lambda path, *a, **k: io.StringIO("300000 100000") if path == quota else real_open(path, *a, **k),
    )
    assert machine.usable_cores.__wrapped__() == 3


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_keeps_clear_of_pytests_own_line(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    with monkeypatch.context() as patch:
        patch.setattr(progress.time, "monotonic", count().__next__)
        with closing(progress.Progress(stream, "leaves", 250)) as bar:
            for done in range(1, 251):
                bar.show(done)
    text = stream.getvalue()
    assert "120/250" in text
    if is_terminal:
        assert "\n" not in text
        assert text.endswith(progress.ON_NEXT_LINE.format(""))
    else:
        assert (text.count("\n"), text.count("\r"), text.count("\x1b")) == (2, 0, 0)
