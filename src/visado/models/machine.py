"""What about this machine can change a model's outputs or their speed."""

import platform
from functools import cache
from pathlib import Path


@cache
def usable_cores() -> int:
    """Respects CPU affinity and a container's quota."""
    import joblib

    return joblib.cpu_count()


@cache
def keep_opencv_serial() -> None:
    """Every core has an image of its own already, and OpenCV's thread pool would compete with them."""
    import cv2

    cv2.setNumThreads(1)


def cpu_name() -> str:
    return _cpu_facts().get("model name") or platform.processor() or platform.machine()


def cpu_kind() -> str:
    """int8 kernels differ with the instruction set, so its flags are part of the kind."""
    facts = _cpu_facts()
    return " ".join([platform.machine(), cpu_name(), facts.get("flags", facts.get("Features", ""))])


@cache
def _cpu_facts() -> dict[str, str]:
    listing = Path("/proc/cpuinfo")
    first_core = listing.read_text().partition("\n\n")[0] if listing.exists() else ""
    return {key.strip(): fact.strip() for key, _, fact in (x.partition(":") for x in first_core.splitlines())}
