"""Which visado this is."""

import hashlib
from functools import cache
from pathlib import Path

from visado import __version__


@cache
def release() -> str:
    """The version and a hash of the source, since two installs from git may share a version number."""
    package = Path(__file__).parent
    shipped_from_elsewhere = ("suite", "example")  # An editable install does not have them here.
    digest = hashlib.sha256()
    for path in sorted([*package.rglob("*.py"), *package.glob("report/templates/*.*")]):
        if path.relative_to(package).parts[0] not in shipped_from_elsewhere:
            digest.update(path.read_bytes())
    return f"{__version__}+{digest.hexdigest()[:8]}"
