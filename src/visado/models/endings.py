"""The last operator that shapes each output of an ONNX graph."""

from typing import Any

from visado.tasks.raw import Ending

# They move or round values, and leave what kind of values they are.
CARRIERS = {
    "Cast", "Concat", "DequantizeLinear", "Dropout", "Flatten", "Gather", "Identity", "QuantizeLinear",
    "Reshape", "Resize", "Slice", "Squeeze", "Transpose", "Unsqueeze",
}  # fmt: skip
KINDS: dict[str, Ending] = {
    "Sigmoid": "sigmoid",
    "HardSigmoid": "sigmoid",
    "QLinearSigmoid": "sigmoid",
    "Softmax": "softmax",
    "QLinearSoftmax": "softmax",
    "Conv": "linear",
    "Gemm": "linear",
    "MatMul": "linear",
    "QGemm": "linear",
}


def endings(graph: Any) -> dict[str, Ending]:
    """By output name, for those where the graph leaves no doubt."""
    known: dict[str, Ending | None] = {}
    for node in graph.node:  # In topological order.
        before = [known.get(name) for name in node.input]
        kind = KINDS.get(node.op_type)
        if node.op_type in CARRIERS and before and (node.op_type != "Concat" or len(set(before)) == 1):
            kind = before[0]
        elif node.op_type == "Add" and "linear" in before:  # A bias.
            kind = "linear"
        known |= dict.fromkeys(node.output, kind)
    return {output.name: kind for output in graph.output if (kind := known.get(output.name))}
