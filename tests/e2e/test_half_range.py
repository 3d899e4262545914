"""An fp16 graph is held to fp16's range inside, although the CPU computes it in fp32."""

import numpy as np
import onnx
import pytest
from checking import checked
from graphs import node, save
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

HALF = np.float16


def amplifier(path, gain):
    """Each channel's mean, times 500, times `gain`, and then divided by both again."""
    nodes = [
        node("Cast", ["x"], ["half"], to=TensorProto.FLOAT16),
        node("ReduceMean", ["half"], ["colour"], axes=[2, 3], keepdims=0),
        node("MatMul", ["colour", "first"], ["large"]),
        node("MatMul", ["large", "second"], ["huge"], "amplify"),
        node("MatMul", ["huge", "back"], ["logits"]),
        node("Cast", ["logits"], ["y"], to=TensorProto.FLOAT),
    ]
    weights = {"first": -500, "second": gain, "back": -0.02 / gain}
    return save(path, nodes, {name: (value * np.eye(3)).astype(HALF) for name, value in weights.items()})


@pytest.fixture
def project(project):
    project.add_classifier(each=4)
    project.plan["gates"] = {"file": {"check": "model", "max": {"size_mb": 1}}}
    return project


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_overflow_that_the_cpu_hides_fails_with_its_node(project):
    model = amplifier("model.onnx", 400)
    (in_true_fp16,) = ReferenceEvaluator(model).run(None, {"x": np.full((1, 3, 8, 8), 0.6, np.float32)})
    assert not np.isfinite(in_true_fp16).any()
    run = checked(project)
    entry = run.entry("file", "contract_faults")
    assert entry["status"] == "FAIL" and "Node amplify reaches 1" in entry["detail"]
    assert run.table("file", "The fp16 nodes")["amplify"]["headroom"] == pytest.approx(0.51, abs=0.03)


@pytest.mark.parametrize(("floor", "status"), [(2, "PASS"), (10, "FAIL")])
def test_the_headroom_of_a_sound_graph_can_be_limited(project, floor, status):
    amplifier("model.onnx", 40)
    project.plan["gates"]["file"] = {"check": "model", "min": {"fp16_headroom": floor}}
    run = checked(project)
    assert run.entry("file", "contract_faults")["status"] == "PASS"
    entry = run.entry("file", "fp16_headroom")
    assert (entry["status"], entry["estimate"]) == (status, pytest.approx(5.1, abs=0.3))


def test_weights_in_a_sidecar_are_widened_too(project):
    onnx.save(
        onnx.load(amplifier("whole.onnx", 400)), "model.onnx", save_as_external_data=True, size_threshold=0
    )
    assert "Node amplify" in checked(project).entry("file", "contract_faults")["detail"]


def test_an_fp32_graph_has_no_headroom_to_pass_on(project):
    assert "fp16" not in str(checked(project).verdict["experiments"])
    project.plan["gates"]["file"] = {"check": "model", "min": {"fp16_headroom": 2}}
    assert checked(project).verdict["verdict"] == "INCONCLUSIVE"
