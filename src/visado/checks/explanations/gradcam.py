"""Grad-CAM from the ONNX graph alone.

A channel's weight is the gradient of the class score summed over the channel. That equals the derivative
along the whole channel, so two runs of the small head measure it, and no backward pass is needed.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from visado.checks.explanations import graph
from visado.checks.explanations.masking import Mapper, chunks
from visado.checks.explanations.recipe import INSTEAD
from visado.errors import ModelError, unknown
from visado.models.scratch import ScratchGraph

_STEP = 0.003  # Of the features' spread: above float32 rounding, below most kinks of a ReLU.
_ATTENTION = {"Softmax", "Attention", "MultiHeadAttention"}
_COARSE = {"tensor(float16)", "tensor(bfloat16)", "tensor(int8)", "tensor(uint8)"}


class GradCam:
    def __init__(
        self, path: Path, probe: np.ndarray, output: str | None = None, layer: str | None = None
    ) -> None:
        """`probe` is any input that the model takes. `layer` names the tensor to cut at."""
        self._path, self._model = path, onnx.load(path)
        self._image = _input_like(self._model.graph, probe)
        score = graph.before_softmax(self._model.graph, output or self._model.graph.output[0].name)
        maps = self._feature_maps(score, probe)
        self.layer = self._choose(list(maps), layer)
        shape, self._channel_axis = maps[self.layer]
        features = onnx.helper.make_tensor_value_info(self.layer, onnx.TensorProto.FLOAT, shape)
        self._check_head(score, named=layer is not None)
        self._body = self._part([self._image], [self.layer])
        # The head may read the image's shape, such as the batch size, though never its values.
        self._head = self._part([self._image, features], [score])
        del self._model

    def __call__(self, tensor: np.ndarray, target: int, spread: Mapper = map) -> np.ndarray:
        """The first image's map for class `target`, on the features' grid. Its peak is 1, or it is all 0."""
        features = self._body.run({self._image.name: tensor})[self.layer]
        step = _STEP * float(features.std()) or _STEP

        def slopes(channels: np.ndarray) -> list[float]:
            moved = features.copy()
            planes, found = np.moveaxis(moved, self._channel_axis, 0), []
            for channel in channels:
                plane = planes[channel].copy()
                planes[channel] = plane + step
                above = self._score(tensor, moved, target)
                planes[channel] = plane - step
                found.append((above - self._score(tensor, moved, target)) / (2 * step))
                planes[channel] = plane
            return found

        channels = np.arange(features.shape[self._channel_axis])
        weights = np.concatenate(list(spread(slopes, chunks(channels))))
        heat = np.maximum(np.moveaxis(features, self._channel_axis, -1)[0] @ weights, 0)
        return heat / (heat.max() or 1)

    def _score(self, tensor: np.ndarray, features: np.ndarray, target: int) -> float:
        (batch,) = self._head.run({self._image.name: tensor, self.layer: features}).values()
        scores = batch.reshape(len(tensor), -1)[0]
        if len(scores) == 1:  # One logit speaks for the second of two classes.
            return float(scores[0] if target else -scores[0])
        return float(scores[target])

    def _feature_maps(self, score: str, probe: np.ndarray) -> dict[str, tuple[tuple[int, ...], int]]:
        """The shape and channel axis of each spatial bottleneck. A run is surer than shape inference."""
        nodes = graph.between(self._model.graph, self._image.name, score)
        names = graph.bottlenecks(nodes, self._image.name)
        values = self._part([self._image], names).run({self._image.name: probe}) if names else {}
        return {
            name: (value.shape, axis)
            for name, value in values.items()
            if (axis := _channel_axis(np.shape(value), probe.shape))
        }

    def _choose(self, maps: list[str], layer: str | None) -> str:
        if not maps:
            raise self._refusal("it has no spatial feature map that every path to the output crosses")
        if layer is not None and layer not in maps:
            raise ModelError(
                f"{self._path}: {unknown('layer', layer, reversed(maps))} (`layer` names a spatial tensor "
                "that every path to the output crosses; leave it out for the last one)",
                public="The gate's `layer` is not a spatial feature map of the model.",
            )
        return layer or maps[-1]

    def _check_head(self, score: str, named: bool) -> None:
        nodes = graph.between(self._model.graph, self.layer, score)
        if any("Quantize" in node.op_type or "QLinear" in node.op_type for node in nodes):
            raise self._refusal("its head is quantised, so the score moves in steps and has no gradient")
        tensors = [self.layer, *filter(None, (name for node in nodes for name in node.output))]
        if _COARSE.intersection(self._part([self._image], tensors).output_types().values()):
            raise self._refusal("its head computes in fewer than 32 bits, too coarse to measure a gradient")
        if not named and any(node.op_type in _ATTENTION for node in nodes):
            raise self._refusal("its last spatial feature map comes before its attention layers")

    def _refusal(self, reason: str) -> ModelError:
        return ModelError(
            f"{self._path}: Grad-CAM cannot explain this model: {reason}. {INSTEAD}.",
            public=f"Grad-CAM cannot explain this model: {reason}. {INSTEAD}.",
        )

    def _part(self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[str]) -> ScratchGraph:
        return ScratchGraph(graph.part(self._model, inputs, outputs))


def _input_like(whole: onnx.GraphProto, probe: np.ndarray) -> onnx.ValueInfoProto:
    """The image input with a fixed shape, so that the runtime folds away whatever only reads shapes."""
    weights = {tensor.name for tensor in whole.initializer}
    name = next(each.name for each in whole.input if each.name not in weights)
    kind = onnx.helper.np_dtype_to_tensor_dtype(probe.dtype)
    return onnx.helper.make_tensor_value_info(name, kind, probe.shape)


def _channel_axis(shape: tuple[int, ...], image: tuple[int, ...]) -> int | None:
    """1 or 3, whichever leaves a grid shaped more like the image. None where that is no grid, as at 1x1."""
    if len(shape) != 4:
        return None
    height, width = image[2:] if image[1] <= 3 else image[1:3]
    grids = {1: shape[2:], 3: shape[1:3]}
    axis = min(grids, key=lambda axis: abs(np.log(grids[axis][0] / grids[axis][1] * width / height)))
    return axis if min(grids[axis]) > 1 else None
