"""A pass on a GPU. The stand-in for onnxruntime's CUDA session computes on the CPU, and notes each batch."""

import os
import sys
import threading
import time
from contextlib import closing

import cv2
import numpy as np
import onnxruntime
import pytest
from graphs import classifier, node, save, spec

from visado.errors import DataError, ModelError
from visado.inference import budget
from visado.inference.engine import Engine
from visado.inference.jobs import Predict
from visado.models import batching
from visado.models.devices import nvidia_cards
from visado.models.pipeline import Model
from visado.plan.schema import Settings

CUDA, DYNAMIC, IMAGES = "CUDAExecutionProvider", ("n", 3, 8, 8), 50
POISON = 77  # The red of an image that the device can be told to fail on.


class Gpu:
    def __init__(self):
        self.sizes, self.distinct, self.fails = [], [], lambda images: False


@pytest.fixture
def gpu(monkeypatch):
    device = Gpu()

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, options, providers, **others):
            super().__init__(path, options, ["CPUExecutionProvider"], **others)
            self.asked = [name for name, _ in providers]

        def get_providers(self):
            return self.asked

        def run(self, names, feeds):
            device.sizes.append(len(feeds["x"]))
            device.distinct.append(len(np.unique(feeds["x"], axis=0)))
            if device.fails(feeds["x"]):
                raise RuntimeError("the device failed")
            time.sleep(0.002)  # So that images queue behind it.
            return super().run(names, feeds)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, "CPUExecutionProvider"])
    monkeypatch.delattr(onnxruntime, "OrtEpAssignedSubgraph", raising=False)
    nvidia_cards.cache_clear()
    yield device
    nvidia_cards.cache_clear()


@pytest.fixture
def paths(tmp_path):
    found = [tmp_path / f"{n}.png" for n in range(IMAGES)]
    for n, path in enumerate(found):
        cv2.imwrite(str(path), np.full((20, 30, 3), (5 * n, 100, POISON + 3 * (n - 20)), np.uint8))
    return found


def begin(model, paths):
    job, engine = Predict(model), Engine(paths[0].parent / "cache", Settings())
    return job, engine, engine.run("d", paths, range(len(paths)), [job], None)


def outputs(model, paths):
    job, _, results = begin(model, paths)
    return np.array([job.read(done.results[0]) for done in results])


def on_gpu(model):
    return model.model_copy(update={"providers": (CUDA,)})


def sound(folder, **options):
    return spec(classifier(folder / "m.onnx", matrix=np.eye(3), **{"shape": DYNAMIC} | options))


def test_images_share_calls_and_keep_their_own_answers(gpu, paths, tmp_path):
    alone = outputs(sound(tmp_path), paths)
    assert gpu.sizes == [1] * IMAGES  # The CPU takes no batches.
    gpu.sizes.clear(), gpu.distinct.clear()
    np.testing.assert_allclose(outputs(on_gpu(sound(tmp_path)), paths), alone, atol=1e-6)
    assert gpu.sizes[:10] == [1] * 10 and set(gpu.sizes[10:]) == {batching.MOST_IMAGES}
    assert sum(gpu.distinct[13:]) == IMAGES > len(gpu.sizes[13:])  # After the three batches of the proof.


def ending_in(folder, nodes, outputs=("y",), **weights):
    colour = node("ReduceMean", ["x"], ["c"], axes=[2, 3], keepdims=0)
    return spec(save(folder / "m.onnx", [colour, *nodes], weights, shape=DYNAMIC, outputs=outputs))


def mixing(folder, share):
    nodes = [
        node("ReduceMean", ["c"], ["mean"], axes=[0]),
        node("Mul", ["mean", "share"], ["part"]),
        node("Add", ["c", "part"], ["y"]),
    ]
    return ending_in(folder, nodes, share=np.float32([share, 0, 0]))


UNFIT = {
    "fixed batch": lambda folder: sound(folder, shape=(1, 3, 8, 8)),
    "mixes images": lambda folder: mixing(folder, 1),
    "mixes them faintly": lambda folder: mixing(folder, 0.002),
    "reverses them": lambda folder: ending_in(
        folder, [node("Slice", ["c", "last", "end", "axis", "last"], ["y"])], last=[-1], end=[-99], axis=[0]
    ),
    "dynamic only in name": lambda folder: ending_in(
        folder, [node("Reshape", ["c", "to"], ["y"])], to=[1, 3]
    ),
    "no batch axis": lambda folder: ending_in(folder, [node("Reshape", ["c", "to"], ["y"])], to=[-1]),
    "one output without it": lambda folder: ending_in(
        folder, [node("Identity", ["c"], ["y"]), node("ReduceMax", ["c"], ["z"])], outputs=("y", "z")
    ),
    "one answer to every test picture": lambda folder: ending_in(
        folder, [node("Mul", ["c", "zero"], ["y"])], zero=np.float32(0)
    ),
}


