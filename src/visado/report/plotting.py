"""Draws a chart with matplotlib. Lengths are in points.

The margins and the ticks are placed here: matplotlib's own layout and ticks would slow every run.
"""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

from visado.exhibits.numbers import NO_VALUE, number
from visado.exhibits.parts import Chart, Series
from visado.report import words

WIDTH = 252  # One column of a journal, and half of the printed report.
LETTER, LINE = 4.8, 11  # A generous mean width of a letter, and the height of a line.
POINTS, MOST_INTERVALS, MARKS = 1500, 40, 6  # The most in one chart.
INK, MUTED, GRID = "#1c2530", "#56616e", "#e4e7eb"
IN_VERDICT = "The whole chart's data is in verdict.json."

# Okabe and Ito's colours, less the yellow that white paper hides. Dash and marker differ too.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", INK, "#8a939e")
DASHES = ((), (4, 2), (1, 1), (5, 2, 1, 2), (8, 2), (2, 3), (5, 1, 1, 1, 1, 1))
LINE_STYLES: list[dict[str, Any]] = [
    {"color": PALETTE[at % 8], "dashes": DASHES[at % 7], "marker": "os^DvP"[at % 6]} for at in range(12)
]
STYLE: dict[Any, Any] = {
    "font.family": "DejaVu Sans",  # It comes with matplotlib, so the layout is the same on any machine.
    "font.size": 8.5,
    "text.color": INK,
    "text.parse_math": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0,
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.labelspacing": 0.3,
    "legend.columnspacing": 1,
    "legend.handletextpad": 0.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "visado",
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
}


def plot(chart: Chart, kind: str) -> bytes:
    file = io.BytesIO()
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Plate(chart).figure
        if kind == "svg":
            FigureCanvasSVG(figure).print_svg(file, metadata={"Date": None})
        else:
            metadata = {"Title": _plain(chart.title, 1000), "CreationDate": None}
            figure.savefig(
                file, format=kind, dpi=300, bbox_inches="tight", pad_inches=0.03, metadata=metadata
            )
    return file.getvalue()


