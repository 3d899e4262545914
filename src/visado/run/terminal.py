"""The end of the terminal's output. Unlike the report, it gives the real names of images."""

from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

import numpy as np

from visado.data.records import Probabilities
from visado.errors import some
from visado.evidence.live import LiveStudy
from visado.evidence.records import Cell, Evidence
from visado.evidence.study import Source

MOST_CASES = 5
NEARLY_ALL = 0.9


def closing_lines(evidence: Evidence, study: LiveStudy, folder: Path) -> Iterator[str]:
    failing = {result.gate for result in evidence.gates if result.status in ("FAIL", "INCONCLUSIVE")}
    shown = []
    for part in evidence.experiments:
        if part.gate in failing and part.worst and part.dataset and part.worst not in shown:
            shown.append(part.worst)
            ids = dict(zip(study.case_names(part.dataset), study.cases(part.dataset).ids, strict=True))
            rows = part.worst.rows[:MOST_CASES]
            filled = [
                name
                for name, *cells in zip(part.worst.columns, *rows, strict=True)
                if any(c != "" for c in cells)
            ]
            yield f"{part.gate}: {part.worst.title.lower()} ({', '.join(filled[1:])})"
            yield from (f"  {ids[str(name)]}: {_cells(rest)}" for name, *rest in rows)
    yield from study.notes
    yield from _one_sided(evidence, study)
    for cause in evidence.causes:
        yield f"{cause.gate}: likely cause: {cause.cause}\n  {cause.shown_by}\n  {cause.fix}"
        if cause.toml:
            yield indent(cause.toml.rstrip(), "    ")
    if unmeasured := dict.fromkeys(r.gate for r in evidence.gates if r.status == "INCOMPLETE"):
        yield f"Not fully measured: {some(unmeasured)}"
    yield from (evidence.history.weakened if evidence.history else [])
    yield from evidence.problems[1:]
    if study.plan.model.path is None:
        yield "No model file was judged: the verdict rests on stored predictions."
    yield f"Report: {folder / 'report.html'}"


def _one_sided(evidence: Evidence, study: LiveStudy) -> Iterator[str]:
    """With the wrong preprocessing a classifier gives one answer, and so does a broken copy of it."""
    agreeing = (r.gate for r in evidence.gates if r.metric == "flip_rate" and r.status == "PASS")
    for gate in (study.plan.gates[name] for name in dict.fromkeys(agreeing)):
        for reference in gate.references(study.plan):
            if isinstance(outputs := study.known_outputs.get(Source(gate.dataset, reference)), Probabilities):
                answers = np.bincount(outputs.values.argmax(axis=1))
                if answers.max() >= NEARLY_ALL * answers.sum():
                    yield (
                        f"{gate.name}: {reference} answers {study.plan.model.classes[answers.argmax()]} on "
                        f"{answers.max()} of {answers.sum()} images, so agreeing with it says little. "
                        "Check the preprocessing, and use images of every class."
                    )


def _cells(cells: list[Cell]) -> str:
    return ", ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells if cell != "")
