"""Which code is running: visado's own, and that of the libraries under it."""

import hashlib
from collections.abc import Iterable
from functools import cache
from importlib.metadata import Distribution, distributions
from importlib.util import find_spec
from pathlib import Path

from visado import __version__

PACKAGE = Path(__file__).parent
SHIPPED_FROM_ELSEWHERE = ("suite", "example")  # An editable install does not have them in the package.


@cache
def release() -> str:
    """The version and a hash of the source, since two installs from git may share a version number."""
    files = [*PACKAGE.rglob("*.py"), *PACKAGE.glob("report/templates/*.*")]
    own = [file for file in files if file.relative_to(PACKAGE).parts[0] not in SHIPPED_FROM_ELSEWHERE]
    return f"{__version__}+{_digest(own)[:8]}"


@cache
def code_hash(*packages: str) -> str:
    """A hash of the Python files of visado's sub-packages or modules, such as "images" or "plan.schema"."""
    files: set[Path] = set()
    for name in packages:
        path = PACKAGE.joinpath(*name.removeprefix("visado.").split("."))
        files.update(set(path.rglob("*.py")) or [path.with_suffix(".py")])  # A wrong name fails when read.
    return _digest(files)


@cache
def version_of(module: str) -> str | None:
    """Such as "onnxruntime-gpu 1.22.0": what installed the top-level module that an import would find.

    The module is not imported. Distributions that wrote over each other, as OpenCV's do, are all named.
    """
    spec = find_spec(module)
    if spec is None or spec.origin is None or not spec.has_location:
        return None
    file = Path(spec.origin)
    folder = file.parents[1] if spec.submodule_search_locations else file.parent
    row = f"\n{file.relative_to(folder).as_posix()},"
    owners = [found.metadata for found, record in _installed_in(folder) if row in record]
    return ", ".join(sorted(f"{owner['Name']} {owner['Version']}" for owner in owners)) or None


@cache
def _installed_in(folder: Path) -> list[tuple[Distribution, str]]:
    """Each distribution with the list of its files, as text: parsing the lists would take a second."""
    return [(found, f"\n{found.read_text('RECORD') or ''}") for found in distributions(path=[str(folder)])]


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in sorted(files):
        digest.update(file.read_bytes())
    return digest.hexdigest()
