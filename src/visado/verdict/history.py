"""How a run differs from the last release: figures that moved, and gates that were weakened."""

import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple

from visado.errors import DataError, PlanError, some
from visado.evidence.records import Evidence, History
from visado.evidence.runner import Runner
from visado.exhibits import display
from visado.exhibits.parts import Table
from visado.plan.load import Document, redacted_toml
from visado.plan.schema import Plan
from visado.plan.sides import figure_name, limit_on, stated_limits
from visado.plan.terms import NAMED_TABLES, KeyPath, archived_terms, changed
from visado.verdict.messages import entry_name


class Archived(NamedTuple):
    evidence: Evidence
    plan: Document
    images: dict[str, list[str]]  # The digests, by dataset.


def history_since(archived: Archived, now: Evidence, runner: Runner) -> History:
    before = archived.evidence
    earlier = {r.key: r for r in before.gates}
    rows: list[list[Any]] = []
    for result in now.gates:
        old = earlier.pop(result.key, None)
        was = old.estimate if old else None
        change = "" if was is None or result.estimate is None else result.estimate - was
        rows.append(
            [
                entry_name(result),
                display.cell(old) if old else "",
                display.cell(result),
                change,
                old.status if old else "new",
                result.status,
            ]
        )
    rows += [
        [entry_name(old), display.cell(old), "", "", old.status, "not judged"] for old in earlier.values()
    ]
    still_gated = {(result.gate, result.metric) for result in now.gates}
    lost = [
        f"{entry_name(old)} is no longer judged."
        for old in earlier.values()
        if (old.gate, old.metric) in still_gated
    ]
    return History(
        title=before.title,
        started=before.provenance.started if before.provenance else "",
        verdict=before.verdict,
        weakened=[
            *_of_plans(archived.plan, runner.plan),
            *_of_inputs(before, now),
            *_gone(archived, runner),
            *lost,
        ],
        moved=Table(
            title="How each figure moved",
            columns=["figure", "then", "now", "change", "status then", "status now"],
            rows=rows,
        ),
    )


def _of_plans(archived: Document, plan: Plan) -> Iterator[str]:
    """Every term that differs, unless the change can only make a PASS harder."""
    try:
        old, new = (archived_terms(each, plan) for each in (archived, tomllib.loads(redacted_toml(plan))))
    except PlanError as error:
        yield f"The last release's plan cannot be compared with this one: {error}"
        return
    had, has = ({key[:2] for key in each} for each in (old, new))
    removed: set[KeyPath] = set()
    for key in old | new:
        if key[0] not in NAMED_TABLES or key[:2] in had & has:
            yield from _of_term(key, old.get(key), new.get(key))
        elif key[:2] in had - removed:
            removed.add(key[:2])
            yield f"{key[0].removesuffix('s').capitalize()} {key[1]} was removed."


def _of_term(key: KeyPath, old: Any, new: Any) -> Iterator[str]:
    match key:
        case _ if old == new:
            pass
        case ("visado", "gate_on") | ("gates", _, "report_only"):  # The gates' own terms tell of these.
            pass
        case ("visado", "sequential"):
            if new:
                yield "A dataset may now be left before every image is read."
        case ("visado", "confidence"):
            if new < old:
                yield f"The confidence level was lowered from {old:g} to {new:g}."
        case ("gates", name, "gate_on"):
            if new == "estimate":
                yield f"{name}: it is now judged on the estimate, no longer on the bound."
        case ("gates", name, "min" | "max" as side):
            yield from _loosened(name, side, old, new)
        case ("datasets", name, "exclude"):
            if (more := len(new) - len(old)) > 0:
                yield f"Dataset {name} excludes {more} more images."
        case _:
            yield changed(key, old, new)


def _loosened(name: str, side: str, old: Document, new: Document) -> Iterator[str]:
    word, sign = ("floor", 1) if side == "min" else ("ceiling", -1)
    for figure, part, limit in stated_limits(old):
        named = [own for other, own, _ in stated_limits(new) if other == figure and own is not None]
        if is_narrowed := part is None and bool(named):
            yield f"{name}: the {word} {limit:g} on {figure} now holds only for {some(named)}."
        for own in named if is_narrowed else [part]:
            limited = figure_name(figure, own)
            if (current := limit_on(new, figure, own)) is None:
                yield f"{name}: the {word} {limit:g} on {limited} was removed."
            elif sign * current < sign * limit:
                yield f"{name}: the {word} on {limited} was loosened from {limit} to {current}."


def _gone(archived: Archived, runner: Runner) -> Iterator[str]:
    """Hard images swapped for easy ones leave every count as it was."""
    store = runner.store
    for name in (
        name for name in archived.images if name in store.known_digests and store.unseen(name) is None
    ):
        try:
            gone = set(filter(None, archived.images[name])).difference(runner.listed_digests(name))
        except DataError as error:
            runner.notes.append(str(error))
            yield f"Dataset {name} has an image file that cannot be opened."
        else:
            if gone:
                yield f"Dataset {name} no longer has {len(gone)} of the image files that it had."


def _of_inputs(before: Evidence, now: Evidence) -> Iterator[str]:
    """What changed behind the plan's paths."""
    if before.lock and (now.lock is None or now.lock.sha256 != before.lock.sha256):
        yield f"The plan's lock was {'replaced' if now.lock else 'removed'}."
    flows = {flow.dataset: flow for flow in now.datasets}
    for old in before.datasets:
        if (new := flows.get(old.dataset)) is None:
            continue
        if new.listed < old.listed:
            yield f"Dataset {old.dataset} lists {new.listed} images, and listed {old.listed}."
        for label, count in old.labels.items():
            if (left := new.labels.get(label, 0)) < count:
                yield f"Dataset {old.dataset} has {left} images labelled {label}, and had {count}."
        if (
            not old.unread
            and old.groups
            and new.groups
            and new.groups - old.groups > max(0, new.listed - old.listed)
        ):
            yield f"Dataset {old.dataset} is split into {new.groups} groups, and had {old.groups}."
    was, is_now = ({model.role: model.sha256 for model in each.models} for each in (before, now))
    for role in was:
        if role != "candidate" and is_now.get(role, was[role]) != was[role]:
            yield f"Reference {role} is another model file."
