"""What a chart is drawn with: an axis with round ticks, a pen per series, and a sheet of paths and text."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

WIDTH = 440
LETTER = 6.3  # A generous mean width of a letter, at the charts' font size.
LINE = 15
INK, MUTED, GRID = "#1c2530", "#56616e", "#e4e7eb"

Point = tuple[float, float]


class Pen(NamedTuple):
    colour: str
    dash: str
    marker: str  # Path commands, relative to the point.


_CIRCLE = "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0"
_SQUARE = "m-2.7-2.7h5.4v5.4h-5.4z"
_UP = "m0-3.8l3.6 6.4h-7.2z"
_DIAMOND = "m0-4l4 4l-4 4l-4-4z"
_DOWN = "m0 3.8l3.6-6.4h-7.2z"
_PLUS = "m-1-4h2v3h3v2h-3v3h-2v-3h-3v-2h3z"

# Okabe and Ito's colours, less the yellow that white paper hides. Dash and marker differ too.
PENS = (
    Pen("#0072b2", "", _CIRCLE),
    Pen("#d55e00", "6 3", _SQUARE),
    Pen("#009e73", "2 2", _UP),
    Pen("#cc79a7", "8 3 2 3", _DIAMOND),
    Pen("#e69f00", "12 3", _DOWN),
    Pen("#56b4e9", "4 4", _PLUS),
    Pen(INK, "8 2 2 2 2 2", _CIRCLE),
    Pen("#8a939e", "2 5", _SQUARE),
    Pen("#0072b2", "4 2", _DIAMOND),
    Pen("#d55e00", "", _UP),
    Pen("#009e73", "10 5", _PLUS),
    Pen("#cc79a7", "1 2", _DOWN),
)


def round_ticks(values: Sequence[float]) -> dict[float, str]:
    """Labelled ticks, 1, 2 or 5 times a power of ten apart, that enclose the values."""
    low, high = min(values, default=0.0), max(values, default=1.0)
    if high - low <= 1e-9 * max(abs(low), abs(high), 1e-20):
        low, high = (low - abs(low) / 10, high + abs(high) / 10) if abs(low) > 1e-20 else (0.0, 1.0)
    rough = (high - low) / 6
    if high - low > 1 and all(value == int(value) for value in values):
        rough = max(rough, 1)  # Counts and fold numbers have no halves.
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    decimals = max(0, -math.floor(math.log10(step) + 1e-9))
    style = f",.{decimals}f" if decimals <= 5 and step < 1e6 else ".7g"
    return {index * step: format(index * step, style) for index in range(first, last + 1)}


class Axis:
    """Places values between two pixels."""

    def __init__(self, ticks: dict[float, str], start: float, end: float) -> None:
        self.ticks, self.start, self.end = ticks, start, end
        self._low = min(ticks)
        self._scale = (end - start) / (max(ticks) - self._low)

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self._low) * self._scale, 1)


def _attributes(**style: object) -> str:
    """Not escaped: positions and styles are the chart's own, and users' text never comes here."""
    return " ".join(
        [f'{name.replace("_", "-")}="{value}"' for name, value in style.items() if value is not None]
    )


@dataclass
class Canvas:
    """Grows downwards: `height` is where the next part goes."""

    height: float = 4
    paths: list[tuple[str, str]] = field(default_factory=list)
    texts: list[tuple[str, str]] = field(default_factory=list)

    def stroke(self, commands: str, colour: str, width: float = 1, dash: str = "") -> None:
        if commands:
            style = _attributes(fill="none", stroke=colour, stroke_width=width, stroke_dasharray=dash or None)
            self.paths.append((commands, style))

    def fill(self, commands: str, colour: str, opacity: float | None = None) -> None:
        if commands:
            self.paths.append((commands, _attributes(fill=colour, opacity=opacity)))

    def markers(self, points: Sequence[Point], pen: Pen, bold: bool = False) -> None:
        commands = "".join(f"M{x:g} {y:g}{pen.marker}" for x, y in points)
        if bold:
            self.stroke(commands, "#fff", 6)
            self.stroke(commands, pen.colour, 3)
        self.fill(commands, pen.colour)

    def text(self, text: str, x: float, y: float, anchor: str | None = None, **style: object) -> None:
        self.texts.append((text, _attributes(x=round(x), y=round(y), text_anchor=anchor, **style)))

    def paragraph(self, text: str, letters: int = 68, **style: object) -> None:
        for line in textwrap.wrap(text[:1000], letters, max_lines=3, placeholder=" …"):
            self.height += LINE
            self.text(line, 2, self.height, None, **style)
