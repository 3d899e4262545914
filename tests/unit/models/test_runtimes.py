"""Model, on both runtimes."""

import csv
import json
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import cv2
import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as lite
from graphs import classifier, flat, node, save, spec
from scipy.special import softmax

from visado.errors import ModelError
from visado.models import formats, runtimes
from visado.models.contract import check_contract
from visado.models.memory import peak_memory_mb
from visado.models.metadata import complete
from visado.models.pipeline import Model

COLOUR = (140, 128, 115)


def expected(colour=COLOUR):
    return softmax(20 * np.array(colour) / 255)


def tflite(path, quantised=False, signature=(1, 8, 8, 3)):
    """The same classifier as in ONNX: mean, fully connected, softmax."""
    kind = lite.TensorType.INT8 if quantised else lite.TensorType.FLOAT32
    matrix = 100 * np.eye(3, dtype=np.int8) if quantised else 20 * np.eye(3, dtype=np.float32)
    buffers = [lite.BufferT()]

    def tensor(name, shape, scale=0, zero_point=0, data=None):
        made = lite.TensorT(name=name, shape=shape, type=kind if scale else lite.TensorType.INT32)
        if quantised and scale:
            made.quantization = lite.QuantizationParametersT(scale=[scale], zeroPoint=[zero_point])
        if data is not None:
            made.buffer = len(buffers)
            buffers.append(lite.BufferT(data=np.frombuffer(data.tobytes(), np.uint8)))
        return made

    tensors = [
        tensor("x", [1, 8, 8, 3], 1 / 255, -128),
        tensor("axes", [2], data=np.int32([1, 2])),
        tensor("colour", [1, 3], 1 / 255, -128),
        tensor("matrix", [3, 3], 0.2, data=matrix),
        tensor("logits", [1, 3], 20 / 255, -128),
        tensor("y", [1, 3], 1 / 256, -128),
    ]
    tensors[0].shapeSignature = list(signature)
    steps = [
        ("MEAN", [0, 1], 2, "ReducerOptions", {}),
        ("FULLY_CONNECTED", [2, 3, -1], 4, "FullyConnectedOptions", {}),
        ("SOFTMAX", [4], 5, "SoftmaxOptions", {"beta": 1.0}),
    ]
    codes, operators = [], []
    for index, (name, inputs, output, options, values) in enumerate(steps):
        code = getattr(lite.BuiltinOperator, name)
        codes.append(lite.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=code))
        operator = lite.OperatorT(opcodeIndex=index, inputs=inputs, outputs=[output])
        operator.builtinOptionsType = getattr(lite.BuiltinOptions, options)
        operator.builtinOptions = getattr(lite, f"{options}T")(**values)
        operators.append(operator)
    graph = lite.SubGraphT(tensors=tensors, inputs=[0], outputs=[5], operators=operators)
    model = lite.ModelT(version=3, operatorCodes=codes, subgraphs=[graph], buffers=buffers)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
    return path


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dtype": "float16"},
        {"shape": (3, 3, 8, 8)},
        {"shape": ("n", "c", "h", "w")},
        {"save_as_external_data": True, "size_threshold": 0},
    ],
)
def test_the_same_weights_answer_alike_in_any_export(tmp_path, capfd, options):
    path = classifier(tmp_path / "m.onnx", weights={"unused": np.float32(1)}, **options)
    with Model(spec(path, preprocess={"size": (8, 8)})) as model:
        assert model.predict(flat(*COLOUR)) == pytest.approx(expected(), abs=5e-3)
    assert capfd.readouterr() == ("", "")


def test_a_uint8_channels_last_input_is_read_from_the_model(tmp_path):
    nodes = [
        node("Cast", ["x"], ["real"], to=1),
        node("ReduceMean", ["real"], ["colour"], axes=[1, 2], keepdims=0),
        node("Mul", ["colour", "gain"], ["y"]),
    ]
    path = save(tmp_path / "m.onnx", nodes, {"gain": np.float32(20 / 255)}, shape=(1, 6, 8, 3), dtype="uint8")
    model = Model(spec(path))
    assert model.input_size == (6, 8)
    assert model.predict(flat(*COLOUR)) == pytest.approx(expected(), abs=1e-5)


