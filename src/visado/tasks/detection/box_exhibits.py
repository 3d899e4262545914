"""The tables and charts of placing boxes."""

from typing import Any

import numpy as np

from visado.exhibits import display
from visado.exhibits.parts import Chart, Series, Table
from visado.stats.average_precision import RECALLS
from visado.stats.box_metrics import AREAS, BOX_METRICS, MatchedBoxes
from visado.stats.pooled_boxes import PooledBoxes

USUAL_FALSE_BOXES = (0.125, 0.25, 0.5, 1, 2, 4, 8)
CURVE_POINTS = 80


def tables(judged: MatchedBoxes, basis: str) -> list[Table]:
    at_rule = [] if judged.kept is None else [_at_rule(judged, basis)]
    return [_by_class(judged, basis), *at_rule, _by_size(judged, basis), _froc_table(judged, basis)]


def charts(judged: MatchedBoxes) -> list[Chart]:
    curves = zip(judged.classes, judged.curves[:, 0].tolist(), judged.true_boxes, strict=True)
    precision = Chart(
        title="Precision against recall at IoU 0.5",
        alt="One precision-recall curve per class; the table gives their areas.",
        x_label="recall",
        y_label="precision",
        series=[Series(name=name, x=RECALLS.tolist(), y=curve) for name, curve, boxes in curves if boxes],
        unit_square=True,
    )
    return [precision, _froc_chart(judged)] if len(judged.ranked.true_image) else [precision]


def _cell(name: str, judged: MatchedBoxes, class_name: str | None = None) -> Any:
    return display.cell(BOX_METRICS[name].estimate(judged, class_name))


def _by_class(judged: MatchedBoxes, basis: str) -> Table:
    boxes, ap = judged.true_boxes, judged.curves.mean(axis=(1, 2))
    rows: list[list[Any]] = [
        [name, boxes[at], _cell("ap50", judged, name), ap[at]] for at, name in enumerate(judged.classes)
    ]
    return Table(
        title=f"Average precision ({basis})",
        columns=["class", "true boxes", "ap50", "ap50_95"],
        rows=[*rows, ["all", sum(boxes), _cell("map50", judged), _cell("map50_95", judged)]],
    )


def _by_size(judged: MatchedBoxes, basis: str) -> Table:
    return Table(
        title=f"Average precision by size ({basis})",
        columns=["figure", "true boxes", "value"],
        rows=[[name, sum(judged.of_size(name).true_boxes), _cell(name, judged)] for name in AREAS],
        note="At overlaps of 0.5 to 0.95. "
        "Small is up to 32 x 32 pixels of the original image, and large from 96 x 96.",
    )


def _at_rule(judged: MatchedBoxes, basis: str) -> Table:
    classes = {
        judged.classes[at]: PooledBoxes.of([own], judged.codes, judged.sampling)
        for at, own in enumerate(judged.kept or ())
        if at not in judged.ignored
    }
    rows: list[list[Any]] = [
        [
            name,
            len(own.true_image),
            own.is_hit.sum(),
            (~own.is_hit).sum(),
            *map(display.cell, (own.precision(), own.recall())),
        ]
        for name, own in [*classes.items(), ("all", judged.at_rule)]
    ]
    columns = ["class", "true boxes", "found", "false boxes", "box_precision", "box_recall"]
    return Table(title=f"Boxes at the rule's thresholds ({basis})", columns=columns, rows=rows)


def _froc_table(judged: MatchedBoxes, basis: str) -> Table:
    rates = sorted({*USUAL_FALSE_BOXES, judged.false_boxes})
    return Table(
        title=f"Sensitivity by false boxes an image ({basis})",
        columns=["false boxes an image", "froc_sensitivity"],
        rows=[[f"{rate:g}", display.cell(judged.ranked.sensitivity_at(rate))] for rate in rates],
    )


def _froc_chart(judged: MatchedBoxes) -> Chart:
    _, hits, false = judged.ranked.steps
    boxes, rate = len(judged.ranked.true_image), false / judged.images
    end, at_rule = max(*USUAL_FALSE_BOXES, judged.false_boxes), []
    if judged.kept is not None:
        is_hit = judged.at_rule.is_hit
        x, y = (~is_hit).sum() / judged.images, is_hit.sum() / boxes
        end, at_rule = max(end, 1.25 * x), [Series(name="this rule", x=[x], y=[y], style="points")]
    marks = min(end, rate[-1]) * np.linspace(0, 1, CURVE_POINTS) ** 2  # Densest where the curve is steep.
    shown = np.unique([0, *np.searchsorted(rate, marks, "right") - 1])
    curve = Series(name="all findings", x=rate[shown].tolist(), y=(hits[shown] / boxes).tolist())
    return Chart(
        title="FROC",
        alt="The share of true boxes found against the false boxes an image. The table gives its values.",
        x_label="false boxes an image",
        y_label="sensitivity",
        series=[curve, *at_rule],
    )
