"""A float graph with only some of its nodes quantised, each as its quantised twin has it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, helper

from visado.checks.explanations.graph import part, reads
from visado.models.machine import usable_cores
from visado.models.scratch import ScratchGraph

Tensors = Mapping[str, np.ndarray]

TWIN = "twin/"  # Keeps the names of the quantised graph apart from those of the float one.
RESTORE = "DequantizeLinear"
FOLDED = ("Relu", "Clip")  # A quantiser drops these, and clips by the range of the next QuantizeLinear.


@dataclass
class QuantisedNode:
    """A node that the twin quantises."""

    operator: str
    tensors: set[str] = field(default_factory=set)  # The float graph's, that are rounded for its sake.
    weights: dict[int, str] = field(default_factory=dict)  # The twin's tensor for each such input.


class Hybrids:
    """As in onnxruntime's quantiser, a tensor is rounded while any quantised node reads or writes it.

    Each hybrid is built up from the float graph, so an activation that the twin has folded is never lost.
    """

    def __init__(self, original: ModelProto, twin: ModelProto) -> None:
        self.outputs = [value.name for value in original.graph.output]
        self.units: dict[str, QuantisedNode] = {}  # By name, in running order.
        self._nodes = list(original.graph.node)
        self._varying = varying(original)
        self._pairs: dict[str, tuple[NodeProto, NodeProto]] = {}
        self._find_units(twin)
        if self.units:
            self._drop_bystanders()
        theirs = onnx.compose.add_prefix(twin, TWIN).graph
        moving = {TWIN + name for name in varying(twin)}
        self._constants = [node for node in theirs.node if not moving.intersection(node.output)]
        self._model = ModelProto(ir_version=twin.ir_version, functions=original.functions)
        versions = {used.domain: used for used in [*twin.opset_import, *original.opset_import]}
        self._model.opset_import.extend(versions.values())
        self._model.graph.initializer.extend([*original.graph.initializer, *theirs.initializer])

    def are_twins(self) -> bool:
        """Whether the quantised weights are the float ones, to within a step of their rounding."""
        scales = {node.output[0]: node.input[1] for node in self._constants if node.op_type == RESTORE}
        weights = [
            (node.input[at], TWIN + weight, scales[TWIN + weight])
            for node in self._nodes
            if node.name in self.units
            for at, weight in self.units[node.name].weights.items()
        ]
        (values,) = self.run((), [{}], [name for names in weights for name in names])
        return all(
            old.shape == new.shape and np.abs(new - old).max() <= step.max()
            for old, new, step in ([values[name] for name in names] for names in weights)
            if old.ndim > 1  # A bias is rounded more finely than fp32 can show.
        )

    def start(self, name: str) -> int:
        """The first step of the float graph that changes when this node alone is quantised."""
        tensors = self.units[name].tensors
        return next(
            at
            for at, node in enumerate(self._nodes)
            if node.name == name or tensors.intersection(reads(node))
        )

    def alive(self, step: int) -> list[str]:
        """The float tensors that the steps before this one hand on to the rest."""
        made_later = {name for node in self._nodes[step:] for name in node.output}
        wanted = {name for node in self._nodes[step:] for name in reads(node)}.union(self.outputs)
        return sorted(wanted.intersection(self._varying) - made_later)

    def run(self, quantised: Collection[str], given: Sequence[Tensors], wanted: list[str]) -> list[Tensors]:
        """For each image, the `wanted` tensors. Only the nodes between the `given` ones and those are run."""
        return self.prepared(quantised, given, wanted)()

    def prepared(
        self, quantised: Collection[str], given: Sequence[Tensors], wanted: list[str]
    ) -> Callable[[], list[Tensors]]:
        """`run`, for later. Loading a graph takes one core, so it is done while the one before it runs."""
        rounded = {tensor for name in quantised for tensor in self.units[name].tensors}
        names = {name: f"{name} rounded" if name in rounded else name for name in wanted}
        loading = None
        if missing := [name for name in names.values() if name not in given[0]]:
            loader = ThreadPoolExecutor(1)
            loading = loader.submit(ScratchGraph, self._graph(quantised, rounded, given, missing))
            loader.shutdown(wait=False)

        def run() -> list[Tensors]:
            known = list(given)
            if graph := loading and loading.result():
                with ThreadPoolExecutor(usable_cores()) as pool:
                    known = list(pool.map(lambda tensors: {**tensors, **graph.run(tensors)}, given))
            return [{name: tensors[own] for name, own in names.items()} for tensors in known]

        return run

    def _graph(
        self, quantised: Collection[str], rounded: set[str], given: Sequence[Tensors], outputs: list[str]
    ) -> bytes:
        nodes = [*self._constants, *self._rounding(rounded.intersection(given[0]))]
        for original in self._nodes:
            node = NodeProto()
            node.CopyFrom(original)
            node.input[:] = [f"{name} rounded" if name in rounded else name for name in node.input]
            for at, weight in self.units[node.name].weights.items() if node.name in quantised else ():
                node.input[at] = TWIN + weight
            nodes += [node, *self._rounding(rounded.intersection(node.output).difference(given[0]))]
        self._model.graph.ClearField("node")
        self._model.graph.node.extend(nodes)
        inputs = [_declared(name, [tensors[name] for tensors in given]) for name in given[0]]
        return part(self._model, inputs, outputs)

    def _rounding(self, tensors: Iterable[str]) -> list[NodeProto]:
        nodes = []
        for name in sorted(tensors):
            ends = (name, f"{name} integer"), (f"{name} integer", f"{name} rounded")
            for like, (source, target) in zip(self._pairs[name], ends, strict=True):
                scales = [x and TWIN + x for x in like.input[1:]]
                nodes.append(helper.make_node(like.op_type, [source, *scales], [target], domain=like.domain))
                nodes[-1].attribute.extend(like.attribute)
        return nodes

    def _find_units(self, twin: ModelProto) -> None:
        moving = varying(twin)
        named = {node.name: node for node in twin.graph.node if node.name}
        makers = {name: node for node in twin.graph.node for name in node.output}
        restored = {name: node for name, node in makers.items() if node.op_type == RESTORE}
        pairs = {
            name: (makers[node.input[0]], node)
            for name, node in restored.items()
            if name in moving and makers.get(node.input[0], node).op_type == "QuantizeLinear"
        }
        after = {pair[0].input[0]: pair for pair in pairs.values()}
        folded = {n.input[0]: n.output[0] for n in self._nodes if n.op_type in FOLDED and n.name not in named}
        for node in self._nodes:
            same = named.get(node.name)
            if same is None or same.op_type != node.op_type or not self._varying.intersection(node.output):
                continue
            unit, inputs = QuantisedNode(node.op_type), list(zip(node.input, same.input, strict=False))
            unit.weights = {at: x for at, (_, x) in enumerate(inputs) if x in restored and x not in moving}
            own = {mine: pairs[theirs] for mine, theirs in inputs if theirs in pairs}
            ends = zip(node.output, same.output, strict=False)
            written = {folded.get(mine, mine): after[theirs] for mine, theirs in ends if theirs in after}
            # A node that was left in float may still touch a tensor that is rounded for its neighbour.
            if unit.weights or (own and written):
                self._pairs |= own | written
                unit.tensors = {*own, *written}
                self.units[node.name] = unit

    def _drop_bystanders(self) -> None:
        """An operator that the quantiser passes over, such as HardSwish, only lies between those it takes."""
        from onnxruntime.quantization.registry import QDQRegistry, QLinearOpsRegistry

        taken = {x for x, unit in self.units.items() if unit.operator in QDQRegistry | QLinearOpsRegistry}
        explained = {tensor for name in taken for tensor in self.units[name].tensors}
        self.units = {
            name: unit
            for name, unit in self.units.items()
            if name in taken or unit.weights or unit.tensors - explained
        }


def varying(model: ModelProto) -> set[str]:
    """The tensors that depend on the model's inputs."""
    found = {value.name for value in model.graph.input} - {each.name for each in model.graph.initializer}
    for node in model.graph.node:
        if found.intersection(reads(node)):
            found.update(filter(None, node.output))
    return found


def _declared(name: str, values: Sequence[np.ndarray]) -> onnx.ValueInfoProto:
    sides = zip(*(each.shape for each in values), strict=True)
    shape = [side[0] if len(set(side)) == 1 else None for side in sides]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values[0].dtype), shape)
