import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LOADED_BY_OTHERS = {"pytest-benchmark", "pytest-html", "pyvips-binary"}  # By pytest, and by pyvips.


def names(requirements):
    return {canonicalize_name(Requirement(line).name) for line in requirements}


@pytest.fixture(scope="module")
def imported():
    """Each library that the shipped code imports, with the distributions that provide it."""
    modules = set()
    for folder in ("src", "tests/acceptance", "fixtures"):
        for file in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import):
                    modules.update(alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    modules.add(node.module)
    libraries = {module.partition(".")[0] for module in modules} - {"visado", *sys.stdlib_module_names}
    owners = packages_distributions()
    return {library: names(owners.get(library, [library])) for library in libraries}


def test_every_library_that_is_imported_is_declared(imported):
    declared = names(PROJECT["dependencies"]).union(*map(names, PROJECT["optional-dependencies"].values()))
    assert [library for library, owners in imported.items() if not owners & declared] == []


def test_every_dependency_is_used(imported):
    assert names(PROJECT["dependencies"]).difference(LOADED_BY_OTHERS, *imported.values()) == set()


def test_every_dependency_is_pinned_for_ci():
    pins = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    assert names(PROJECT["dependencies"]) - names(pins) == set()


def test_every_lower_bound_is_the_version_that_make_lowest_installs():
    lines = (ROOT / "constraints-lowest.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    for line in PROJECT["dependencies"]:
        wanted = Requirement(line)
        (bound,) = (part.version for part in wanted.specifier if part.operator == ">=")
        assert Version(pins[canonicalize_name(wanted.name)]) == Version(bound), line
