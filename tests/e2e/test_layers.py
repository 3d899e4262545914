"""A fault inside a graph is found there: the layer that differs, and the nodes that int8 ruins."""

import ast
import tomllib

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from checking import checked
from exports import MATRIX, patchwork_plan, write_patchworks
from graphs import node, save
from onnxruntime.quantization import CalibrationDataReader, quantize_static

from visado.diagnosis.hybrids import Hybrids
from visado.images.decoding import decode
from visado.models.pipeline import Model
from visado.plan.model_spec import ModelSpec

SAME = {"check": "comparison", "against": "original", "max": {"flip_rate": 0.05}}


def network(path, spread=1.0, prefix="", **altered):
    """The patchworks' classifier in four layers. `spread` gives one channel a range too wide for int8."""
    gain = np.float32([spread, 1, 1])
    weights = {
        "first": np.eye(3, dtype=np.float32)[..., None, None],
        "widen": np.diag(gain)[..., None, None],
        "narrow": np.diag(1 / gain)[..., None, None],
        "matrix": MATRIX,
        "bias": -MATRIX.sum(0) / 2,
    }
    steps = [
        ("Conv", "stem", ["first"], {}),
        ("Relu", "relu", [], {}),
        ("Conv", "up", ["widen"], {}),
        ("Conv", "down", ["narrow"], {}),
        ("AveragePool", "pool", [], {"kernel_shape": [8, 8], "strides": [8, 8]}),
        ("Flatten", "flat", [], {}),
        ("Gemm", "head", ["matrix", "bias"], {}),
    ]
    nodes, value = [], "x"
    for operator, name, own, attributes in steps:
        inputs, value = [value, *own], "y" if name == "head" else f"{prefix}{name} output"
        nodes.append(node(operator, inputs, [value], prefix + name, **attributes))
    weights |= {name: change(weights[name]).astype(np.float32) for name, change in altered.items()}
    return save(path, nodes, weights, shape=(1, 3, 32, 32))


def quantise(source, target, feeds, **settings):
    class Reader(CalibrationDataReader):
        rest = iter(feeds)

        def get_next(self):
            return next(self.rest, None)

    quantize_static(source, target, Reader(), **settings)
    return target


def printed_nodes(run):
    (cause,) = run.verdict["causes"]
    assert all(line in run.output for line in cause["python"].splitlines())
    name, _, nodes = cause["python"].partition(" = ")
    assert name == "nodes_to_exclude"
    return ast.literal_eval(nodes)


@pytest.fixture(scope="module")
def patchworks(tmp_path_factory):
    return write_patchworks(tmp_path_factory.mktemp("patchworks"))


@pytest.fixture(scope="module")
def feeds(patchworks):
    pictures = (cv2.resize(cv2.imread(path), (32, 32)) for path in sorted(patchworks.glob("*/*"))[::4])
    return [{"x": picture[None, ..., ::-1].transpose(0, 3, 1, 2) / np.float32(255)} for picture in pictures]


@pytest.fixture
def project(project, patchworks):
    project.plan |= patchwork_plan(patchworks) | {"gates": {"same": SAME}}
    return project


@pytest.mark.parametrize(
    ("weights", "layer"), [("first", "stem"), ("widen", "up"), ("narrow", "down"), ("bias", "head")]
)
def test_the_altered_layer_is_named_although_no_name_is_shared(project, weights, layer):
    network("sound.onnx")
    noise = np.random.default_rng(0).normal
    size = 8 if weights == "bias" else 0.4
    network("model.onnx", prefix="new ", **{weights: lambda old: old + size * np.abs(noise(size=old.shape))})
    (cause,) = checked(project).verdict["causes"]
    assert f"part at node new {layer} (" in cause["cause"] and weights in cause["cause"]
    assert cause["chart"]["alt"] in (project.reports / "report.html").read_text().replace("&#39;", "'")


def test_quantising_again_without_the_printed_nodes_passes(project, feeds):
    quantise(network("sound.onnx", spread=500), "model.onnx", feeds)
    nodes = printed_nodes(checked(project))
    assert nodes == ["up", "down"]
    quantise("sound.onnx", "model.onnx", feeds, nodes_to_exclude=nodes)
    assert checked(project).code == 0


def test_no_nodes_are_offered_for_a_file_that_was_quantised_from_other_weights(project, feeds):
    network("sound.onnx")
    network("other.onnx", narrow=lambda old: old + 0.5)
    quantise("other.onnx", "model.onnx", feeds)
    run = checked(project)
    assert run.code == 1 and "nodes_to_exclude" not in run.output
    assert "part at node down" in run.output and "could not look" not in run.output


@pytest.mark.parametrize("kept", [[], ["stem"], ["up"], ["stem", "up"], ["head"]], ids=str)
def test_a_hybrid_computes_what_the_quantiser_would_write(tmp_path, feeds, kept):
    """The first layer gives negative values, so losing the Relu that is folded into it would show."""
    sound = network(tmp_path / "sound.onnx", spread=20, first=lambda old: old - 0.3)
    hybrids = Hybrids(onnx.load(sound), onnx.load(quantise(sound, tmp_path / "all.onnx", feeds)))
    real = onnxruntime.InferenceSession(quantise(sound, tmp_path / "some.onnx", feeds, nodes_to_exclude=kept))
    found = [each["y"] for each in hybrids.run(set(hybrids.units) - set(kept), feeds, ["y"])]
    assert np.array(found) == pytest.approx(np.array([real.run(None, x)[0] for x in feeds]), abs=1e-3)


@pytest.mark.real
def test_the_maize_classifier_is_mended_by_the_printed_nodes(project, real_data):
    maize = real_data / "maize"
    run = project.run(maize / "int8.toml", save=False)
    nodes = printed_nodes(run)
    assert run.verdict["causes"][0]["table"]["rows"][0][0] == "/blocks/blocks.2/blocks.2.0/conv_dw/Conv"
    assert len(nodes) <= 24
    keys = tomllib.loads((maize / "int8.toml").read_text())["model"]
    model = Model(ModelSpec(**keys | {"path": maize / "classifier.onnx"}))
    pictures = (decode(path.read_bytes()).pixels for path in sorted(maize.glob("train/*/*"))[::4])
    feeds = [model.feeds(model.tensor(model.resize(picture))) for picture in pictures]
    quantise(maize / "classifier.onnx", "mended.onnx", feeds, nodes_to_exclude=nodes)
    mended = project.run(maize / "int8.toml", "--visado-model", "mended.onnx", save=False)
    flips, share = (
        mended.entry("export", "flip_rate")["estimate"],
        _size("mended.onnx") / _size(model.spec.path),
    )
    print(f"{len(nodes)} nodes in float: {flips:.2%} flips, at {share:.0%} of the size")
    assert flips <= 0.03 and share < 0.5


def _size(path):
    return onnx.load(path).ByteSize()
