"""Each layout is read as its exporters mean it, and a plan that names another is led to the right one."""

import numpy as np
import onnx
import pytest
from graphs import classifier, flat, node, save, spec
from scipy.special import expit, logit, softmax

from visado.errors import ModelError
from visado.images.placement import Placement, place
from visado.models.pipeline import Model
from visado.plan.model_spec import Preprocess

CORNERS = ["x1", "y1", "x2", "y2"]
BOX, FOUND = [2, 1, 6, 4], [[2, 1, 6, 4, 0.8, 1]]
ONE = [[20], [-10], [-10]]


def constant(folder, outputs, extra=(), nodes=(), shape=(1, 3, 8, 8)):
    weights = {f"{name}_": np.float32(values) for name, values in outputs.items()}
    nodes = [*(node("Identity", [f"{name}_"], [name]) for name in outputs), *nodes]
    path = save(folder / "m.onnx", nodes, weights, outputs=[each.output[0] for each in nodes], shape=shape)
    model = onnx.load(path)
    model.graph.input.extend(onnx.helper.make_tensor_value_info(name, 1, sides) for name, sides in extra)
    onnx.save(model, path)
    return path


def found(path, output, side=8, **keys):
    return Model(spec(path, output, "ab", **keys)).predict(flat(9, 9, 9, size=(side, side)))


@pytest.mark.parametrize(
    ("outputs", "keys"),
    [
        ({"y": FOUND}, {}),
        (
            {"dets": [[[*BOX, 0.8], [0] * 5]], "labels": [[1, -1]]},
            {"dets": [*CORNERS, "score"], "labels": ["class"]},
        ),
        ({"b": [BOX], "c": [1], "s": [0.8]}, {"b": CORNERS, "c": ["class"], "s": ["score"]}),
        ({"y": [[0, *BOX, 1, 0.8]]}, {"y": ["_", *CORNERS, "class", "score"]}),
        (
            {"n": [1], "y": [[[1, 2, 4, 6, 0.8, 1], [0, 0, 5, 5, 77, 9]]]},
            {"n": ["count"], "y": ["y1", "x1", "y2", "x2", "score", "class"]},
        ),
        (
            {"y": [[[4, 2.5, 4, 3, 0.1, 0.8], [4, 2.5, 4, 3, 0, 0.7]]]},
            {"y": ["cx", "cy", "w", "h", "scores"]},
        ),
    ],
    ids=["plain", "mmdetection", "torchvision", "yolov7", "counted", "before nms"],
)
def test_fields_name_the_columns(tmp_path, outputs, keys):
    np.testing.assert_allclose(
        found(constant(tmp_path, outputs), "detections", fields=keys), FOUND, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"z": [*CORNERS, "score", "class"]}, "unknown output 'z'"),
        ({"y": [*CORNERS, "score"]}, "names 5 columns"),
        ({"y": [*CORNERS, "score", "_"]}, "names no `class`"),
        ({"y": [*CORNERS, "score", "class"], "n": ["count"]}, "up to the 1 rows"),
        ({"y": ["class", "score", *CORNERS]}, "class indices|class index|0..1"),
        ({"y": ["x1", "y1", "cx", "cy", "score", "class"]}, "one box"),
        ({"y": [*CORNERS, "score", "score"]}, "twice"),
    ],
)
def test_fields_that_do_not_fit_are_refused(tmp_path, fields, cause):
    with pytest.raises((ModelError, ValueError), match=cause):
        found(constant(tmp_path, {"y": FOUND, "n": [2]}), "detections", fields=fields)


def test_an_empty_list_is_no_detection(tmp_path):
    path = constant(tmp_path, {"b": np.zeros((0, 4)), "c": [], "s": []})
    assert found(path, "detections", fields={"b": CORNERS, "c": ["class"], "s": ["score"]}).shape == (0, 6)


@pytest.mark.parametrize("spare", [[], [-8]])
def test_a_sigmoid_detr_is_never_read_through_a_softmax(tmp_path, spare):
    logits = [[[-8, logit(0.1), *spare], [-8, -8, *spare]]]
    path = constant(tmp_path, {"logits": logits, "pred_boxes": [[[0.5, 0.5, 0.5, 0.25]] * 2]})
    with pytest.raises(ModelError, match='output = "detr-sigmoid"'):
        found(path, "detr")
    np.testing.assert_allclose(found(path, "detr-sigmoid"), [[2, 3, 6, 5, 0.1, 1]], rtol=1e-5)


def test_a_softmax_detr_is_never_read_through_a_sigmoid(tmp_path):
    path = constant(tmp_path, {"logits": [[[-3, 4, -1], [-4, -4, 8]]], "pred_boxes": [[[0.5] * 4] * 2]})
    with pytest.raises(ModelError, match=r'set output = "detr"\.'):
        found(path, "detr-sigmoid")
    assert found(path, "detr")[:, 4] == pytest.approx([softmax([-3, 4, -1])[1]])


