"""The tensors inside a model, each reduced to a few numbers that keep the distances between them."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import onnx

from visado.diagnosis.hybrids import varying
from visado.models.scratch import ScratchGraph

SUMS = 251  # A prime, so that no axis of a tensor lines up with it.

Sketches = dict[str, tuple[int, np.ndarray]]  # By tensor: its size, and a row of LENGTH for each image.


def of_graph(model: onnx.ModelProto, feeds: Iterable[Mapping[str, np.ndarray]]) -> Sketches:
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    opened.graph.ClearField("output")
    opened.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(varying(model)))
    graph = ScratchGraph(opened.SerializeToString())
    return _stacked([{name: _sketch(x) for name, x in graph.run(feed).items()} for feed in feeds])


def of_torch(run: Callable[[np.ndarray], object], tensors: Iterable[np.ndarray]) -> Sketches:
    """The result of each torch function that `run` calls: an exporter may keep any of them."""
    import torch

    images: list[dict[str, Any]] = []

    class Watching(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = func(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor) and result.is_floating_point():
                images[-1][str(len(images[-1]))] = _sketch(result.float().numpy(force=True))
            return result

    for tensor in tensors:
        images.append({})
        with Watching():
            run(tensor)
    return _stacked(images)


def _stacked(images: list[dict[str, tuple[int, np.ndarray] | None]]) -> Sketches:
    """Without the tensors whose size or presence depends on the image."""
    stacked = {}
    for name in images[0]:
        found = [sketch for image in images if (sketch := image.get(name))]
        if len(found) == len(images) and len({size for size, _ in found}) == 1:
            stacked[name] = found[0][0], np.array([row for _, row in found])
    return stacked


def _sketch(values: object) -> tuple[int, np.ndarray] | None:
    """A count sketch: every value is added, with a random sign, to one of a few sums."""
    if not isinstance(values, np.ndarray) or values.dtype.kind != "f" or not np.isfinite(values).all():
        return None
    signed = values.ravel() * _signs(values.size)
    return values.size, np.pad(signed, (0, -values.size % SUMS)).reshape(-1, SUMS).sum(0, dtype=float)


@lru_cache(maxsize=32)
def _signs(size: int) -> np.ndarray:
    return 2 * np.random.default_rng(0).integers(0, 2, size, np.int8) - 1
