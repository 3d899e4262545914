import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import visado
from visado.versions import code_hash, version_of


def install(site, distribution, number, file):
    """What pip leaves behind, with a module that cannot be imported."""
    (site / file).parent.mkdir(parents=True, exist_ok=True)
    (site / file).write_text("raise SystemExit('imported')")
    info = site / f"{distribution.replace('-', '_')}-{number}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {distribution}\nVersion: {number}\n")
    (info / "RECORD").write_text(f"{file},,\n")


@pytest.mark.parametrize(("module", "owner"), [("PIL", "pillow"), ("_libvips", "pyvips-binary")])
def test_a_module_is_traced_to_a_distribution_of_another_name(module, owner):
    assert version_of(module) == f"{owner} {version(owner)}"


@pytest.mark.parametrize("module", ["json", "sys", "not_installed_anywhere"])
def test_a_module_that_no_distribution_owns_has_no_version(module):
    assert version_of(module) is None


def test_only_the_copy_that_would_be_imported_is_named_and_only_once(tmp_path, monkeypatch):
    install(tmp_path / "behind", "engine", "1.0", "engine/__init__.py")
    install(tmp_path / "ahead", "engine-gpu", "2.0", "engine/__init__.py")
    install(tmp_path / "ahead", "engine-tools", "3.0", "tools/engine/__init__.py")
    for site in ("behind", "ahead", "ahead"):
        monkeypatch.syspath_prepend(tmp_path / site)
    assert version_of("engine") == "engine-gpu 2.0"


def test_distributions_that_wrote_over_each_other_are_all_named(tmp_path, monkeypatch):
    install(tmp_path, "viewer-headless", "2.0", "viewer.py")
    install(tmp_path, "viewer", "1.0", "viewer.py")
    monkeypatch.syspath_prepend(tmp_path)
    assert version_of("viewer") == "viewer 1.0, viewer-headless 2.0"


def test_a_code_hash_follows_the_named_code_and_the_release_follows_all_of_it(tmp_path):
    copy = shutil.copytree(Path(visado.__file__).parent, tmp_path / "visado")
    script = "from visado.versions import *; print(release(), code_hash('images', 'plan.schema'))"

    def hashes():
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split()

    edits = {"images/decoding.py": True, "plan/schema.py": True, "plan/load.py": False}
    edits[next(copy.glob("report/templates/*.css*"))] = False
    before = hashes()
    for file, is_named in edits.items():
        with (copy / file).open("a") as stream:
            stream.write("\n")
        after = hashes()
        assert (after[0] != before[0], after[1] != before[1]) == (True, is_named), file
        before = after


def test_a_code_hash_refuses_a_name_that_holds_no_code():
    with pytest.raises(FileNotFoundError):
        code_hash("images", "imagse")
