"""A rerun reads no settled image again, and still sees every change."""

import hashlib
import json
import os
import time
import zipfile

import cv2
import pytest
from checking import checked

from visado import digests
from visado.session import replaced

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows keeps no change time")


@pytest.fixture
def settled(project, monkeypatch):
    """BMP files, since those of one shape have one size."""
    monkeypatch.setattr(digests, "SETTLING_SECONDS", 0.02)
    monkeypatch.setattr(replaced, "COARSEST_CLOCK_SECONDS", 0.02)
    project.add_classifier()
    for path in sorted(project.path.glob("leaves/*/*.png")):
        cv2.imwrite(str(path.with_suffix(".bmp")), cv2.imread(str(path)))
        path.unlink()
    project.plan["visado"]["diagnose"] = False
    project.plan["gates"]["quality"] = {"min": {"accuracy": 0.5}}
    time.sleep(0.05)
    return project


def assert_true_hashes(project):
    with zipfile.ZipFile(project.reports / "evidence.zip") as archive:
        named = json.loads(archive.read("manifest.json"))["images"]["leaves"]
    images = project.path.glob("leaves/*/*.bmp")
    assert sorted(named) == sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in images)


def test_a_rerun_sees_an_edit_that_restores_size_and_modification_time(settled):
    first = checked(settled)
    assert checked(settled).verdict["gates"] == first.verdict["gates"]
    assert_true_hashes(settled)
    image = settled.path / "leaves/red/photo-0.bmp"
    before = image.stat()
    cv2.imwrite(str(image), cv2.imread(str(image))[..., ::-1])
    os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert image.stat().st_size == before.st_size
    time.sleep(0.05)
    assert checked(settled).entry("quality", "accuracy")["estimate"] == pytest.approx(89 / 90)
    assert_true_hashes(settled)


FOLDER_SWAPPER = """
import pathlib

def pytest_sessionfinish():
    for old, new in [("red", "aside"), ("blue", "red"), ("aside", "blue")]:
        pathlib.Path("leaves", old).rename(pathlib.Path("leaves", new))
"""


def test_a_folder_swapped_during_the_run_forbids_a_pass(settled):
    settled.pytester.makeconftest(FOLDER_SWAPPER)
    run = settled.run()
    assert (run.code, run.verdict["problems"]) == (1, ["An image file was replaced during the run."])


def test_a_rerun_imports_no_library_that_it_has_no_use_for(settled):
    settled.run()
    settled.pytester.makeconftest("import atexit, sys\natexit.register(lambda: print(*sys.modules))")
    loaded = settled.run(subprocess=True).output.split()
    assert "matplotlib" in loaded and not {"onnx", "onnxruntime", "sklearn"}.intersection(loaded)
