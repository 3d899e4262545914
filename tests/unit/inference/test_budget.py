import io
import threading

import cv2
import numpy as np
import pytest
from PIL import Image

from visado.errors import DataError
from visado.inference import budget, engine
from visado.plan.schema import Settings


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "WEBP"])
def test_pixels_are_counted_from_the_header(kind):
    Image.new("RGB", (30, 20)).save(file := io.BytesIO(), kind)
    assert budget.pixels_in(file.getvalue()) == 600


def test_a_dicom_file_is_counted_too():
    from pydicom import Dataset

    dataset = Dataset()
    dataset.Rows, dataset.Columns, dataset.preamble = 20, 30, bytes(128)
    dataset.save_as(file := io.BytesIO(), implicit_vr=True)
    assert budget.pixels_in(file.getvalue()) == 600


@pytest.mark.parametrize("data", [b"", b"not an image", b"\x89PNG\r\n\x1a\n"])
def test_an_unreadable_header_counts_as_the_largest_image(data):
    assert budget.pixels_in(data) == budget.MAX_PIXELS


class Job:
    def __init__(self, act):
        self.act = act

    def key(self, cpu):
        return "job"

    def compute(self, subject, models):
        return repr(self.act()).encode()


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Two threads, and two images of 600 pixels."""
    monkeypatch.setattr(engine, "usable_cores", lambda: 2)
    monkeypatch.setattr(budget, "PIXELS_PER_CORE", 0)
    paths = [tmp_path / f"{shade}.png" for shade in range(2)]
    for shade, path in enumerate(paths):
        Image.new("L", (30, 20), shade).save(path)
    return lambda act: list(engine.Engine(tmp_path, Settings()).run("d", paths, [0, 1], [Job(act)], None))


@pytest.mark.parametrize(
    ("limit", "value", "together"),
    [
        ("MAX_PIXELS", 1200, True),
        ("MAX_PIXELS", 1199, False),
        ("MAX_PIXELS", 1, False),
        ("MAX_BYTES", 1, False),
    ],
)
def test_images_are_in_flight_together_only_within_the_budget(run, monkeypatch, limit, value, together):
    monkeypatch.setattr(budget, limit, value)
    both = threading.Barrier(2, timeout=60 if together else 0.3)

    def meet():
        try:
            return both.wait() >= 0
        except threading.BrokenBarrierError:
            return False

    assert [done.results for done in run(meet)] == [[repr(together).encode()]] * 2


@pytest.mark.parametrize(
    "act",
    [lambda: np.empty(2**60, np.uint8), lambda: cv2.resize(np.zeros((1, 1), np.uint8), (2**29, 2**29))],
    ids=["numpy", "opencv"],
)
def test_running_out_of_memory_names_the_image(run, act):
    with pytest.raises(DataError, match=r"0\.png: it does not fit in memory"):
        run(act)
