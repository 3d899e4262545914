"""Distributions that install the same package. pip lets each write over the other without a word."""

import shlex
import sys
from collections.abc import Iterator

from visado.versions import version_of

REQUIRED = {"onnxruntime": "onnxruntime", "cv2": "opencv-python-headless"}  # What installing visado brings.


def conflicts() -> Iterator[str]:
    """One message for each. Its command keeps the build that the user chose, not the one visado brought."""
    pip = f"{shlex.quote(sys.executable)} -m pip"
    for module, brought in REQUIRED.items():
        installed = version_of(module) or ""
        if len(owners := dict(owner.partition(" ")[::2] for owner in installed.split(", "))) > 1:
            kept = next(name for name in owners if name != brought)
            yield (
                f"More than one distribution owns {module} ({installed}), and the last one installed wrote "
                f"over the rest. To keep {kept}:\n"
                f"  {pip} uninstall -y {' '.join(owners)} && {pip} install --no-deps {kept}=={owners[kept]}"
            )
