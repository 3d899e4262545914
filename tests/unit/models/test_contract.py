import numpy as np
import pytest
from graphs import classifier, flat, node, save, spec

from visado.models.contract import BATCHES, DECLARED, FINITE, LOADS, REPEATS, VARIES, check_contract

PICTURES = [flat(230, 40, 40), flat(40, 200, 60), flat(90, 90, 160)]
DYNAMIC = ("n", 3, 8, 8)
PAIR = [[20, -20], [-10, 10], [-10, 10]]


def faults(plan, pictures=PICTURES):
    return {clause: fault for clause, fault in check_contract(plan, pictures).items() if fault}


def detector(path, *, gain=1.0, batch="n", first_only=False, side=8.0):
    """One box per image, scored by the image's mean."""
    nodes = [
        node("ReduceMean", ["x"], ["mean"], axes=[1, 2, 3]),
        node("Squeeze", ["mean", "last"], ["level"]),
        node("Mul", ["level", "score"], ["scored"]),
        node("Add", ["scored", "box"], ["rows"]),
        node("Mul", ["rows", "answered"], ["y"]),
    ]
    weights = {
        "last": [3],
        "score": np.float32([0, 0, 0, 0, gain, 0]),
        "box": np.float32([0, 0, side, side, 0, 1]),
        "answered": np.float32([[[1]], [[0]]] if first_only else 1),
    }
    return spec(save(path, nodes, weights, shape=(batch, 3, 8, 8)), "yolo-end2end")


@pytest.mark.parametrize("pictures", [PICTURES, PICTURES[:1] * 2, []])
@pytest.mark.parametrize("shape", [DYNAMIC, (1, 3, 8, 8), (4, 3, 8, 8)])
def test_sound_models_keep_every_clause(tmp_path, pictures, shape):
    plans = [
        spec(classifier(tmp_path / "a.onnx", shape=shape)),
        spec(classifier(tmp_path / "b.onnx", "Softmax", shape=shape, dtype="float16"), "probabilities"),
        spec(classifier(tmp_path / "c.onnx", "Softmax", matrix=np.eye(3) / 10, shape=shape), "probabilities"),
        spec(classifier(tmp_path / "d.onnx", matrix=[[9], [-4], [1]], shape=shape), classes="ab"),
        detector(tmp_path / "e.onnx", batch=shape[0]),
    ]
    for plan in plans:
        assert list(check_contract(plan, pictures).values()) == [None] * 6


def test_when_the_model_does_not_load_no_clause_holds(tmp_path):
    path = save(tmp_path / "secret.onnx", [node("NoSuchOperator", ["x"], ["y"])])
    found = faults(spec(path))
    assert len(found) == 6
    assert "cannot load" in found[LOADS]
    assert "secret" not in str(found)


def test_nan_on_a_black_image_alone_is_found(tmp_path):
    nodes = [node("ReduceMean", ["x"], ["mean"], axes=[2, 3], keepdims=0), node("Log", ["mean"], ["y"])]
    assert "all-black" in faults(spec(save(tmp_path / "m.onnx", nodes)))[FINITE]


@pytest.mark.parametrize(
    ("tail", "matrix", "output", "classes", "cause"),
    [
        ([], None, "logits", "abcd", "4 classes"),
        ([], None, "probabilities", "abc", 'output = "logits"'),
        (["Softmax"], None, "logits", "abc", "double softmax"),
        (["Softmax", "Softmax"], None, "probabilities", "abc", "double softmax"),
        (["Softmax", "Softmax"], PAIR, "probabilities", "ab", "reach 0.731"),
        (["Sigmoid"], [[20], [-10], [-10]], "logits", "ab", "applied twice"),
    ],
)
def test_an_output_of_another_kind_is_named(tmp_path, tail, matrix, output, classes, cause):
    path = classifier(tmp_path / "m.onnx", *tail, matrix=matrix)
    assert cause in faults(spec(path, output, classes))[DECLARED]


def test_boxes_in_other_units_are_named(tmp_path):
    assert 'box_units = "fraction"' in faults(detector(tmp_path / "m.onnx", side=0.9))[DECLARED]


@pytest.mark.parametrize("output", ["logits", "probabilities"])
@pytest.mark.parametrize("constant", [[0, 0, 0], [0, 1, 0], [3, -1, 2]])
def test_a_collapsed_output_is_called_constant_and_not_a_double_softmax(tmp_path, output, constant):
    weights = {"bias": np.float32(constant)}
    path = classifier(tmp_path / "m.onnx", ("Add", "bias"), matrix=np.zeros((3, 3)), weights=weights)
    found = faults(spec(path, output))
    assert "is constant" in found[VARIES]
    assert "softmax" not in str(found)


def test_a_detector_is_judged_on_raw_scores(tmp_path):
    assert faults(detector(tmp_path / "quiet.onnx", gain=0.001)) == {}
    assert "no score above 0" in faults(detector(tmp_path / "dead.onnx", gain=0))[VARIES]


def test_a_model_that_is_sure_of_the_whole_sample_is_not_constant(tmp_path):
    path = classifier(tmp_path / "m.onnx", "Softmax", matrix=1000 * np.eye(3))
    assert faults(spec(path, "probabilities"), [flat(255, 0, 0), flat(240, 9, 9)]) == {}


def test_noise_in_the_graph_is_found(tmp_path):
    path = classifier(tmp_path / "m.onnx", "RandomNormalLike")
    assert "two runs" in faults(spec(path))[REPEATS]


def test_an_answer_for_only_the_first_image_of_a_batch_is_found(tmp_path):
    found = faults(detector(tmp_path / "m.onnx", batch=2, first_only=True))
    assert list(found) == [BATCHES]
    assert "Image 2 of a batch of 2" in found[BATCHES]


def test_a_batch_axis_that_is_dynamic_only_in_name_is_found(tmp_path):
    path = classifier(tmp_path / "m.onnx", ("Reshape", "one"), weights={"one": [1, 3]}, shape=DYNAMIC)
    assert "does not run" in faults(spec(path))[BATCHES]
