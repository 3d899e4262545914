"""Models that run in this process: what a user's function returns, and torch.export's .pt2 files."""

import hashlib
import pickle
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from visado.errors import refusal
from visado.models import user_code
from visado.models.imports import imported_names
from visado.models.runtimes import NotLoaded, Port, RawOutputs, cannot, require_runtime
from visado.plan.functions import file_of

SOURCE_INPUT = Port("input", (1, None, None, None), np.dtype(np.float32))
_turn = threading.Lock()  # A model may keep state between its layers, and torch has one count of threads.


class PythonRuntime:
    def __init__(self, model: Callable[..., Any], takes_torch: bool, threads: int) -> None:
        self._model, self._takes_torch, self._threads = model, takes_torch, threads

    def run(self, feeds: Mapping[str, np.ndarray]) -> RawOutputs:
        inputs = [values.copy() for values in feeds.values()]
        with _turn, user_code.blamed_on("path"):
            return answer_of(self._in_torch(inputs) if self._takes_torch else self._model(*inputs), "path")

    def _in_torch(self, inputs: list[np.ndarray]) -> Any:
        import torch

        torch.set_num_threads(self._threads)
        tensors = [torch.from_numpy(values) for values in inputs]
        weights = self._model.parameters() if isinstance(self._model, torch.nn.Module) else iter(())
        if (first := next((each for each in weights if each.is_floating_point()), None)) is not None:
            tensors = [each.to(first) if each.is_floating_point() else each for each in tensors]
        with torch.no_grad():
            return self._model(*tensors)


def _build(path: Path) -> Any:
    with user_code.blamed_on("path", NotLoaded):
        model = user_code.find(path, "path")()
    if not callable(model):
        raise refusal(
            f"`path` must name a function that returns the model, not {type(model).__name__}.", NotLoaded
        )
    return model


def _is_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def weights_hash(path: Path) -> str | None:
    """The SHA-256 of a torch module's state_dict. None for another callable, whose state is unknown."""
    if not _is_module(model := _build(path)):
        return None
    digest = hashlib.sha256()
    with user_code.blamed_on("path"):
        for part in _state(model.state_dict()):
            digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()


def _state(value: Any) -> Iterator[bytes]:
    """Not torch.save, whose bytes differ between releases and devices."""
    import torch

    if isinstance(value, torch.Tensor):
        tensor = (value.dequantize() if value.is_quantized else value).detach().cpu().to_dense()
        yield f"{value.dtype} {tuple(value.shape)}".encode()
        yield tensor.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
    elif isinstance(value, Mapping | list | tuple):
        for each in value.items() if isinstance(value, Mapping) else value:
            yield from _state(each)
    else:
        yield value.encode() if isinstance(value, str) else pickle.dumps(value, protocol=5)


def open_source(path: Path, threads: int) -> PythonRuntime:
    if is_module := _is_module(model := _build(path)):
        model.eval()
    file = file_of(path)
    return PythonRuntime(model, is_module or "torch" in imported_names(file, file.parent), threads)


def open_exported(path: Path, threads: int) -> PythonRuntime:
    return PythonRuntime(_load(path).module(), True, threads)


def describe_exported(path: Path) -> tuple[Port, ...]:
    """Its inputs."""
    program = _load(path)
    examples = {node.name: node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")}
    return tuple(_port(name, examples.get(name)) for name in program.graph_signature.user_inputs)


def _port(name: object, example: Any) -> Port:
    shape = tuple(side if type(side) is int else None for side in getattr(example, "shape", ()))
    kind = str(getattr(example, "dtype", "object")).removeprefix("torch.").replace("bfloat16", "float32")
    return Port(str(name), shape, np.dtype(kind))


def _load(path: Path) -> Any:
    require_runtime("torch")
    import torch

    try:
        return torch.export.load(path)
    except Exception as error:  # torch's exceptions share no base class.
        raise cannot("load", path, error) from error


def answer_of(returned: object, key: str) -> RawOutputs:
    """Every array in what was returned, under its key in a dictionary, or else its position."""
    arrays: dict[str, np.ndarray] = {}
    for name, values in _arrays(returned, ""):
        arrays[name if name and name not in arrays else f"{name or 'output'}{len(arrays)}"] = values
    if not arrays:
        raise refusal(
            f"The code under `{key}` must return arrays, but it returned {type(returned).__name__}."
        )
    return RawOutputs(arrays.values(), arrays)


def _arrays(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    if hasattr(value, "detach"):
        tensor = value.detach().cpu()
        yield name, (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy().copy()
    elif isinstance(value, np.ndarray | np.number | float | int):
        yield name, np.array(value)
    elif isinstance(value, Mapping):
        for key, each in value.items():
            yield from _arrays(each, str(key))
    elif isinstance(value, list) and _is_table(value):
        yield name, np.array(value, np.float64)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _arrays(each, name)


def _is_table(values: Any) -> bool:
    """Plain numbers in lists, as a function collects them row by row."""
    return all(np.isscalar(each) or (isinstance(each, list | tuple) and _is_table(each)) for each in values)
