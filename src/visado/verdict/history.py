"""How a run differs from the last release: figures that moved, and gates that were weakened."""

from collections.abc import Iterator
from typing import Any

from visado.evidence.records import Evidence, History
from visado.exhibits import display
from visado.exhibits.parts import Table
from visado.verdict.messages import subject

Document = dict[str, Any]

NOT_WHAT_IS_MEASURED = {"min", "max", "gate_on", "report_only", "requirement", "rationale"}


def compare(before: Evidence, old_plan: Document, now: Evidence, new_plan: Document) -> History:
    """The plans are as archived, with every default spelled out."""
    earlier = {r.key: r for r in before.gates}
    rows: list[list[Any]] = []
    for result in now.gates:
        old = earlier.pop(result.key, None)
        was = old.estimate if old else None
        change = "" if was is None or result.estimate is None else result.estimate - was
        rows.append(
            [
                subject(result),
                display.cell(old) if old else "",
                display.cell(result),
                change,
                old.status if old else "new",
                result.status,
            ]
        )
    rows += [[subject(old), display.cell(old), "", "", old.status, "not judged"] for old in earlier.values()]
    still_gated = {(result.gate, result.metric) for result in now.gates}
    lost = [
        f"{subject(old)} is no longer judged."
        for old in earlier.values()
        if (old.gate, old.metric) in still_gated
    ]
    return History(
        title=before.title,
        started=before.provenance.started if before.provenance else "",
        verdict=before.verdict,
        weakened=[*_weakened(old_plan, new_plan), *lost],
        moved=Table(
            title="How each figure moved",
            columns=["figure", "then", "now", "change", "status then", "status now"],
            rows=rows,
        ),
    )


def _weakened(old: Document, new: Document) -> Iterator[str]:
    was, level = old["visado"]["confidence"], new["visado"]["confidence"]
    if level < was:
        yield f"The confidence level was lowered from {was:g} to {level:g}."
    for name, dataset in new["datasets"].items():
        if more := max(0, len(dataset["exclude"]) - len(old["datasets"].get(name, dataset)["exclude"])):
            yield f"Dataset {name} excludes {more} more images."
    for name, gate in old["gates"].items():
        if (current := new["gates"].get(name)) is None:
            yield f"Gate {name} was removed."
            continue
        yield from _loosened(name, gate, current)
        modes = [own.get("gate_on", plan["visado"]["gate_on"]) for own, plan in ((gate, old), (current, new))]
        if modes == ["bound", "estimate"]:
            yield f"{name}: it is now judged on the estimate, no longer on the bound."
        changed = [key for key in gate if key not in NOT_WHAT_IS_MEASURED and gate[key] != current.get(key)]
        if changed:
            yield f"{name}: it measures something else, since {', '.join(changed)} changed."


def _loosened(name: str, old: Document, new: Document) -> Iterator[str]:
    for side, word, sign in (("min", "floor", 1), ("max", "ceiling", -1)):
        for figure, limit in old[side].items():
            if (current := new[side].get(figure)) is None:
                yield f"{name}: the {word} {limit:g} on {figure} was removed."
            elif sign * current < sign * limit:
                yield f"{name}: the {word} on {figure} was loosened from {limit} to {current}."
