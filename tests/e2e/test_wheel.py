"""`make test` runs the end-to-end tests against a wheel, as users get it. These tests hold it to that."""

import os
import shutil
import subprocess
import sys
import sysconfig
from importlib import import_module
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    not os.environ.get("VISADO_REQUIRE_WHEEL"), reason="`make test` runs this against the wheel"
)

ROOT = Path(__file__).parents[2]
INSTALLED = Path(sysconfig.get_path("purelib")) / "visado"
SOURCES = {"": "src/visado", "suite": "tests/acceptance", "example": "fixtures"}


def contents(folder):
    files = [file for file in folder.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
    return {file.relative_to(folder): file for file in files}


@pytest.mark.parametrize("package", ["visado", "visado.suite", "visado.example"])
def test_visado_is_imported_from_the_wheel(package):
    assert Path(import_module(package).__file__).is_relative_to(INSTALLED)


def test_the_commands_that_tests_start_use_the_wheel_too(tmp_path):
    (tmp_path / "test_user.py").write_text(
        "def test_where():\n    import visado\n    print(visado.__file__)\n"
    )
    command = [shutil.which("pytest", path=Path(sys.executable).parent), "-s"]
    assert str(INSTALLED) in subprocess.check_output(command, cwd=tmp_path, text=True)


def test_the_wheel_holds_the_source_the_suite_and_the_example_and_nothing_else():
    wanted = {
        Path(package, name): file
        for package, source in SOURCES.items()
        for name, file in contents(ROOT / source).items()
        if package != "example" or name.parts[0] not in ("data", "README.md")
    }
    found = contents(INSTALLED)
    assert set(found) == set(wanted)
    assert [name for name, file in wanted.items() if file.read_bytes() != found[name].read_bytes()] == []
