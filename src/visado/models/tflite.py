"""TFLite files, through ai-edge-litert."""

import json
import threading
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from visado.models.runtimes import Port, RawOutputs, cannot, require_runtime


class LiteRuntime:
    """An interpreter holds its tensors, so each thread has its own."""

    def __init__(self, path: Path, threads: int) -> None:
        self._path = path
        self._threads = threads
        self._local = threading.local()
        self._interpreter()

    def _interpreter(self) -> Any:
        if not hasattr(self._local, "interpreter"):
            self._local.interpreter = _open(self._path, self._threads)
        return self._local.interpreter

    def run(self, feeds: Mapping[str, np.ndarray]) -> RawOutputs:
        interpreter = self._interpreter()
        try:
            inputs = interpreter.get_input_details()
            for port in inputs:
                if tuple(port["shape"]) != feeds[port["name"]].shape:
                    interpreter.resize_tensor_input(port["index"], feeds[port["name"]].shape, strict=True)
            interpreter.allocate_tensors()  # Does nothing unless a shape is new.
            for port in inputs:
                interpreter.set_tensor(port["index"], feeds[port["name"]])
            interpreter.invoke()
            ports = interpreter.get_output_details()
            return RawOutputs(
                [_real_values(interpreter, port) for port in ports], [port["name"] for port in ports]
            )
        except (ValueError, RuntimeError) as error:
            raise cannot("run", self._path, error) from error


def describe(path: Path) -> tuple[tuple[Port, ...], tuple[Port, ...], dict[str, Any]]:
    """The inputs, the outputs, and the metadata that Ultralytics appends to the file as a zip archive."""
    interpreter = _open(path, 1)
    tags = {}
    with suppress(zipfile.BadZipFile, KeyError, ValueError, TypeError), zipfile.ZipFile(path) as archive:
        tags = dict(json.loads(archive.read("metadata.json")))
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
    return tuple(map(_port, inputs)), tuple(map(_port, outputs)), tags


def _open(path: Path, threads: int) -> Any:
    require_runtime("ai_edge_litert")
    from ai_edge_litert.interpreter import Interpreter

    try:
        return Interpreter(str(path), num_threads=threads)
    except (ValueError, RuntimeError) as error:
        raise cannot("load", path, error) from error


def _port(details: Mapping[str, Any]) -> Port:
    shape = tuple(int(side) if side > 0 else None for side in details["shape_signature"])
    return Port(details["name"], shape, np.dtype(details["dtype"]), *details["quantization"])


def _real_values(interpreter: Any, details: Mapping[str, Any]) -> np.ndarray:
    values = interpreter.get_tensor(details["index"])
    scale, zero_point = details["quantization"]
    if scale and values.dtype.kind in "iu":
        return (values.astype(np.float32) - zero_point) * np.float32(scale)
    return values
