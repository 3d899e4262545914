"""How far a pass has come. It shares the screen with pytest's own progress line."""

import os
import shutil
import time
from datetime import timedelta
from typing import TextIO

REDRAW_SECONDS = 0.2
LOG_SECONDS = 120  # Seldom, but often enough for a CI service that ends silent jobs.
# Make room for a line, save the cursor, draw on the line below, and go back.
ON_NEXT_LINE = "\x1bD\x1bM\x1b7\x1bD\r{}\x1b[K\x1b8"


class Progress:
    """A terminal gets a line that leaves no trace. A log gets a plain one now and then."""

    def __init__(self, stream: TextIO | None, title: str, total: int) -> None:
        self._stream, self._title, self._total = stream, title, total
        self._is_live = stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"
        self._started = self._shown = time.monotonic()

    def show(self, done: int) -> None:
        now = time.monotonic()
        if self._stream is None or now - self._shown < (REDRAW_SECONDS if self._is_live else LOG_SECONDS):
            return
        self._shown = now
        meter = f"{self._title}: {done / max(self._total, 1):.0%} {done}/{self._total} images"
        if done:
            meter += f", {timedelta(seconds=round((now - self._started) * (self._total / done - 1)))} left"
        width = shutil.get_terminal_size().columns - 1  # A line that wraps could not be wiped.
        self._write(ON_NEXT_LINE.format(meter[:width]) if self._is_live else f"\n{meter} ")

    def close(self) -> None:
        if self._is_live and self._shown > self._started:
            self._write(ON_NEXT_LINE.format(""))

    def _write(self, text: str) -> None:
        print(text, end="", file=self._stream, flush=True)