@pytest.mark.parametrize("build", UNFIT.values(), ids=UNFIT)
def test_without_a_proof_each_image_runs_alone(gpu, paths, tmp_path, build):
    alone = outputs(model := build(tmp_path), paths)
    np.testing.assert_array_equal(outputs(on_gpu(model), paths), alone)
    assert gpu.sizes[-IMAGES:] == [1] * IMAGES


def test_a_detector_takes_batches_too(gpu, paths, tmp_path):
    nodes = [
        node("ReduceMean", ["x"], ["mean"], axes=[1, 2, 3]),
        node("Squeeze", ["mean", "last"], ["level"]),
        node("Mul", ["level", "slope"], ["scaled"]),
        node("Add", ["scaled", "box"], ["y"]),
    ]
    weights = {"last": [3], "slope": np.float32([2, 0, 0, 0, 1, 0]), "box": np.float32([0, 0, 8, 8, 0, 1])}
    model = spec(save(tmp_path / "m.onnx", nodes, weights, shape=DYNAMIC), "yolo-end2end")
    alone = outputs(model, paths)
    np.testing.assert_allclose(outputs(on_gpu(model), paths), alone, atol=1e-5)
    assert gpu.sizes[-1] == batching.MOST_IMAGES


@pytest.mark.parametrize(("room", "size"), [(3 * 780, 3), (2 * 780 - 1, 1)])
def test_a_batch_is_bounded_in_bytes(gpu, paths, tmp_path, monkeypatch, room, size):
    monkeypatch.setattr(batching, "MOST_BYTES", room)  # An image takes 768, and its answer 12.
    model = spec(classifier(tmp_path / "m.onnx", matrix=np.diag([1, 2, 3]), shape=DYNAMIC))
    outputs(on_gpu(model), paths)
    assert max(gpu.sizes) == gpu.sizes[-1] == size


def test_a_device_too_small_for_a_batch_runs_each_image_alone(gpu, paths, tmp_path):
    gpu.fails = lambda images: len(images) > 1
    np.testing.assert_array_equal(outputs(on_gpu(sound(tmp_path)), paths), outputs(sound(tmp_path), paths))


def test_a_fault_in_a_batch_is_named_for_its_image(gpu, paths, tmp_path):
    gpu.fails = lambda images: np.isclose(images[:, 0], POISON / 255).all(axis=(1, 2)).any()
    seen = []
    with pytest.raises(ModelError, match=r"device failed\n  on .*20\.png"):
        seen += (done.case for done in begin(on_gpu(sound(tmp_path)), paths)[2])
    assert seen == list(range(20))


def test_an_unreadable_image_holds_no_batch_up(gpu, paths, tmp_path):
    paths[7].write_bytes(b"no image")
    with pytest.raises(DataError, match=r"(?s)1 of its images cannot be read.*7\.png"):
        outputs(on_gpu(sound(tmp_path)), paths)


def test_a_batch_never_waits_for_images_that_the_budget_keeps_out(gpu, paths, tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "PIXELS_PER_CORE", 0)
    monkeypatch.setattr(budget, "MAX_PIXELS", 1200)
    assert len(outputs(on_gpu(sound(tmp_path)), paths)) == IMAGES
    assert max(gpu.distinct[13:]) <= 2


def test_a_pass_that_is_stopped_leaves_no_thread(gpu, paths, tmp_path):
    before = set(threading.enumerate())
    with closing(begin(on_gpu(sound(tmp_path)), paths)[2]) as results:
        next(results)
    assert not [one for one in set(threading.enumerate()) - before if one.name.startswith("ThreadPool")]


def test_latency_times_a_batch_of_one(gpu, tmp_path):
    Model(on_gpu(sound(tmp_path))).inference(np.zeros((8, 8, 3), np.uint8))()
    assert gpu.sizes == [1]


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for nvidia-smi is a shell script")
def test_outputs_answer_only_for_the_same_known_card(gpu, paths, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    program, model = tmp_path / "nvidia-smi", on_gpu(sound(tmp_path))

    def computed(script):
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        nvidia_cards.cache_clear()
        _, engine, results = begin(model, paths[:3])
        list(results)
        return engine.computed

    assert [computed(f"echo {card}, 550.1") for card in ("T4", "T4", "A100", "T4")] == [3, 0, 3, 0]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    assert computed("echo T4, 550.1") == 3
    for unknown in ("echo no driver; exit 9", "true", "echo '[N/A], 550.1'"):
        assert [computed(unknown), computed(unknown)] == [3, 3]


def test_a_device_that_cannot_be_named_is_never_cached(tmp_path):
    assert Predict(sound(tmp_path)).key("cpu")
    assert Predict(spec(tmp_path / "m.onnx", providers=["CoreMLExecutionProvider"])).key("cpu") is None
