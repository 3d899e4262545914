"""Where an ONNX graph can be cut in two, and the parts."""

from collections.abc import Iterator, Sequence

import onnx
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto

_READS_NO_VALUES = {"Shape", "Size"}
_SQUASHES = {"Softmax", "LogSoftmax", "Sigmoid"}
_REARRANGES = {"Identity", "Cast", "Flatten", "Reshape", "Squeeze", "Unsqueeze"}


def before_softmax(graph: GraphProto, output: str) -> str:
    """The tensor that a final softmax or sigmoid reads, or `output` itself where there is none."""
    producers = {name: node for node in graph.node for name in node.output}
    node = producers.get(output)
    while node is not None and node.op_type in _REARRANGES:
        node = producers.get(node.input[0])
    return node.input[0] if node is not None and node.op_type in _SQUASHES else output


def between(graph: GraphProto, source: str, target: str) -> list[NodeProto]:
    """The nodes that carry the values of `source` to `target`, in running order."""
    reached, nodes = {source}, []
    for node in _needed(graph, [target], [source]):
        if node.op_type not in _READS_NO_VALUES and reached.intersection(reads(node)):
            reached.update(node.output)
            nodes.append(node)
    return nodes


def bottlenecks(nodes: Sequence[NodeProto], source: str) -> list[str]:
    """The tensors that all values pass through: none lies inside a residual or squeeze-and-excite block."""
    last_read = {name: step for step, node in enumerate(nodes) for name in reads(node)}
    alive = {source}
    found: list[str] = []
    for step, node in enumerate(nodes):
        alive = {name for name in alive.union(node.output) if last_read.get(name, -1) > step}
        if len(alive) == 1:
            found.extend(alive.intersection(node.output))
    return found


def part(model: ModelProto, inputs: Sequence[ValueInfoProto], outputs: Sequence[str]) -> bytes:
    """The model that computes `outputs` from `inputs`."""
    nodes = _needed(model.graph, outputs, [each.name for each in inputs])
    read = {name for node in nodes for name in reads(node)}.union(outputs)
    weights = [tensor for tensor in model.graph.initializer if tensor.name in read]
    untyped = [ValueInfoProto(name=name) for name in outputs]
    graph = onnx.helper.make_graph(nodes, "part", inputs, untyped, weights)
    return onnx.helper.make_model(
        graph,
        ir_version=max(model.ir_version, 4),  # Before 4, weights had to be listed as inputs.
        opset_imports=model.opset_import,
        functions=model.functions,
    ).SerializeToString()


def _needed(graph: GraphProto, outputs: Sequence[str], given: Sequence[str]) -> list[NodeProto]:
    wanted, nodes = set(outputs), []
    for node in reversed(graph.node):
        if wanted.intersection(node.output).difference(given):
            wanted.update(reads(node))
            nodes.append(node)
    return nodes[::-1]


def reads(node: NodeProto) -> Iterator[str]:
    """The branches of an If read outer tensors without listing them as its inputs."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from reads(inner)