@pytest.mark.parametrize(
    ("shape", "keys", "cause"),
    [
        ((1, 3, "h", "w"), {}, "size is dynamic"),
        ((1, 3, 8, 8), {"preprocess": {"size": (8, 9)}}, r"takes only \[8, 8\]"),
        ((1, 3, "h", "w"), {"preprocess": {"size": (8, 90_000)}}, "past the limit"),
        ((1, 4, 8, 8), {}, "1 or 3 channels"),
        ((1, 3, 8, 8), {"classes": ""}, "does not give `classes`"),
        ((1, 3, 8, 8), {"output": None}, "does not give `output`"),
        ((1, 3, 8, 8), {"providers": ["CUDAExecutionProvider"]}, "would fall back"),
        ((1, 3, 8, 8), {"providers": ["CUDAProvider"]}, "did you mean 'CUDAExecutionProvider'"),
    ],
)
def test_what_cannot_run_as_planned_is_refused(tmp_path, shape, keys, cause):
    with pytest.raises(ModelError, match=cause):
        Model(spec(classifier(tmp_path / "m.onnx", shape=shape), **keys)).predict(flat(*COLOUR))


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_is_listed_but_does_not_start_is_refused(tmp_path, monkeypatch):
    listed = ["CUDAExecutionProvider", runtimes.CPU]
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: listed)
    with pytest.raises(ModelError, match="did not start"):
        Model(spec(classifier(tmp_path / "m.onnx"), providers=listed)).load()


def test_a_provider_that_starts_and_takes_no_operator_is_refused(tmp_path):
    providers = ["AzureExecutionProvider", runtimes.CPU]  # It ships in the CPU build, and has no kernels.
    with pytest.raises(ModelError, match="none of the model's operators"):
        Model(spec(classifier(tmp_path / "m.onnx"), providers=providers)).load()


def test_probabilities_declared_as_logits_are_a_double_softmax(tmp_path):
    model = Model(spec(classifier(tmp_path / "m.onnx", "Softmax", matrix=1000 * np.eye(3))))
    for colour in (COLOUR, (255, 0, 0)):
        with pytest.raises(ModelError, match=r'double softmax.*output = "probabilities"'):
            model.predict(flat(*colour))


def test_logits_that_sum_to_one_by_chance_are_logits(tmp_path):
    model = Model(spec(classifier(tmp_path / "m.onnx")))
    assert model.decode([np.float32([[0.2, 0.3, 0.5]])], model.framing((8, 8))) == pytest.approx(
        softmax([0.2, 0.3, 0.5])
    )


@pytest.mark.parametrize("name", ["m.onnx", "m.tflite"])
def test_threads_share_one_model(tmp_path, name):
    path = classifier(tmp_path / name, "Softmax") if name == "m.onnx" else tflite(tmp_path / name)
    colours = np.random.default_rng(0).integers(100, 156, (200, 3))
    with Model(spec(path, "probabilities")) as model, ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda colour: model.predict(flat(*colour)), colours))
    np.testing.assert_allclose(answers, [expected(colour) for colour in colours], atol=1e-4)


