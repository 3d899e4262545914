"""Keeps the images in flight within a budget, so that memory does not grow with cores times size."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from visado.errors import DataError
from visado.images.decoding import MAX_BYTES, MAX_PIXELS
from visado.models.machine import usable_cores

PIXELS_PER_CORE = 12_500_000  # So that a large machine still has a camera's photograph on every core.


class Budget:
    """Threads share it. The total is given late, since counting the cores takes an import."""

    def __init__(self) -> None:
        self._held = 0
        self._changed = threading.Condition()

    @contextmanager
    def holding(self, amount: int, total: int) -> Iterator[None]:
        """Waits until the amount fits. One above the total goes alone."""
        with self._changed:
            self._changed.wait_for(lambda: not self._held or self._held + amount <= total)
            self._held += amount
        try:
            yield
        finally:
            with self._changed:
                self._held -= amount
                self._changed.notify_all()


_bytes, _pixels = Budget(), Budget()


@contextmanager
def room_for_file(path: Path) -> Iterator[None]:
    size = 0
    with suppress(OSError):  # Reading it names the fault.
        size = path.stat().st_size
    with _bytes.holding(size, MAX_BYTES), _memory_faults():
        yield


@contextmanager
def room_for_pixels(data: bytes) -> Iterator[None]:
    """An image and its changed copies, which are made one after another."""
    with (
        _pixels.holding(pixels_in(data), max(MAX_PIXELS, PIXELS_PER_CORE * usable_cores())),
        _memory_faults(),
    ):
        yield


@contextmanager
def _memory_faults() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        import cv2

        if isinstance(error, MemoryError) or (
            isinstance(error, cv2.error) and "Insufficient memory" in str(error)
        ):
            raise DataError("it does not fit in memory: reduce the image, or give the run more") from None
        raise


def pixels_in(data: bytes) -> int:
    """By the file's header. Where that cannot be read, the most that decoding allows."""
    with suppress(Exception):  # Decoding judges the file, and names its fault.
        width, height = _size(data)
        return width * height
    return MAX_PIXELS


def _size(data: bytes) -> tuple[int, int]:
    if data[128:132] == b"DICM":
        from pydicom import dcmread

        header = dcmread(io.BytesIO(data), stop_before_pixels=True, specific_tags=["Rows", "Columns"])
        return header.Columns, header.Rows
    if data.startswith(b"\xff\xd8"):
        from simplejpeg import decode_jpeg_header

        return decode_jpeg_header(data, strict=False)[1::-1]
    from PIL import BmpImagePlugin, PngImagePlugin, TiffImagePlugin, WebPImagePlugin

    # Not Image.open, which applies a lower pixel limit.
    readers: dict[bytes, type] = {
        b"\x89P": PngImagePlugin.PngImageFile,
        b"BM": BmpImagePlugin.BmpImageFile,
        b"RI": WebPImagePlugin.WebPImageFile,
    }
    return readers.get(data[:2], TiffImagePlugin.TiffImageFile)(io.BytesIO(data)).size
