"""The kinds of model that `path` may name, and the runtime of each."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Literal

from visado.models import python_models
from visado.models.runtimes import CPU, OnnxRuntime, Runtime, not_used, require_runtime
from visado.models.tflite import LiteRuntime
from visado.plan.functions import function_name
from visado.plan.model_spec import ProviderOptions
from visado.versions import version_of

Format = Literal["onnx", "ort", "tflite", "pt2", "python"]

BY_SUFFIX: dict[str, Format] = {".ort": "ort", ".tflite": "tflite", ".pt2": "pt2"}
PACKAGES = {"onnx": "onnxruntime", "ort": "onnxruntime", "tflite": "ai_edge_litert", "pt2": "torch"}


def format_of(path: Path) -> Format:
    return "python" if function_name(path) else BY_SUFFIX.get(path.suffix.lower(), "onnx")


def open_runtime(
    path: Path, providers: Sequence[str], threads: int, options: ProviderOptions | None = None
) -> Runtime:
    if (kind := format_of(path)) in ("onnx", "ort"):
        return OnnxRuntime(path, providers, threads, options or {})
    if providers[0] != CPU or options:
        raise not_used(providers[0], "this kind of model runs only on the CPU, and takes no options")
    if kind == "tflite":
        return LiteRuntime(path, threads)
    return (python_models.open_exported if kind == "pt2" else python_models.open_source)(path, threads)


def runtime_version(path: Path) -> str:
    """Such as "onnxruntime 1.32.0". The runtime is not imported, which keeps a cached rerun quick."""
    if (package := PACKAGES.get(format_of(path))) is None:
        return "python"
    require_runtime(package)
    return version_of(package) or f"{package} {import_module(package).__version__}"  # Built from source.
