"""How far a pass has come. It shares the screen with pytest's own progress line."""

import os
import shutil
import time
from typing import TextIO

from tqdm import tqdm

REDRAW_SECONDS = 0.2
LOG_SECONDS = 120  # Seldom, but often enough for a CI service that ends silent jobs.
# Make room for a line, save the cursor, draw on the line below, and go back.
ON_NEXT_LINE = "\x1bD\x1bM\x1b7\x1bD\r{}\x1b[K\x1b8"


class Progress:
    """A terminal gets a bar that leaves no trace. A log gets a plain line now and then."""

    def __init__(self, stream: TextIO | None, title: str, total: int) -> None:
        self._stream, self._title, self._total = stream, title, total
        self._is_live = stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"
        self._started = self._shown = time.monotonic()

    def show(self, done: int) -> None:
        now = time.monotonic()
        if self._stream is None or now - self._shown < (REDRAW_SECONDS if self._is_live else LOG_SECONDS):
            return
        self._shown = now
        width = shutil.get_terminal_size().columns - 1 if self._is_live else 0
        meter = tqdm.format_meter(done, self._total, now - self._started, width, self._title, unit=" images")
        self._write(ON_NEXT_LINE.format(meter) if self._is_live else f"\n{meter} ")

    def close(self) -> None:
        if self._is_live and self._shown > self._started:
            self._write(ON_NEXT_LINE.format(""))

    def _write(self, text: str) -> None:
        print(text, end="", file=self._stream, flush=True)