class Plate:
    """From the top: the title, the plot, its scale, the legend, and notes on what is left out."""

    def __init__(self, chart: Chart) -> None:
        self.chart, self.series = chart, chart.series[: len(LINE_STYLES)]
        self.figure = Figure()
        self.axes = self.figure.add_axes((0, 0, 1, 1))
        self.axes.set_axis_off()
        self.legend: list[tuple[Line2D, str]] = []
        self.notes: list[str] = []
        self.left = self.right = self.height = 0.0  # Of the plot.
        if any(value is not None for one in self.series for value in one.y):
            (self._intervals if chart.kind == "intervals" else self._curves)()
        else:
            self.notes.append("Nothing to draw: no value is defined.")
        if len(self.series) < len(chart.series):
            self.notes.append(f"The first {len(self.series)} of {len(chart.series):,} series. {IN_VERDICT}")
        self._lay_out()

    def _curves(self) -> None:
        tables = [_outline(one) if one.style == "steps" else _table(one) for one in self.series]
        everything = np.concatenate(tables)
        ticks = round_ticks(self._extent(everything[:, 1:]))
        self.left = 18 + LETTER * max(map(len, ticks.values()))
        self.height = 160 if self.chart.unit_square else 120
        x0, x1 = self._scale(everything[:, 0], min(ticks), max(ticks))
        self._segments([(x0, y, x1, y) for y in ticks], color=GRID, lw=0.6, zorder=0)
        for y, label in ticks.items():
            self._text(label, x0, y, -4, -3, ha="right", color=MUTED)
        middle, name = (min(ticks) + max(ticks)) / 2, _plain(self.chart.y_label, 32)
        self._text(name, x0, middle, 9 - self.left, 0, ha="center", rotation=90, rotation_mode="anchor")
        start, end = max(x0, min(ticks)), min(x1, max(ticks))
        if self.chart.diagonal and start < end:
            self._line([start, end], [start, end], color=MUTED, lw=0.5, dashes=(3, 5))
        most = max(POINTS // len(tables), 250)
        if any(len(table) > most for table in tables):
            self.notes.append(f"Drawn from {most:,} evenly spaced points of each long series.")
        for one, table, pen in zip(self.series, tables, LINE_STYLES, strict=False):
            self._curve(one, table[np.linspace(0, len(table) - 1, min(most, len(table)), dtype=int)], pen)

    def _curve(self, series: Series, table: np.ndarray, pen: dict[str, Any]) -> None:
        x, y, low, high = table.T
        defined = np.isfinite(x + y)
        self._segments(np.c_[x, low, x, high][defined], color=pen["color"], lw=0.6, marker="_", mew=0.6)
        if series.style == "steps" and defined.all():
            self.axes.fill(x, y, color=pen["color"], alpha=0.12, lw=0, clip_on=False)
        if series.style in ("line", "steps"):
            # An undefined value breaks the line, and a point between two breaks shows only as a marker.
            alone = defined & ~np.r_[False, defined[:-1]] & ~np.r_[defined[1:], False]
            pen = pen | ({"markevery": alone} if alone.any() else {"marker": ""})
        if len(table) == 1:  # Such as a rule on its ROC curve: it must stand out from the lines under it.
            pen = pen | {"ms": 7, "mec": "white", "mew": 0.8, "zorder": 3, "markevery": None}
        self._named(series.name, x, y, pen, joined=series.style != "points")

    def _intervals(self) -> None:
        """A forest plot: a row per name, and in it a line for each series that has that name."""
        rows: dict[str, list[tuple[int, np.ndarray]]] = {}
        for at, one in enumerate(self.series):
            for x, values in zip(one.x, _table(one)[:, 1:], strict=False):
                rows.setdefault(f"{x:g}" if isinstance(x, float) else x or "", []).append((at, values))
        if len(rows) > MOST_INTERVALS:
            self.notes.append(f"The first {MOST_INTERVALS} of {len(rows):,} rows. {IN_VERDICT}")
        names: dict[float, str] = {}
        placed, borders = [], []
        for name, lines in list(rows.items())[:MOST_INTERVALS]:
            label, lines = _wrap(_plain(name, 50), 25), lines[: len(LINE_STYLES)]
            height = max(6 + 8 * len(lines), 4 + 10 * len(label))
            middle, self.height = self.height + height / 2, self.height + height
            placed += [(at, middle + 4 + 8 * (n - len(lines) / 2), *row) for n, (at, row) in enumerate(lines)]
            names |= {middle + 5 + 10 * (n - len(label) / 2): part for n, part in enumerate(label)}
            borders += [self.height] * (len(lines) > 1)
        self.height = self.height or LINE
        self.left = 8 + LETTER * max(map(len, names.values()), default=0)
        table = np.reshape(placed, (-1, 5))
        x0, x1 = self._scale(table[:, 2:], self.height, 0)
        self._segments([(x0, y, x1, y) for y in borders], color=GRID, lw=0.6, zorder=0)
        for middle, name in names.items():
            self._text(name, x0, middle, -6, -3, ha="right")
        for at, (one, pen) in enumerate(zip(self.series, LINE_STYLES, strict=False)):
            y, x, low, high = table[table[:, 0] == at, 1:].T
            self._segments(np.c_[low, y, high, y][np.isfinite(x)], color=pen["color"], marker="|", mew=1)
            self._named(one.name, x, y, pen, joined=False)
            for place in y[np.isnan(x)]:
                self._text(NO_VALUE, x0, place, 4, -3, color=MUTED)

    def _extent(self, values: np.ndarray) -> list[float]:
        return [*values[np.isfinite(values)].tolist(), *([0, 1] if self.chart.unit_square else [])]

    def _scale(self, data: np.ndarray, bottom: float, top: float) -> tuple[float, float]:
        """Draws the horizontal axis with its grid and its marks, and returns its ends."""
        values = self._extent(data)
        low, high = min(values, default=0), max(values, default=0)
        # A mark far from the data is written out, since drawing it would flatten the data to a line.
        reach = 3 * (high - low) or math.inf
        marks = [(name, at) for name, at in self.chart.marks.items() if math.isfinite(at)]
        near = dict([(name, at) for name, at in marks if low - reach <= at <= high + reach][:MARKS])
        if far := "; ".join(f"{name} at {number(at)}" for name, at in marks if name not in near):
            self.notes.append(f"Not drawn on this scale: {far}.")
        ticks = round_ticks([*values, *near.values()])
        x0, x1 = min(ticks), max(ticks)
        self.axes.set(xlim=(x0, x1), ylim=(bottom, top))
        self._segments([(x, bottom, x, top) for x in ticks], color=GRID, lw=0.6, zorder=0)
        self._line([x0, x1], [bottom, bottom], color=MUTED, lw=0.6, zorder=1)
        widest = LETTER * max(map(len, ticks.values()))
        self.right = WIDTH - max(6, widest / 2)
        stride = math.ceil((widest + LETTER) * (len(ticks) - 1) / (self.right - self.left))
        for x, label in list(ticks.items())[::stride]:
            self._text(label, x, bottom, 0, -LINE, ha="center", color=MUTED)
        # A long name moves left, under the names of the rows.
        name = _plain(self.chart.x_label, 50)
        shift = min(0, WIDTH - (self.left + self.right + LETTER * len(name)) / 2)
        self._text(name, (x0 + x1) / 2, bottom, shift, -2 * LINE - 1, ha="center")
        for (name, at), dashes in zip(near.items(), DASHES[1:], strict=False):
            self._named(name, [at, at], [bottom, top], {"color": INK, "lw": 0.8, "dashes": dashes})
        return x0, x1

    def _lay_out(self) -> None:
        title = _wrap(self.chart.title, 44)
        notes = [line for note in self.notes for line in _wrap(note, 54)]
        widest = max((32 + LETTER * len(name) for _, name in self.legend), default=WIDTH)
        columns = max(1, int(WIDTH / widest))
        below_legend = LINE * len(notes) + 4
        below_scale = below_legend + (LINE + 1) * math.ceil(len(self.legend) / columns)
        bottom = below_scale + (2 * LINE + 8 if self.height else 0)
        total = bottom + self.height + LINE * len(title) + 12
        self.figure.set_size_inches(WIDTH / 72, total / 72)
        if self.height:
            width = (self.right - self.left) / WIDTH
            self.axes.set_position((self.left / WIDTH, bottom / total, width, self.height / total))
        for at, line in enumerate(title, 1):
            self.figure.text(0.004, 1 - LINE * at / total, line, weight="bold", size=9)
        for at, line in enumerate(notes, 1):
            self.figure.text(0.004, (below_legend - LINE * at) / total, line, color=MUTED)
        if self.legend:
            corner = (0.004, below_scale / total)
            lines, names = zip(*self.legend, strict=True)
            self.figure.legend(lines, names, ncols=columns, loc="upper left", bbox_to_anchor=corner)

    def _line(self, x: Any, y: Any, **style: Any) -> Line2D:
        return self.axes.add_line(Line2D(x, y, clip_on=False, **style))

    def _named(self, name: str, x: Any, y: Any, pen: dict[str, Any], joined: bool = True) -> None:
        line = self._line(x, y, **pen)
        if not joined:
            line.set_linestyle("none")
        if name:
            self.legend.append((line, _plain(name, 46)))

    def _segments(self, ends: Any, **style: Any) -> None:
        """Rows of x, y, x, y as one broken line, which is far quicker than a line for each."""
        ends = np.reshape(ends, (-1, 4))
        ends = ends[np.isfinite(ends).all(axis=1)]
        if len(ends):
            self._line(*np.c_[ends, np.full((len(ends), 2), np.nan)].reshape(-1, 2).T, **style)

    def _text(self, text: str, x: float, y: float, right: float, up: float, **style: Any) -> None:
        moved = offset_copy(self.axes.transData, self.figure, right, up, units="points")
        self.axes.text(x, y, text, transform=moved, **style)


def round_ticks(values: Sequence[float]) -> dict[float, str]:
    """Labelled ticks, 1, 2 or 5 times a power of ten apart, that enclose the values."""
    low, high = min(values, default=0.0), max(values, default=1.0)
    whole = high - low > 1 and all(value == int(value) for value in values)  # Counts have no halves.
    if high - low <= 1e-9 * max(abs(low), abs(high), 1e-20):
        low, high = (low - abs(low) / 10, high + abs(high) / 10) if abs(low) > 1e-20 else (0.0, 1.0)
    ticks = list(MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high))
    step = ticks[1] - ticks[0]
    decimals = max(0, -math.floor(math.log10(step) + 1e-3))
    style = f"z,.{decimals}f" if decimals <= 5 and step < 1e6 else "z.7g"
    return {float(tick): format(tick, style) for tick in ticks}


def _table(series: Series) -> np.ndarray:
    """Columns x, y, low and high, with NaN for what is undefined."""
    absent = [None] * len(series.y)
    x = [None if isinstance(value, str) else value for value in series.x]
    rows = zip(x, series.y, series.low or absent, series.high or absent, strict=False)
    return np.array(list(rows), dtype=float).reshape(-1, 4)


def _outline(series: Series) -> np.ndarray:
    """The corners of a histogram, from the ground and back to it."""
    x = [edge for edge in series.x[: len(series.y) + 1] for _ in range(2)]
    y = [0.0, *(height for height in series.y[: len(series.x) - 1] for _ in range(2)), 0.0]
    return _table(Series(name="", x=x, y=y))


def _plain(text: str, length: int) -> str:
    return words.clip(words.printable(" ".join(text.split())), length)


def _wrap(text: str, letters: int) -> list[str]:
    return textwrap.wrap(_plain(text, 1000), letters, max_lines=4, placeholder=" …")
