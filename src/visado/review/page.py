"""review.html: the cases as JSON, and a script that shows a few of them at a time."""

import json
import math
from collections.abc import Iterator
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from visado.evidence import views
from visado.evidence.runner import Runner
from visado.exhibits.numbers import number
from visado.review.drawing import PENS
from visado.review.pictures import Gallery
from visado.review.sections import UNGRADABLE, GateErrors, Part
from visado.tasks.reviewing import Outline, Review

MOST_LISTED = {True: 20_000, False: 2_000}  # In a section, by whether its gate is failing.
MOST_NEAR = 100  # Right decisions on each side of tau, which the slider may turn into errors.
STEP = 0.001  # Of the slider.
NEVER_FLAGGED = -9999  # In steps: no tau flags it.


def review_page(runner: Runner, sections: list[GateErrors], verdict: str) -> Iterator[str]:
    """In pieces: the boxes of all its rows would take far more memory than the run itself."""
    folder, pictures = files("visado.review") / "templates", Gallery(runner)
    style, script = ((folder / f"review.{kind}").read_text("utf-8") for kind in ("css", "js"))
    head, tail = (
        Template(half).substitute(style=style, script=script)
        for half in (folder / "review.html").read_text("utf-8").split("$data")
    )
    # Errors get their pictures before any right decision does, so all the rows come before all the sliders.
    yield head + '{"rows":['
    for at, section in enumerate(sections):
        yield ",[" if at else "["
        for count, (part, unit) in enumerate(section.listed[: MOST_LISTED[section.is_failing]]):
            yield "," * bool(count) + _json(_row(section, part, unit, pictures))
        yield "]"
    data = {
        "title": runner.plan.visado.title,
        "verdict": verdict,
        "pens": {look: pen._asdict() for look, pen in PENS.items()},
        "step": STEP,
        "sections": [_section(section) | _slider(section, pictures) for section in sections],
        "pictures": pictures.table,
    }
    yield "]," + _json(data).removeprefix("{") + tail


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":")).replace("<", r"\u003c")


def _section(section: GateErrors) -> dict[str, Any]:
    review, gate = section.parts[0].reviews[-1], section.store.plan.gates[section.gates[0]]
    return {
        "gates": section.gates,
        "failing": section.is_failing,
        "dataset": section.dataset,
        "rule": gate.rule,
        "sides": section.sides,
        "units": len(review.material.cohort),
        "noun": "groups" if _is_grouped(review) else "images",
        "scoreName": review.score_name,
        "note": review.note,
        "hasImages": section.store.cases(section.dataset).paths is not None,
        "total": len(section.listed),
    }


def _is_grouped(review: Review[Any]) -> bool:
    return len(review.material.cohort) < len(review.material.cohort.unit_of)


def _row(section: GateErrors, at: int, unit: int, pictures: Gallery) -> dict[str, Any]:
    part, cases = section.parts[at], section.store.cases(section.dataset)
    new, images = part.reviews[-1], section.images_of(unit)
    own = section.cases[images].tolist()
    group = None if cases.groups is None else str(cases.groups[own[0]])
    truth = UNGRADABLE if new.material.cohort.ungradable[unit] else new.truth(unit) if new.has_truth else ""
    score, is_failing = float(new.scores[unit]), section.is_failing and bool(part.kinds[unit])
    columns = cases.columns if cases.labels is None else {"label": cases.labels} | cases.columns
    return {
        "name": group if _is_grouped(new) else cases.ids[own[0]],
        "group": group,
        "case": views.case_names(section.store, section.dataset)[own[0]],
        "kind": part.kinds[unit],
        "truth": truth,
        "score": score if math.isfinite(score) else float(np.nan_to_num(score)),
        "classes": sorted({name for review in part.reviews for name in review.classes(unit)}),
        "slices": {name: sorted({str(values[case]) for case in own}) for name, values in columns.items()},
        "sides": [
            {
                "decision": review.decision(unit),
                "score": number(review.scores[unit].item()),
                "remark": review.remark(unit),
                "images": [
                    {
                        "name": cases.ids[case],
                        "picture": pictures.of(source, case, review.size(image), is_failing),
                        "size": review.size(image),
                        "boxes": _boxes(review.outlines(image), with_true=source.perturbation is None),
                    }
                    for image, case in zip(images, own, strict=True)
                ],
            }
            for review, source in zip(part.reviews, section.sources, strict=True)
        ],
    }


def _boxes(outlines: list[Outline], with_true: bool) -> list[list[Any]]:
    if not (shown := [outline for outline in outlines if with_true or outline.look != "true"]):
        return []
    levels = _in_steps(np.array([outline.margin or 0 for outline in shown], float)).tolist()
    corners = np.array([outline.corners for outline in shown], float)
    rounded = np.where(np.isfinite(corners), corners, 0).round(1).tolist()
    return [
        [
            outline.look,
            own,
            outline.class_name,
            "" if outline.score is None else number(outline.score),
            outline.remark,
            None if outline.margin is None else level,
        ]
        for outline, own, level in zip(shown, rounded, levels, strict=True)
    ]


def _in_steps(margins: np.ndarray) -> np.ndarray:
    """The last step at which each is still flagged. Rounding never carries one across the rule's own tau."""
    steps = np.floor(np.round(margins / STEP, 9)).clip(NEVER_FLAGGED, -NEVER_FLAGGED)
    return np.where(margins < 0, np.minimum(steps, -1), steps).astype(int)


def _slider(section: GateErrors, pictures: Gallery) -> dict[str, Any]:
    offered = [part.reviews[0].sliding for part in section.parts if len(part.reviews) == 1]
    if not (slidings := {at: own for at, own in enumerate(offered) if own}):
        return {}
    levels, parts, near = {at: _in_steps(own.margins) for at, own in slidings.items()}, [], []
    for at, sliding in slidings.items():
        part = section.parts[at]
        graded = ~part.reviews[0].material.cohort.ungradable
        parts.append(
            {
                "tau": sliding.tau,
                "lowest": sliding.lowest,
                "finding": part.reviews[0].finding,
                "positives": _counted(levels[at][graded & sliding.positive]),
                "negatives": _counted(levels[at][graded & ~sliding.positive]),
            }
        )
        near += [(at, unit) for unit in _nearest(part, levels[at], graded, MOST_NEAR // len(slidings) + 1)]
    turning = [
        [levels[at][unit].item(), bool(slidings[at].positive[unit])] if at in slidings else None
        for at, unit in [*section.listed[: MOST_LISTED[section.is_failing]], *near]
    ]
    return {"slider": parts, "near": [_row(section, *own, pictures) for own in near], "turning": turning}


def _counted(levels: np.ndarray) -> list[list[int]]:
    return np.column_stack(np.unique(levels, return_counts=True)).tolist()


def _nearest(part: Part, levels: np.ndarray, graded: np.ndarray, most: int) -> list[int]:
    right = np.flatnonzero(graded & (part.kinds == "") & (levels > NEVER_FLAGGED))
    right = right[np.argsort(np.abs(levels[right]), kind="stable")]
    return [*right[levels[right] >= 0][:most].tolist(), *right[levels[right] < 0][:most].tolist()]
