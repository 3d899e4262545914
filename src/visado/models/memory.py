"""Peak memory, measured in a fresh process so that nothing else of the run is counted."""

import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np

from visado.errors import ModelError
from visado.models.formats import PACKAGES, format_of, open_runtime
from visado.models.pipeline import Model
from visado.plan.model_spec import ModelSpec, ProviderOptions

RUNS = 3  # onnxruntime lays out its buffers anew on the second run.


def peak_memory_mb(spec: ModelSpec) -> float:
    """The resident megabytes (10^6 bytes) that loading the model and running it on one thread add."""
    model = Model(spec)
    feeds = model.feeds(model.tensor(np.zeros((*model.input_size, 3), np.uint8)))
    inputs = {name: (values.shape, values.dtype.name) for name, values in feeds.items()}
    job = json.dumps([str(spec.path), spec.providers, spec.provider_options, inputs])
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__], input=job, capture_output=True, text=True, errors="replace"
    )
    if child.returncode:
        cause = child.stderr.strip() or f"the process ended with code {child.returncode}"
        raise ModelError(
            f"The peak memory of {spec.path} could not be measured: {cause}",
            public="The model did not run in the process that measures its memory.",
        )
    return int(child.stdout.split()[-1]) / 1e6


def _added_bytes(
    path: Path,
    providers: list[str],
    options: ProviderOptions | None,
    inputs: dict[str, tuple[list[int], str]],
) -> int:
    import_module("ai_edge_litert.interpreter" if format_of(path) == "tflite" else PACKAGES[format_of(path)])
    before, _ = _resident_bytes()
    runtime = open_runtime(path, providers, 1, options)
    feeds = {name: np.ones(shape, dtype) for name, (shape, dtype) in inputs.items()}
    for _ in range(RUNS):
        runtime.run(feeds)
    _, peak = _resident_bytes()
    return peak - before


def _resident_bytes() -> tuple[int, int]:
    """Now, and at the peak."""
    if sys.platform == "linux":  # Here getrusage starts from the parent's peak.
        status = Path("/proc/self/status").read_text()
        now, peak = (1024 * int(status.partition(key)[2].split()[0]) for key in ("VmRSS:", "VmHWM:"))
        return now, peak
    import psutil  # type: ignore[import-untyped]

    memory = psutil.Process().memory_info()
    if sys.platform == "win32":
        return memory.rss, memory.peak_wset
    import resource

    return memory.rss, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS counts bytes.


if __name__ == "__main__":
    file, *settings = json.load(sys.stdin)
    try:
        print(_added_bytes(Path(file), *settings))
    except ModelError as error:
        sys.exit(str(error))
