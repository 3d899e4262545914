"""Small ONNX graphs for the tests of inference."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from visado.plan.model_spec import ModelSpec

node = helper.make_node


def save(
    path, nodes, weights=None, *, shape=(1, 3, 8, 8), dtype="float32", outputs=("y",), tags=None, **saving
):
    """A graph from the input x. The outputs' types and shapes are inferred."""
    image = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", [image], [onnx.ValueInfoProto(name=n) for n in outputs], tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    helper.set_model_props(model, {key: str(value) for key, value in (tags or {}).items()})
    onnx.save(onnx.shape_inference.infer_shapes(model), path, **saving)
    return path


def classifier(path, *tail, matrix=None, weights=None, **options):
    """Each channel's mean less 0.5, times a matrix, then each operator or (operator, weight) of `tail`."""
    nodes = [
        node("ReduceMean", ["x"], ["colour"], axes=[2, 3], keepdims=0),
        node("Sub", ["colour", "half"], ["centred"]),
        node("MatMul", ["centred", "matrix"], ["step0"]),
    ]
    for index, step in enumerate([*tail, "Identity"]):
        operator, *others = [step] if isinstance(step, str) else step
        nodes.append(node(operator, [f"step{index}", *others], [f"step{index + 1}"]))
    nodes[-1].output[0] = "y"
    dtype = np.dtype(options.get("dtype", "float32"))
    matrix = np.asarray(20 * np.eye(3) if matrix is None else matrix, dtype)
    return save(path, nodes, {"half": dtype.type(0.5), "matrix": matrix, **(weights or {})}, **options)


def spec(path=None, output="logits", classes="rgb", preprocess=None, **keys):
    preprocess = {"resize": "stretch", **(preprocess or {})}
    return ModelSpec(path=path, output=output, classes=tuple(classes), preprocess=preprocess, **keys)


def flat(*colour, size=(12, 20)):
    return np.full((*size, 3), colour, np.uint8)


def red_detector(path, box, strength=1):
    """One box, whose score is `strength` times the mean of the red channel."""
    matrix = np.zeros((3, 6), np.float32)
    matrix[0, 4] = strength
    nodes = [
        node("ReduceMean", ["x"], ["colour"], axes=[2, 3], keepdims=0),
        node("MatMul", ["colour", "matrix"], ["score"]),
        node("Add", ["score", "box"], ["y"]),
    ]
    return save(path, nodes, {"matrix": matrix, "box": np.float32([[[*box, 0, 0]]])})
