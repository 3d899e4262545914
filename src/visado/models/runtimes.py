"""The one interface behind which a model runs, and onnxruntime behind it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from visado.errors import ModelError, refusal, unknown
from visado.plan.model_spec import ProviderOptions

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
        return self.shape[3:] in ((3,), (1,)) and self.shape[1] not in (3, self.shape[3])

    @property
    def channels(self) -> int | None:
        return self.shape[3 if self.channels_last else 1]

    @property
    def batched(self) -> "Port":
        """torchvision's detectors take one image, with no batch axis."""
        return replace(self, shape=(1, *self.shape)) if len(self.shape) == 3 else self

    @property
    def size(self) -> tuple[int | None, ...]:
        return self.shape[1:3] if self.channels_last else self.shape[2:4]


class RawOutputs(list[np.ndarray]):
    """A model's outputs, in its own order. Each can be had by its name too."""

    def __init__(self, outputs: Iterable[np.ndarray], names: Iterable[str]) -> None:
        super().__init__(outputs)
        self.names = list(names)

    def __getitem__(self, key: Any) -> Any:
        return (
            dict(zip(self.names, self, strict=True))[key]
            if isinstance(key, str)
            else super().__getitem__(key)
        )

    def part(self, images: slice, batch: int) -> "RawOutputs":
        return RawOutputs((each[images] if each.shape[:1] == (batch,) else each for each in self), self.names)


class NotLoaded(ModelError):
    """A fault that no image has a part in."""


class Runtime(Protocol):
    def run(self, feeds: Mapping[str, np.ndarray]) -> RawOutputs:
        """Every output, in the file's order. Several threads may call this at once."""


class OnnxRuntime:
    def __init__(self, path: Path, providers: Sequence[str], threads: int, settings: ProviderOptions) -> None:
        import onnxruntime

        for provider in settings.keys() - set(providers):
            raise refusal(f"`provider_options`: {unknown('provider', provider, providers)}", NotLoaded)
        asked = [
            (name, {key: _option(value) for key, value in settings.get(name, {}).items()})
            for name in providers
        ]

        available = onnxruntime.get_available_providers()
        for provider in providers:
            if provider not in available:
                hint = unknown("provider", provider, onnxruntime.get_all_providers())
                is_real = provider in onnxruntime.get_all_providers()
                raise not_used(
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
            self._session = onnxruntime.InferenceSession(path, options, asked, enable_fallback=0)
        except Exception as error:  # onnxruntime's exceptions share no base class.
            raise cannot("load", path, error) from error
        if self._session.get_providers()[0] != providers[0]:
            raise not_used(providers[0], "it did not start; check its driver and libraries")
        if is_audited:
            parts = self._session.get_provider_graph_assignment_info()
            if providers[0] not in {part.ep_name for part in parts}:
                raise not_used(providers[0], "it takes none of the model's operators")
        self._path, self._names = path, [output.name for output in self._session.get_outputs()]

    def run(self, feeds: Mapping[str, np.ndarray]) -> RawOutputs:
        try:
            outputs = self._session.run(None, feeds)
        except Exception as error:
            raise cannot("run", self._path, error) from error
        # A sequence or a map fits no layout, but keeps its place among the outputs.
        arrays = (output if isinstance(output, np.ndarray) else np.empty(0, object) for output in outputs)
        return RawOutputs(arrays, self._names)


def _option(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def require_runtime(package: str) -> None:
    found = find_spec(package)
    if found is None or found.origin is None:
        wanted = "pytest-visado[tflite]" if package == "ai_edge_litert" else package
        raise refusal(f'This model needs a runtime that is not installed: pip install "{wanted}"')


def cannot(verb: str, path: Path, error: Exception) -> ModelError:
    return (NotLoaded if verb == "load" else ModelError)(
        f"The runtime cannot {verb} {path}: {str(error).strip()}",
        public=f"The runtime cannot {verb} the model.",
    )


def not_used(provider: str, cause: str) -> ModelError:
    message = (
        f"`providers` asks for {provider}, but the model would fall back from it: {cause}. "
        "Install the provider, or remove the key to judge the model on the CPU."
    )
    return NotLoaded(message, public=message)
