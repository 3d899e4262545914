"""The device behind a model's `providers`."""

import os
import subprocess
from collections.abc import Sequence
from functools import cache

from visado.models.runtimes import CPU

ON_CPU = {CPU, "ACLExecutionProvider", "DnnlExecutionProvider", "XnnpackExecutionProvider"}
ON_NVIDIA = {"CUDAExecutionProvider", "NvTensorRTRTXExecutionProvider", "TensorrtExecutionProvider"}
ON_GPU = {*ON_NVIDIA, "DmlExecutionProvider", "MIGraphXExecutionProvider", "ROCMExecutionProvider"}

# They say which card a `device_id` means, and whether it rounds float32 to fewer bits.
_NVIDIA_SETTINGS = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "NVIDIA_TF32_OVERRIDE")
_ANSWER_SECONDS = 30


def device_kind(providers: Sequence[str]) -> list[str] | None:
    """What can change the outputs, besides the CPU. None if that cannot be known."""
    if not (others := set(providers) - ON_CPU):
        return []
    if not others <= ON_NVIDIA or not (cards := nvidia_cards()):
        return None
    return [cards, *(os.environ.get(name, "") for name in _NVIDIA_SETTINGS)]


@cache
def nvidia_cards() -> str:
    """Each card's model and driver, from the program that comes with the driver. Empty if it fails."""
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, check=True, timeout=_ANSWER_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return ""
    cards = answer.stdout.decode(errors="replace").strip()
    return "" if "[" in cards else cards  # Such as [N/A] in place of a name.
