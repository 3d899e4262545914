"""The one interface behind which onnxruntime and LiteRT run a model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import numpy as np

from visado.errors import ModelError, unknown
from visado.versions import version_of

CPU = "CPUExecutionProvider"
FATAL_ONLY = 4  # Every other fault also arrives as an exception.

# The official builds report to Microsoft over the network unless this is set before they start.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@dataclass(frozen=True)
class Port:
    """An input or output of a model. The properties read it as a batch of images."""

    name: str
    shape: tuple[int | None, ...]  # None for a dynamic axis.
    dtype: np.dtype
    scale: float = 0  # Above 0 where an integer q stands for (q - zero_point) * scale.
    zero_point: int = 0

    @property
    def channels_last(self) -> bool:
        return self.shape[3:] == (3,) and self.shape[1] != 3

    @property
    def size(self) -> tuple[int | None, ...]:
        return self.shape[1:3] if self.channels_last else self.shape[2:4]


class NotLoaded(ModelError):
    """A fault that no image has a part in."""


class Runtime(Protocol):
    def run(self, feeds: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """Every output, in the file's order. Several threads may call this at once."""


class OnnxRuntime:
    def __init__(self, path: Path, providers: Sequence[str], threads: int) -> None:
        import onnxruntime

        available = onnxruntime.get_available_providers()
        for provider in providers:
            if provider not in available:
                hint = unknown("provider", provider, onnxruntime.get_all_providers())
                is_real = provider in onnxruntime.get_all_providers()
                raise _not_used(
                    provider, f"this onnxruntime has only {', '.join(available)}" if is_real else hint
                )
        onnxruntime.set_default_logger_severity(FATAL_ONLY)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = FATAL_ONLY
        options.intra_op_num_threads = threads
        # Threads may spin between the operators of one run, but must stop with it.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # A provider may start and then take no operator. Releases that can tell are asked.
        is_audited = providers[0] != CPU and hasattr(onnxruntime, "OrtEpAssignedSubgraph")
        options.add_session_config_entry("session.record_ep_graph_assignment_info", str(int(is_audited)))
        try:
            self._session = onnxruntime.InferenceSession(path, options, list(providers), enable_fallback=0)
        except Exception as error:  # onnxruntime's exceptions share no base class.
            raise cannot("load", path, error) from error
        if self._session.get_providers()[0] != providers[0]:
            raise _not_used(providers[0], "it did not start; check its driver and libraries")
        if is_audited:
            parts = self._session.get_provider_graph_assignment_info()
            if providers[0] not in {part.ep_name for part in parts}:
                raise _not_used(providers[0], "it takes none of the model's operators")
        self._path = path

    def run(self, feeds: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        try:
            outputs = self._session.run(None, feeds)
        except Exception as error:
            raise cannot("run", self._path, error) from error
        # A sequence or a map fits no layout, but keeps its place among the outputs.
        return [output if isinstance(output, np.ndarray) else np.empty(0, object) for output in outputs]


def open_runtime(path: Path, providers: Sequence[str], threads: int) -> Runtime:
    if not is_tflite(path):
        return OnnxRuntime(path, providers, threads)
    if providers[0] != CPU:
        raise _not_used(providers[0], "a TFLite file runs only on the CPU")
    from visado.models.tflite import LiteRuntime

    return LiteRuntime(path, threads)


def is_tflite(path: Path) -> bool:
    return path.suffix.lower() == ".tflite"


def runtime_version(path: Path) -> str:
    """Such as "onnxruntime 1.32.0". The runtime is not imported, which keeps a cached rerun quick."""
    package = "ai_edge_litert" if is_tflite(path) else "onnxruntime"
    require_runtime(package)
    return version_of(package) or f"{package} {import_module(package).__version__}"  # Built from source.


def require_runtime(package: str) -> None:
    found = find_spec(package)
    if found is None or found.origin is None:
        wanted = "pytest-visado[tflite]" if package == "ai_edge_litert" else package
        message = f'This model needs a runtime that is not installed: pip install "{wanted}"'
        raise ModelError(message, public=message)


def cannot(verb: str, path: Path, error: Exception) -> ModelError:
    return (NotLoaded if verb == "load" else ModelError)(
        f"The runtime cannot {verb} {path}: {str(error).strip()}",
        public=f"The runtime cannot {verb} the model.",
    )


def _not_used(provider: str, cause: str) -> ModelError:
    message = (
        f"`providers` asks for {provider}, but the model would fall back from it: {cause}. "
        "Install the provider, or remove the key to judge the model on the CPU."
    )
    return NotLoaded(message, public=message)
