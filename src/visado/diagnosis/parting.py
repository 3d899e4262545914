"""The node at which a graph stops computing what its reference does.

Tensors are matched by their values, since exporters and optimisers rename, fuse and split them.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto

from visado.checks.explanations.graph import reads
from visado.diagnosis.hybrids import varying
from visado.diagnosis.sketches import Sketches
from visado.errors import some
from visado.evidence.records import Cause
from visado.exhibits.parts import Chart, Series

FP16_ROUNDING = 1e-3  # The relative error that fp16 alone gives.
INT8_ROUNDING = 0.02
JUMP = 5
LAYERS = {"Conv", "Gemm", "MatMul"}
# These make no new value, and an exporter adds them freely.
PASSING_ON = {"Cast", "Flatten", "Identity", "Reshape", "Shape", "Squeeze", "Transpose", "Unsqueeze"}
CHECK_THE_NODE = (
    "Check that node's weights and attributes in both models, and that both come from the same checkpoint. "
    "Then export the wrong one again."
)


class Parting(NamedTuple):
    cause: Cause
    is_deep: bool  # A layer before it agrees, so the two are fed alike and no preprocessing is to blame.


def parting(gate: str, model: ModelProto, own: Sketches, reference: Sketches) -> Parting | None:
    moving = varying(model)
    nodes = [node for node in model.graph.node if moving.intersection(node.output)]
    errors = _lasting_errors(nodes, _nearest(own, reference))
    noise = INT8_ROUNDING if any("Quantize" in node.op_type for node in nodes) else FP16_ROUNDING
    agreed = dict.fromkeys(moving, 0.0)  # The error of each tensor, as the last node to compute left it.
    for position, node in enumerate(nodes, 1):
        before = max(agreed.get(name, 0) for name in reads(node))
        after = errors[position - 1]
        if node.op_type in PASSING_ON or after == np.inf:
            after = before
        elif after >= JUMP * max(before, noise):
            name, weights = node.name or node.output[0], _weights(model, node)
            cause = Cause(
                gate=gate,
                cause=f"the two models part at node {name} ({node.op_type}{weights}).",
                shown_by=f"On {len(next(iter(own.values()))[1])} images, its inputs are within "
                f"{before:.1%} of the reference's, and from its output on no tensor is nearer than "
                f"{after:.1%}.",
                fix=CHECK_THE_NODE,
                chart=_chart(errors, position, name),
            )
            earlier = zip(nodes[: position - 1], errors, strict=False)
            return Parting(cause, any(x.op_type in LAYERS and error < FP16_ROUNDING for x, error in earlier))
        agreed |= dict.fromkeys(node.output, after)
    return None


def _nearest(own: Sketches, reference: Sketches) -> dict[str, float]:
    """Each tensor's relative distance from the likest one of the reference, and 1 at most."""
    by_size = defaultdict(list)
    for size, rows in reference.values():
        by_size[size].append(rows)
    nearest = {}
    for name, (size, rows) in own.items():
        spread = np.linalg.norm(rows - rows.mean(0))
        if size in by_size and spread > FP16_ROUNDING * np.linalg.norm(rows):  # Constants agree by accident.
            gaps = np.array(by_size[size]) - rows
            whole = np.linalg.norm(gaps, axis=(1, 2)) / np.linalg.norm(rows)
            # A large offset, such as a grid of anchors, would hide an error in what varies by image.
            by_image = np.linalg.norm(gaps - gaps.mean(1, keepdims=True), axis=(1, 2)) / spread
            nearest[name] = min(float(np.maximum(whole, by_image).min()), 1)
    return nearest


def _lasting_errors(nodes: list[NodeProto], nearest: dict[str, float]) -> list[float]:
    """By node, the least error at it or after it: a step that the reference lacks is no fault in itself."""
    least, errors = defaultdict(lambda: np.inf, nearest), []
    for node in reversed(nodes):
        errors.append(min(least[name] for name in node.output))
        if node.op_type not in ("Shape", "Size"):  # What follows these says nothing of the values.
            for name in reads(node):
                least[name] = min(least[name], errors[-1])
    return errors[::-1]


def _weights(model: ModelProto, node: NodeProto) -> str:
    """An exporter that numbers its nodes still names their weights after the layer."""
    own = (each for each in model.graph.initializer if each.name in node.input and each.dims)
    names = [each.name for each in own if each.data_type != each.INT64]
    return f", with the weights {some(names, 3)}" if names else ""


def _chart(errors: list[float], position: int, name: str) -> Chart:
    return Chart(
        title="Error along the graph",
        alt=f"The relative error against the reference at each node. It jumps at {name}.",
        x_label="node, in running order",
        y_label="relative error",
        series=[Series(name="error", x=list(range(1, len(errors) + 1)), y=list(errors))],
        marks={"they part": position},
    )
