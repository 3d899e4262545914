import hashlib

import numpy as np
import onnx
import pytest
from graphs import classifier, node, save, spec
from onnx import helper, numpy_helper

from visado.errors import ModelError
from visado.models.metadata import complete, file_hashes, read_info
from visado.models.pipeline import Model
from visado.plan.model_spec import ModelSpec

DETECT = {"author": "Ultralytics", "task": "detect", "names": {1: "b", 0: "a"}, "imgsz": [32, 64]}
EXTERNAL = {"save_as_external_data": True, "location": "m.onnx.data", "size_threshold": 0}


def tagged(folder, tags, output=(1, 300, 6), **options):
    nodes = [node("Identity", ["table"], ["y"])]
    return save(folder / "m.onnx", nodes, {"table": np.zeros(output, np.float32)}, tags=tags, **options)


@pytest.mark.parametrize(
    ("tags", "shape", "output", "resize"),
    [
        ({**DETECT, "head": "Detect", "end2end": False}, (1, 6, 84), "yolo-v8", "letterbox"),
        ({**DETECT, "head": "Detect", "end2end": True}, (1, 300, 6), "yolo-end2end", "letterbox"),
        ({**DETECT, "end2end": False, "args": {"nms": True}}, (1, 300, 6), "yolo-end2end", "letterbox"),
        ({**DETECT, "head": "RTDETRDecoder", "end2end": True}, (1, 300, 6), "rt-detr", "stretch"),
        ({**DETECT, "task": "classify"}, (1, 2), "probabilities", "center-crop"),
        (DETECT, (1, 6, 84), "yolo-v8", "letterbox"),
        (DETECT, (1, 300, 6), None, "letterbox"),
        ({**DETECT, "task": "segment", "end2end": True}, (1, 300, 38), None, None),
        ({"names": ["a", "b"]}, (1, 6, 84), None, None),
    ],
)
def test_the_layout_comes_from_metadata_and_never_from_shape_alone(tmp_path, tags, shape, output, resize):
    info = read_info(tagged(tmp_path, tags, shape))
    assert (info.output, info.preprocess and info.preprocess.resize) == (output, resize)
    assert (info.classes, info.opset, info.size) == (("a", "b"), 17, (8, 8))


@pytest.mark.parametrize("names", ["cat, dog", "{0: 'a', 2: 'c'}", "print('a')", "[", "7"])
def test_names_that_are_no_list_of_classes_are_left_unknown(tmp_path, names):
    assert read_info(tagged(tmp_path, {"names": names})).classes == ()


def test_metadata_fills_only_what_the_plan_leaves_out(tmp_path):
    path = tagged(tmp_path, {**DETECT, "end2end": True}, shape=("n", 3, "h", "w"))
    filled = complete(spec(path, None, ""))
    assert (filled.output, filled.classes, filled.preprocess.size) == ("yolo-end2end", ("a", "b"), (32, 64))
    stated = spec(path, "rt-detr", "xy", {"size": (16, 16)})
    assert complete(stated) == stated
    assert complete(ModelSpec()) == ModelSpec()


@pytest.mark.parametrize("name", ["m.onnx", "m.tflite"])
@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_file_that_is_no_model_is_refused_when_it_is_needed(tmp_path, name, content):
    path = tmp_path / name
    path.write_bytes(content)
    with pytest.raises(ModelError, match=name) as caught:
        complete(spec(path, None))
    assert name not in caught.value.public
    model = Model(spec(path))
    with pytest.raises(ModelError, match=name):
        model.predict(np.zeros((8, 8, 3), np.uint8))


def test_external_data_is_counted_and_hashed_and_must_be_there(tmp_path):
    path = classifier(tmp_path / "m.onnx", **EXTERNAL)
    sidecar = tmp_path / "m.onnx.data"
    assert read_info(path).files == (path, sidecar)
    before = file_hashes(path)
    sidecar.write_bytes(sidecar.read_bytes() + b"more")
    assert file_hashes(path) == [before[0], hashlib.sha256(sidecar.read_bytes()).hexdigest()] != before
    assert read_info(path).size_bytes == path.stat().st_size + sidecar.stat().st_size
    sidecar.unlink()
    with pytest.raises(ModelError, match=r"m\.onnx\.data, which is missing"):
        read_info(path)


def test_external_data_is_found_in_subgraphs(tmp_path):
    hidden = numpy_helper.from_array(np.ones(100, np.float32))
    constant = node("Constant", [], ["z"], value=hidden)
    branch = helper.make_graph([constant], "branch", [], [onnx.ValueInfoProto(name="z")])
    nodes = [node("If", ["flag"], ["y"], then_branch=branch, else_branch=branch)]
    options = {**EXTERNAL, "size_threshold": 100, "convert_attribute": True}
    path = save(tmp_path / "m.onnx", nodes, {"flag": True}, **options)
    assert not onnx.load(path, load_external_data=False).graph.initializer[0].external_data
    assert read_info(path).files == (path, tmp_path / "m.onnx.data")


def test_a_replaced_file_is_read_again(tmp_path):
    path = tagged(tmp_path, {"names": ["a"]})
    first = file_hashes(path)
    tagged(tmp_path, {"names": ["a", "b"]})
    assert read_info(path).classes == ("a", "b")
    assert file_hashes(path) != first


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        ("FLOAT", "float32"),
        ("FLOAT16", "float16"),
        ("DOUBLE", "float64"),
        ("UINT8", "uint8"),
        ("INT64", "int64"),
        ("BOOL", "bool"),
        *((kind, "object") for kind in ("BFLOAT16", "FLOAT8E5M2", "INT4", "STRING", "UNDEFINED")),
    ],
)
def test_a_port_has_numpys_own_type_or_none(tmp_path, kind, dtype):
    model = onnx.load(classifier(tmp_path / "m.onnx"))
    model.graph.input[0].type.tensor_type.elem_type = getattr(onnx.TensorProto, kind)
    onnx.save(model, tmp_path / "m.onnx")
    assert read_info(tmp_path / "m.onnx").inputs[0].dtype == dtype