def test_a_cached_rerun_needs_no_runtime_and_telemetry_is_off(tmp_path):
    script = f"""
import os, pathlib, sys
os.environ.pop("ORT_DISABLE_TELEMETRY")
from visado.models import formats, metadata, pipeline, runtimes
from visado.plan.schema import ModelSpec
path = pathlib.Path({str(classifier(tmp_path / "m.onnx"))!r})
with pipeline.Model(ModelSpec(path=path, preprocess={{"resize": "stretch"}})) as lazy:
    lazy.input_size, metadata.file_hashes(path), print(formats.runtime_version(path))
assert not {{"onnxruntime", "cv2", "PIL"}} & set(sys.modules) and os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == f"onnxruntime {version('onnxruntime')}"


@pytest.mark.parametrize("quantised", [False, True])
@pytest.mark.parametrize("signature", [(1, 8, 8, 3), (-1, -1, -1, 3)])
def test_tflite_gives_what_onnx_gives(tmp_path, quantised, signature):
    path = tflite(tmp_path / "m.tflite", quantised, signature)
    plan = spec(path, "probabilities", preprocess={"size": (6, 10)} if -1 in signature else {})
    assert Model(plan).predict(flat(*COLOUR)) == pytest.approx(expected(), abs=0.01 if quantised else 1e-5)
    assert set(check_contract(plan, []).values()) == {None}
    assert formats.runtime_version(path) == f"ai-edge-litert {version('ai-edge-litert')}"


def test_tflite_metadata_is_read_from_the_appended_archive(tmp_path):
    path = tflite(tmp_path / "m.tflite")
    tags = {"author": "Ultralytics", "task": "detect", "head": "Detect", "end2end": False, "names": {0: "a"}}
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("metadata.json", json.dumps(tags))
    filled = complete(spec(path, None, ""))
    assert (filled.output, filled.classes, filled.box_units) == ("yolo-v8", ("a",), "fraction")


def test_tflite_says_what_it_needs(tmp_path, monkeypatch):
    path = tflite(tmp_path / "m.tflite")
    with pytest.raises(ModelError, match="only on the CPU"):
        Model(spec(path, providers=["CUDAExecutionProvider"])).load()
    monkeypatch.setattr(runtimes, "find_spec", lambda _: None)
    with pytest.raises(ModelError, match=r"pytest-visado\[tflite\]"):
        Model(spec(path)).load()


def test_peak_memory_counts_the_model_s_buffers_and_not_this_process(tmp_path):
    nodes = [
        node("Tile", ["x", "times"], ["large"]),  # 3 x 2000 x 2000 floats are 48 MB.
        node("ReduceMean", ["large"], ["y"], axes=[2, 3], keepdims=0),
    ]
    ballast = np.ones(300_000_000, np.uint8)
    assert 48 < peak_memory_mb(spec(save(tmp_path / "m.onnx", nodes, {"times": [1, 1, 250, 250]}))) < 150
    assert 0 <= peak_memory_mb(spec(tflite(tmp_path / "m.tflite"))) < 40
    del ballast


def read(path):
    return cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)


@pytest.mark.real
def test_the_real_classifier_gives_the_plain_loop_s_confusion(real_data):
    folders = sorted((real_data / "maize/test").iterdir())
    imagenet = {"filter": "pillow-bilinear", "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
    plan = spec(real_data / "maize/classifier.onnx", "logits", [each.name for each in folders], imagenet)
    model = Model(plan)
    decisions = [[model.predict(read(path)).argmax() for path in folder.iterdir()] for folder in folders]
    confusion = [np.bincount(row, minlength=4).tolist() for row in decisions]
    assert confusion == [[119, 1, 0, 0], [0, 42, 0, 8], [0, 0, 120, 0], [0, 2, 0, 118]]
    assert set(check_contract(plan, [read(min(folder.iterdir())) for folder in folders]).values()) == {None}


@pytest.mark.real
def test_the_real_detector_gives_the_plain_loop_s_counts(real_data):
    model = Model(spec(real_data / "idrid/lesion-detector.onnx", "yolo-end2end", "", min_score=0.6))
    with (real_data / "idrid/grading/train.csv").open(encoding="utf-8-sig") as table:
        sick = {row["Image name"]: row["Retinopathy grade"] != "0" for row in csv.DictReader(table)}
    paths = sorted((real_data / "idrid/grading/train").iterdir())
    with ThreadPoolExecutor(2) as pool:
        lesions = [rows[rows[:, 5] > 0] for rows in pool.map(lambda path: model.predict(read(path)), paths)]
    truth = np.array([sick[path.stem] for path in paths])
    rules = {
        (268, 36): lambda rows: len(rows) >= 2,
        (247, 21): lambda rows: len(set(rows[:, 5])) >= 2,
        (275, 84): len,
        (224, 10): lambda rows: ((rows[:, 2:4] - rows[:, :2]).prod(axis=1) >= 100).any(),
    }
    for counts, rule in rules.items():
        flagged = np.array([rule(rows) for rows in lesions], bool)
        assert (flagged[truth].sum(), flagged[~truth].sum()) == pytest.approx(counts, abs=1)
