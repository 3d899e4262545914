"""Charts as compact, standalone SVG."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple, TypeVar

from visado.evidence.records import Chart, Series
from visado.report import words
from visado.report.canvas import GRID, INK, LETTER, LINE, MUTED, PENS, WIDTH, Axis, Canvas, Pen, round_ticks
from visado.report.templating import render

POINTS = 1500  # In one chart, shared between its series.
ROWS = 40
MARKS = 6
RIGHT = WIDTH - 20
WHOLE = "The whole chart's data is in verdict.json."

T = TypeVar("T")


class Sample(NamedTuple):
    x: float | str | None
    y: float | None
    low: float | None
    high: float | None


def render_chart(chart: Chart) -> str:
    """The chart as an SVG document, which is also valid inside HTML."""
    canvas = Canvas()
    canvas.paragraph(chart.title, 58, fill=INK, font_size=13, font_weight="bold")
    canvas.height += 10
    series = chart.series[: len(PENS)]
    if any(value is not None for one in series for value in one.y):
        notes = (_draw_intervals if chart.kind == "intervals" else _draw_xy)(canvas, chart, series)
        _draw_legend(canvas, chart, series)
    else:
        notes = ["Nothing to draw: no value is defined."]
    if len(series) < len(chart.series):
        notes.append(f"The first {len(series)} of {len(chart.series):,} series. {WHOLE}")
    for note in notes:
        canvas.paragraph(note, font_style="italic")
    return render("chart.svg", chart=chart, canvas=canvas, width=WIDTH, height=round(canvas.height + 8))


def _samples(series: Series) -> list[Sample]:
    absent = [None] * len(series.y)
    if series.style == "steps":
        return _outline(series)
    return list(map(Sample, series.x, series.y, series.low or absent, series.high or absent))


def _outline(series: Series) -> list[Sample]:
    """The corners of a histogram, from the ground and back to it."""
    corners = [(x, y) for edges, y in zip(pairwise(series.x), series.y, strict=False) for x in edges]
    if corners:
        corners = [(corners[0][0], 0.0), *corners, (corners[-1][0], 0.0)]
    return [Sample(x, y, None, None) for x, y in corners]


def _numbers(values: Iterable[object]) -> list[float]:
    return [value for value in values if isinstance(value, float) and math.isfinite(value)]


def _spread(items: list[T], most: int) -> list[T]:
    if len(items) <= most:
        return items
    return [items[index * (len(items) - 1) // (most - 1)] for index in range(most)]


def _draw_xy(canvas: Canvas, chart: Chart, series: Sequence[Series]) -> list[str]:
    samples = [_samples(one) for one in series]
    corners = [0.0, 1.0] if chart.unit_square else []
    xs = _numbers(sample.x for some in samples for sample in some) + corners
    ys = _numbers(value for some in samples for sample in some for value in sample[1:]) + corners
    marks, notes = _marks_in_reach(chart, xs)
    y_ticks = round_ticks(ys)
    left = round(30 + LETTER * max(map(len, y_ticks.values())))
    x = Axis(round_ticks([*xs, *marks.values()]), left, RIGHT)
    top = canvas.height + 4 + LINE * len(marks)
    y = Axis(y_ticks, top + (270 if chart.unit_square else 200), top)

    canvas.stroke("".join(f"M{left} {y(tick):g}H{RIGHT}" for tick in y_ticks), GRID)
    for tick, label in y_ticks.items():
        canvas.text(label, left - 6, y(tick) + 4, "end")
    middle = (y.start + y.end) / 2
    canvas.text(words.clip(chart.y_label, 42), -middle, 12, "middle", transform="rotate(-90)", fill=INK)
    _draw_scale(canvas, x, top, y.start, chart.x_label, marks)
    if chart.diagonal:
        start, end = max(min(x.ticks), min(y_ticks)), min(max(x.ticks), max(y_ticks))
        if start < end:
            canvas.stroke(f"M{x(start):g} {y(start):g}L{x(end):g} {y(end):g}", MUTED, 0.8, "2 4")

    most = max(POINTS // len(series), 250)
    for one, some, pen in zip(series, samples, PENS, strict=False):
        _draw_series(canvas, one, _spread(some, most), pen, x, y)
    if any(len(some) > most for some in samples):
        notes.append(f"Drawn from {most:,} evenly spaced points of each long series.")
    return notes


def _marks_in_reach(chart: Chart, values: Sequence[float]) -> tuple[dict[str, float], list[str]]:
    """A mark far from the data is written out, since drawing it would flatten the data to a line."""
    low, high = min(values, default=0.0), max(values, default=0.0)
    reach = 3 * (high - low) or math.inf
    marks = [(name, at) for name, at in chart.marks.items() if math.isfinite(at)]
    near = dict([(name, at) for name, at in marks if low - reach <= at <= high + reach][:MARKS])
    others = "; ".join(f"{name} at {words.number(at)}" for name, at in marks if name not in near)
    return near, [f"Not drawn on this scale: {others}."] if others else []


def _draw_scale(
    canvas: Canvas, x: Axis, top: float, bottom: float, label: str, marks: dict[str, float]
) -> None:
    """The horizontal axis with its grid, and the marks, each labelled on a line of its own above it."""
    canvas.stroke("".join(f"M{x(tick):g} {top:g}V{bottom:g}" for tick in x.ticks), GRID)
    canvas.stroke(f"M{x.start:g} {bottom:g}H{x.end:g}", MUTED)
    room = (x.end - x.start) / (len(x.ticks) - 1)
    stride = math.ceil(LETTER * (1 + max(map(len, x.ticks.values()))) / room)
    for tick, text in list(x.ticks.items())[::stride]:
        canvas.text(text, min(x(tick), WIDTH - LETTER * len(text) / 2), bottom + 16, "middle")
    label = words.clip(label, int((WIDTH - x.start) / LETTER))
    canvas.text(label, (x.start + x.end) / 2, bottom + 33, "middle", fill=INK)
    # Labels point to the roomier side, so the mark nearest that side's far edge must stand tallest.
    rightwards = sum(map(x, marks.values())) < len(marks) * WIDTH / 2
    for line, (name, at) in enumerate(sorted(marks.items(), key=lambda mark: mark[1], reverse=rightwards)):
        height = top - 5 - LINE * line
        canvas.stroke(f"M{x(at):g} {height - 9:g}V{bottom:g}", INK, 1, "4 3")
        to_right = x(at) < 80 or (rightwards and x(at) < WIDTH - 80)
        letters = int((WIDTH - x(at) if to_right else x(at)) / LETTER) - 1
        place = (x(at) + 4, height, None) if to_right else (x(at) - 4, height, "end")
        canvas.text(words.clip(name, letters), *place, fill=INK)
    canvas.height = bottom + 40


def _draw_series(canvas: Canvas, series: Series, samples: list[Sample], pen: Pen, x: Axis, y: Axis) -> None:
    points: list[tuple[float, float] | None] = []
    bars = []
    for at, value, low, high in samples:
        if not isinstance(at, float) or value is None:
            points.append(None)
            continue
        points.append((x(at), y(value)))
        if low is not None and high is not None:
            bars.append(f"M{x(at):g} {y(low):g}m-2 0h4m-2 0V{y(high):g}m-2 0h4")
    # An undefined value breaks the line into runs; a run of one place shows only as a marker.
    runs = [
        [point for point, _ in groupby(run) if point] for defined, run in groupby(points, bool) if defined
    ]
    line = "".join("M" + " ".join(f"{across:g} {down:g}" for across, down in run) for run in runs)
    canvas.stroke("".join(bars), pen.colour, 0.9)
    if series.style == "steps" and len(runs) == 1:
        canvas.fill(line, pen.colour, 0.12)
    if series.style != "points":
        canvas.stroke(line, pen.colour, 1.7, pen.dash)
    marked = series.style in ("marked", "points")
    # A series of one point, such as a rule on its ROC curve, must stand out from the lines under it.
    canvas.markers([point for run in runs if marked or len(run) == 1 for point in run], pen, len(points) == 1)


def _draw_intervals(canvas: Canvas, chart: Chart, series: Sequence[Series]) -> list[str]:
    """A forest plot: a row per name, and in it a line for each series that has that name."""
    rows: dict[str, list[tuple[Sample, Pen]]] = {}
    for one, pen in zip(series, PENS, strict=False):
        for sample in _samples(one):
            name = f"{sample.x:g}" if isinstance(sample.x, float) else sample.x or ""
            rows.setdefault(name, []).append((sample, pen))
    shown = [(words.clip(name, 28), lines[: len(PENS)]) for name, lines in list(rows.items())[:ROWS]]
    values = _numbers(value for _, lines in shown for sample, _ in lines for value in sample[1:])
    values += [0.0, 1.0] if chart.unit_square else []
    marks, notes = _marks_in_reach(chart, values)
    left = round(16 + LETTER * max((len(name) for name, _ in shown), default=0))
    x = Axis(round_ticks([*values, *marks.values()]), left, RIGHT)
    top = canvas.height + 4 + LINE * len(marks)
    heights = [12 + 10 * len(lines) for _, lines in shown]
    _draw_scale(canvas, x, top, top + sum(heights), chart.x_label, marks)
    for (name, lines), height in zip(shown, heights, strict=True):
        canvas.text(name, left - 10, top + height / 2 + 4, "end", fill=INK)
        for index, (sample, pen) in enumerate(lines):
            _draw_interval(canvas, sample, pen, x, top + 11 + 10 * index)
        top += height
        if len(lines) > 1:
            canvas.stroke(f"M{left} {top:g}H{RIGHT}", GRID)
    if len(rows) > ROWS:
        notes.append(f"The first {ROWS} of {len(rows):,} rows. {WHOLE}")
    return notes


def _draw_interval(canvas: Canvas, sample: Sample, pen: Pen, x: Axis, y: float) -> None:
    if sample.y is None:
        canvas.text(words.UNDEFINED, x.start + 6, y + 3, font_size=10, font_style="italic")
        return
    if sample.low is not None and sample.high is not None:
        canvas.stroke(f"M{x(sample.low):g} {y - 3:g}v6m0-3H{x(sample.high):g}m0-3v6", pen.colour, 1.5)
    canvas.markers([(x(sample.y), y)], pen)


def _draw_legend(canvas: Canvas, chart: Chart, series: Sequence[Series]) -> None:
    left = math.inf
    for one, pen in zip(series, PENS, strict=False):
        name = words.clip(one.name, 60)
        if not name:
            continue
        width = 44 + LETTER * len(name)
        if left + width > WIDTH:
            left, canvas.height = 2, canvas.height + LINE + 1
        y = canvas.height - 4
        if chart.kind == "xy" and one.style != "points":
            canvas.stroke(f"M{left:g} {y:g}h26", pen.colour, 1.7, pen.dash)
        if chart.kind == "intervals" or one.style in ("marked", "points"):
            canvas.markers([(left + 13, y)], pen)
        canvas.text(name, left + 31, canvas.height, fill=INK)
        left += round(width)
