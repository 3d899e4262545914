"""How near the tensors inside an fp16 graph come to the largest number that fp16 holds.

The CPU provider computes most fp16 operators in fp32, so outputs that are finite there may be NaN elsewhere.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import TensorProto, helper, numpy_helper

from visado.models.formats import format_of
from visado.models.scratch import ScratchGraph

TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")


def uses_half(path: Path) -> bool:
    return format_of(path) == "onnx" and any(
        _holders_of_half(onnx.load(path, "protobuf", load_external_data=False))
    )


def peaks(path: Path, feeds: Iterable[Mapping[str, np.ndarray]]) -> dict[str, float]:
    """The largest magnitude that each fp16 node gives, in running order."""
    model = onnx.inliner.inline_local_functions(onnx.load(path, format="protobuf"))
    makers = {name: node.name or name for node in model.graph.node for name in node.output if name}
    types = ScratchGraph(_giving(model, makers)).output_types()
    halves = [name for name in makers if types[name] == "tensor(float16)"]
    if not halves:
        return {}
    _widen(model)
    graph, highest = ScratchGraph(_giving(model, _add_peaks(model, halves))), np.zeros(len(halves))
    for feed in feeds:
        wide = {name: x.astype(np.float32) if x.dtype == np.float16 else x for name, x in feed.items()}
        found = np.array([peak.item() for peak in graph.run(wide).values()])
        # What is infinite even in fp32 is meant to be, as an attention mask is.
        highest = np.maximum(highest, np.where(np.isfinite(found), found, 0))
    by_node: dict[str, float] = {}
    for name, peak in zip(halves, highest.tolist(), strict=True):
        by_node[makers[name]] = max(peak, by_node.get(makers[name], 0))
    return by_node


def _giving(model: onnx.ModelProto, outputs: Iterable[str]) -> bytes:
    model.graph.ClearField("output")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    return model.SerializeToString()


def _add_peaks(model: onnx.ModelProto, tensors: list[str]) -> list[str]:
    """Reduced inside the graph, so that no more tensors are alive than in an ordinary run."""
    wanted, nodes = set(tensors), []
    for node in model.graph.node:
        nodes.append(node)
        for name in wanted.intersection(node.output):
            nodes.append(helper.make_node("Abs", [name], [f"{name} size"]))
            nodes.append(helper.make_node("ReduceMax", [f"{name} size"], [f"{name} peak"]))
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return [f"{name} peak" for name in tensors]


def _widen(model: onnx.ModelProto) -> None:
    """The same graph in fp32, where a value past the limit can be read."""
    for holder in list(_holders_of_half(model)):
        if isinstance(holder, TensorProto):
            wide = numpy_helper.to_array(holder).astype(np.float32)
            holder.CopyFrom(numpy_helper.from_array(wide, holder.name))
        elif isinstance(holder, onnx.AttributeProto):
            holder.i = TensorProto.FLOAT
        else:
            holder.elem_type = TensorProto.FLOAT


def _holders_of_half(message: Any) -> Iterator[Any]:
    """Each weight, declared type and cast that is fp16, in subgraphs too."""
    if isinstance(message, TensorProto):
        kind = message.data_type
    elif isinstance(message, onnx.TypeProto.Tensor):
        kind = message.elem_type
    elif isinstance(message, onnx.AttributeProto) and message.name in TYPE_ATTRIBUTES:
        kind = message.i
    else:
        kind = None
        for field, value in message.ListFields():
            if field.message_type is not None:
                for child in [value] if hasattr(value, "ListFields") else value:
                    yield from _holders_of_half(child)
    if kind == TensorProto.FLOAT16:
        yield message
