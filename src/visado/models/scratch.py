"""Runs a graph that visado has put together, to look inside a model."""

from collections.abc import Mapping

import numpy as np

from visado.errors import ModelError
from visado.models.runtimes import CPU, FATAL_ONLY


class ScratchGraph:
    """On the CPU and one thread. Several threads may call `run` at once."""

    def __init__(self, graph: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = FATAL_ONLY
        options.intra_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers=[CPU])
        except Exception as error:  # onnxruntime's exceptions share no base class.
            raise _closed(error) from error

    def output_types(self) -> dict[str, str]:
        """As the runtime infers them, which knows its own operators too."""
        return {port.name: port.type for port in self._session.get_outputs()}

    def run(self, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """It takes from `values` the inputs that it has."""
        try:
            found = self._session.run(None, {x.name: values[x.name] for x in self._session.get_inputs()})
        except Exception as error:
            raise _closed(error) from error
        return dict(zip((port.name for port in self._session.get_outputs()), found, strict=True))


def _closed(error: Exception) -> ModelError:
    public = "The tensors inside the graph cannot be read."
    return ModelError(f"{public} The runtime says: {str(error).strip()}", public)
