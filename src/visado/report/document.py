"""The report as HTML, drawn from the evidence alone."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from markupsafe import Markup

from visado.evidence.figure_labels import label_of
from visado.evidence.records import Evidence, Result
from visado.exhibits.numbers import number
from visado.exhibits.parts import Picture
from visado.report import selection, words
from visado.report.charts import render_chart, with_own_ids
from visado.report.templating import render


def render_document(evidence: Evidence, pictures: Mapping[str, Sequence[Picture]]) -> str:
    """An HTML fragment with its own styles, for the summary of pytest-html's page."""
    return render("document.html", **_values(evidence, pictures))


def render_page(evidence: Evidence, pictures: Mapping[str, Sequence[Picture]] | None = None) -> str:
    """The same document as a whole page: report.html."""
    return render("page.html", **_values(evidence, pictures or {}))


@dataclass(frozen=True)
class Gauge:
    """An entry against its limit, in percent of a strip that has the limit in its middle."""

    allowed: tuple[float, float]
    limits: list[float]
    interval: tuple[float, float] | None
    estimate: float


def _gauge(result: Result) -> Gauge | None:
    limits = words.limits(result)
    if result.estimate is None or not limits:
        return None
    middle = sum(limits) / len(limits)
    values = [value for value in (result.estimate, result.low, result.high, *limits) if value is not None]
    # The scale never magnifies a near miss into a wide one.
    reach = max(abs(middle) / 10, *(abs(value - middle) for value in values)) or 1.0

    def place(value: float) -> float:
        return round(50 + 44 * (value - middle) / reach, 1)

    def between(low: float | None, high: float | None) -> tuple[float, float]:
        return 0 if low is None else place(low), 100 if high is None else place(high)

    interval = None if result.low is None and result.high is None else between(result.low, result.high)
    return Gauge(between(result.min, result.max), list(map(place, limits)), interval, place(result.estimate))


def _css_text(text: str) -> str:
    """For a quoted string in a style sheet, where HTML's escapes mean nothing."""
    return re.sub(r"[^A-Za-z0-9 ]", lambda found: f"\\{ord(found[0]):06x} ", text)


def _values(evidence: Evidence, pictures: Mapping[str, Sequence[Picture]]) -> dict[str, Any]:
    results: dict[str, list[Result]] = {experiment.gate: [] for experiment in evidence.experiments}
    for result in evidence.entries:
        results.setdefault(result.gate, []).append(result)
    ranked = selection.worst_first(evidence.gates)
    charts = count(1)
    shortfalls = [result for result in ranked if result.status != "PASS"]
    lead_charts, details = selection.each_once(evidence.experiments)
    return {
        "evidence": evidence,
        "results": results,
        "experiments": {experiment.gate: experiment for experiment in evidence.experiments},
        # Anchors are numbered, since a gate's name can be any text.
        "anchors": {
            experiment.gate: f"experiment-{at}" for at, experiment in enumerate(evidence.experiments, 1)
        },
        "shortfalls": shortfalls,
        "leading": shortfalls[: 3 if evidence.causes or evidence.headlines else 5],
        "lead_charts": lead_charts,
        "details": {
            gate: rest for gate, rest in details.items() if rest != selection.Details() or pictures.get(gate)
        },
        "flows": {flow.dataset: flow for flow in evidence.datasets},
        "rules": {rule.name: rule for rule in evidence.rules},
        "released": [rule for rule in evidence.rules if rule.released],
        "fate": words.fate(evidence),
        "label": lambda figure: label_of(figure, evidence.glossary),
        "css_text": _css_text,
        "candidate": evidence.candidate,
        "confidence": words.interval_levels(evidence),
        "pictures": pictures,
        "shown_pictures": selection.pictures_that_fit(pictures),
        "words": words,
        "number": number,
        "selection": selection,
        "gauge_of": _gauge,
        "svg_of": lambda chart: Markup(with_own_ids(render_chart(chart), next(charts))),
    }