def test_a_yolox_row_is_decoded_by_its_cell(tmp_path):
    rows = np.zeros((1, 64 + 16 + 4, 7))
    rows[0, 64 + 4 * 1 + 2] = [0.5, 0.25, np.log(2), np.log(0.5), 0.8, 0, 1]  # Stride 16, line 1, column 2.
    path = constant(tmp_path, {"y": rows}, shape=(1, 3, 64, 64))
    np.testing.assert_allclose(found(path, "yolox", 64), [[24, 16, 56, 24, 0.8, 1]], rtol=1e-5)
    with pytest.raises(ModelError, match='output = "yolox"'):
        found(path, "yolo-v5", 64)
    with pytest.raises(ModelError, match="84 rows do not fit"):
        found(path, "yolox", 64, strides=(16, 32))
    with pytest.raises(ModelError, match='output = "yolo-v5"'):
        found(constant(tmp_path, {"y": [[[30, 30, 9, 9, 1, 1, 0]]]}), "yolox")


@pytest.mark.parametrize("hidden", [[], ["Relu"]], ids=["by the graph", "by the values"])
def test_a_sigmoid_is_never_applied_twice(tmp_path, hidden):
    path = classifier(tmp_path / "m.onnx", "Sigmoid", *hidden, matrix=np.divide(ONE, 50))
    with pytest.raises(ModelError, match=r'twice.*Set output = "probabilities"'):
        found(path, "logits")
    assert found(path, "probabilities")[1] == pytest.approx(expit(0))


@pytest.mark.parametrize("hidden", [[], ["Relu"]], ids=["by the graph", "by the values"])
@pytest.mark.parametrize("output", ["logits", "probabilities"])
def test_a_sigmoid_for_each_class_is_called_multi_label(tmp_path, output, hidden):
    with pytest.raises(ModelError, match="multi-label"):
        Model(spec(classifier(tmp_path / "m.onnx", "Sigmoid", *hidden), output)).predict(flat(250, 250, 9))


def test_a_linear_output_is_a_logit_however_small(tmp_path):
    weights = {"bias": np.float32(0.5)}
    path = classifier(tmp_path / "m.onnx", ("Add", "bias"), matrix=np.divide(ONE, 500), weights=weights)
    assert found(path, "logits")[1] == pytest.approx(expit(0.5))


def test_one_tiny_box_does_not_make_pixels_fractions(tmp_path):
    nodes = [node("ReduceMax", ["x"], ["top"], keepdims=0), node("Mul", ["top", "box"], ["b"])]
    nodes.append(node("Identity", ["score"], ["s"]))
    weights = {"box": np.float32([[2, 2, 8, 8]]), "score": np.float32([[0.9, 1]])}
    path = save(tmp_path / "m.onnx", nodes, weights, outputs="bs")
    assert found(path, "detections", fields={"b": CORNERS, "s": ["score", "class"]})[0, 2] < 1


def test_extra_inputs_describe_the_resized_image(tmp_path):
    extra = [("scale_factor", [1, 2]), ("im_shape", ["n", 2]), ("sizes", [1, 2]), ("floor", [])]
    path = constant(tmp_path, {"y": FOUND}, extra, shape=(1, 3, 8, 16))
    with pytest.raises(ModelError, match=r'inputs = \{ "sizes"'):
        found(path, "detections")
    model = Model(spec(path, "detections", inputs={"sizes": "width-height", "floor": 0.25}))
    feeds = model.feeds(model.tensor(model.resize(flat(1, 2, 3))))
    assert [feeds[name].tolist() for name, _ in extra] == [[[1, 1]], [[8, 16]], [[16, 8]], 0.25]
    with pytest.raises(ModelError, match="did you mean 'sizes'"):
        found(path, "detections", inputs={"size": 1})


def test_a_top_left_letterbox_rounds_down():
    assert place(Preprocess(resize="letterbox", align="top-left"), (8, 8), (16, 11)) == Placement(8, 5, 0, 0)


def test_an_ort_file_answers_as_its_onnx_file(tmp_path):
    import onnxruntime

    path, options = classifier(tmp_path / "m.onnx", tags={"names": list("rgb")}), onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    onnxruntime.InferenceSession(path, options)
    ort, plain = (Model(spec(each, classes="")) for each in (tmp_path / "m.ort", path))
    assert ort.predict(flat(99, 90, 80)) == pytest.approx(plain.predict(flat(99, 90, 80)))


def test_provider_options_reach_their_provider(tmp_path, monkeypatch):
    import onnxruntime

    asked, session = [], onnxruntime.InferenceSession
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda *a, **k: asked.append(a[2]) or session(*a, **k)
    )
    path, cpu = classifier(tmp_path / "m.onnx"), "CPUExecutionProvider"
    one, other = (Model(spec(path, provider_options={cpu: {"use_arena": on}})) for on in (False, True))
    one.load()
    assert asked == [[(cpu, {"use_arena": "0"})]]
    assert one.identity() != other.identity()
    with pytest.raises(ModelError, match="unknown provider"):
        Model(spec(path, provider_options={"CUDAExecutionProvider": {"device_id": 1}})).load()
