"""The tables and charts of a sweep."""

from collections import defaultdict
from typing import Any

import numpy as np

from visado.checks.common import asking
from visado.checks.sweep.points import Point, best_of, nested
from visado.evidence.store import Store
from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Chart, Exhibits, Series, Table
from visado.inference.passes import Source
from visado.stats.ranking import auc, auc_difference, auc_value

DRAWN = ("sensitivity", "specificity", "mcc")
SLIGHT_GAIN = 0.01  # In MCC.
IN_WORDS = {
    "tau": "another threshold",
    "min_detections": "asking for more detections",
    "min_classes": "asking for more classes",
    "min_area": "filtering by area",
}


def whether_it_helps(
    varied: dict[str, list[Any]], against: str | None, baseline: Point, points: list[Point]
) -> str:
    """By nested cross-validation on both sides: the best of many points always looks like a gain."""
    change = " or ".join(IN_WORDS[key] for key in varied).capitalize()
    over = f", compared with rule {against}" if against else ""
    before, after = nested([baseline]), nested(points)
    if before is None or after is None or np.isnan(gain := after["mcc"] - before["mcc"]):
        return "There are too few cases to tell whether another setting would help."
    if gain < SLIGHT_GAIN:
        return f"{change} {'does not help' if gain <= 0 else 'hardly helps'}{over}."
    was, now = before["sensitivity"], after["sensitivity"]
    cost = f", but sensitivity falls from {number(was)} to {number(now)}" if now < was else ""
    return f"{change} helps on these images{over}{cost}. The best setting is {best_of(points).name}."


def trade_off(points: list[Point], best: Point) -> Chart:
    def series(name: str, shown: list[Point]) -> Series:
        x, y = ([point.values[metric] for point in shown] for metric in ("specificity", "sensitivity"))
        return Series(name=name, x=list(x), y=list(y), style="points")

    return Chart(
        title="Sensitivity against specificity",
        alt=f"Each point of the sweep. The best MCC is at {best.name}.",
        x_label="specificity",
        y_label="sensitivity",
        series=[series("points", [p for p in points if p is not best]), series("best MCC", [best])],
    )


def along_one_key(varied: dict[str, list[Any]], points: list[Point]) -> list[Chart]:
    """Metrics against the key with the most values, the other keys held at their first."""
    key = max(varied, key=lambda name: len(varied[name]))
    line = _line(points, key)
    if any(isinstance(point.setting[key], dict) for point in line):
        return []
    return [_chart("Metrics", key, line, {metric: [p.values[metric] for p in line] for metric in DRAWN})]


def _line(points: list[Point], key: str) -> list[Point]:
    others = points[0].setting | {key: None}
    return [point for point in points if point.setting | {key: None} == others]


def _chart(what: str, key: str, line: list[Point], curves: dict[str, list[float]]) -> Chart:
    x = [point.setting[key] for point in line]
    series = [Series(name=name, x=x, y=list(y), style="marked") for name, y in curves.items()]
    alt = f"{what} as {key} goes from {x[0]:g} to {x[-1]:g}. The tables give the values."
    return Chart(title=f"{what} against {key}", alt=alt, x_label=key, y_label=what.lower(), series=series)


def add_by_area(store: Store, dataset: str, points: list[Point], exhibits: Exhibits) -> None:
    source, names, line = Source(dataset), store.task.rule_classes, _line(points, "min_area")
    unfiltered = asking.screen(store, source, line[0].rule.model_copy(update={"min_area": 0}))
    everything = np.bincount(unfiltered.scores.found.label, minlength=len(names))
    by_area: dict[str, list[Any]] = defaultdict(list)
    for point in line:
        screen = asking.screen(store, source, point.rule)
        by_area["Detections removed"].append(
            everything - np.bincount(screen.scores.found.label, minlength=len(names))
        )
        if point.rule.calibrate:
            by_area["tau"].append(asking.thresholds(store, point.rule).tau)
            samples = screen.class_samples.values()
            by_area["Class AUC"].append([auc_value(own.truth, own.score) for own in samples])
    for what, values in by_area.items():
        rows = [[f"{point.rule.min_area:g}", *row] for point, row in zip(line, values, strict=True)]
        note = f"With no minimum there are {everything.sum():,}." if what == "Detections removed" else None
        exhibits.tables.append(
            Table(title=f"{what} by min_area", columns=["min_area", *names], rows=rows, note=note)
        )
        curves = dict(zip(names, np.transpose(values).tolist(), strict=True))
        exhibits.charts.append(_chart(what, "min_area", line, curves))


def add_score_against_count(store: Store, dataset: str, name: str, exhibits: Exhibits) -> None:
    """Whether an image's highest score or its number of detections ranks it better."""
    rule = store.plan.rules[name]
    screen = asking.screen(store, Source(dataset), rule)
    scores, cohort = screen.scores, screen.material.cohort
    if not scores.countable:
        return
    graded = ~cohort.ungradable
    truth, sampling, highest = (
        cohort.truth[graded],
        screen.material.sampling.select(graded),
        screen.highest[graded],
    )
    count = cohort.pool(scores.counted(asking.thresholds(store, rule).tau))[graded]
    by_score, by_count = auc(truth, highest, sampling), auc(truth, count, sampling)
    difference = auc_difference(truth, count, highest, sampling)
    rows: list[list[Any]] = [
        ["highest score", display.cell(by_score)],
        [f"count at the tau of rule {name}", display.cell(by_count)],
        ["count minus highest score", display.cell(difference)],
    ]
    note = "The difference is paired. If its interval holds 0, neither ranking is shown to be better."
    columns = ["ranked by", "auc"]
    exhibits.tables.append(
        Table(title="AUC by highest score and by count", columns=columns, rows=rows, note=note)
    )
    first, second = number(by_score.value), number(by_count.value)
    exhibits.answer += f" AUC is {first} by highest score and {second} by count."
