"""The end of the terminal's output. Unlike the report, it gives the real names of images."""

from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

from visado.checks.check import checks_of
from visado.errors import some
from visado.evidence import views
from visado.evidence.records import Evidence
from visado.evidence.runner import Runner
from visado.exhibits.numbers import number
from visado.exhibits.parts import Cell
from visado.verdict.limitations import NO_MODEL_JUDGED

MOST_CASES_NAMED = 5


def closing_lines(evidence: Evidence, runner: Runner, folder: Path) -> Iterator[str]:
    failing = {result.gate for result in evidence.gates if result.status in ("FAIL", "INCONCLUSIVE")}
    shown, store = [], runner.store
    for part in evidence.experiments:
        if part.gate in failing and part.worst and part.dataset and part.worst not in shown:
            shown.append(part.worst)
            ids = dict(zip(views.case_names(store, part.dataset), store.cases(part.dataset).ids, strict=True))
            rows = part.worst.rows[:MOST_CASES_NAMED]
            filled = [
                name
                for name, *cells in zip(part.worst.columns, *rows, strict=True)
                if any(c != "" for c in cells)
            ]
            yield f"{part.gate}: {part.worst.title.lower()} ({', '.join(filled[1:])})"
            yield from (f"  {ids[str(name)]}: {_cells(rest)}" for name, *rest in rows)
    yield from runner.notes
    for part in evidence.experiments:
        if part.gate in failing and part.figures:
            yield from checks_of(store.plan)[part.gate].private_notes(store)
    for cause in evidence.causes:
        yield f"{cause.gate}: likely cause: {cause.cause}\n  {cause.shown_by}\n  {cause.fix}"
        if lines := cause.toml or cause.python:
            yield indent(lines.rstrip(), "    ")
    if unmeasured := dict.fromkeys(r.gate for r in evidence.gates if r.status == "INCOMPLETE"):
        yield f"Not fully measured: {some(unmeasured)}"
    if any(store.plan.gates[name].check == "custom" for name in unmeasured):
        yield "A custom gate is measured by a test of yours, in this run, that calls gate.record."
    yield from (evidence.history.weakened if evidence.history else [])
    yield from evidence.problems[1:]
    if evidence.lock:
        yield evidence.lock.in_words
    if store.plan.model.path is None and not evidence.rests_on:
        yield NO_MODEL_JUDGED
    if shown:
        yield f"Every error: {folder / 'private/review.html'}"
    yield f"Report: {folder / 'report.html'}"


def _cells(cells: list[Cell]) -> str:
    return ", ".join(number(cell) if isinstance(cell, float) else str(cell) for cell in cells if cell != "")
