"""Whether an archive agrees with itself. No statistic has a part in this, so it holds in every release."""

import json
import re
from collections.abc import Iterator
from typing import Any

from visado.evidence.archive import MANIFEST, Archive
from visado.evidence.records import Evidence, Result
from visado.evidence.store_files import INDEX, OBSERVATIONS
from visado.plan.sides import figure_name, limit_on, stated_limits
from visado.report.bundle import derived_files
from visado.verdict.assemble import NOTHING_RELEASES
from visado.verdict.messages import entry_name
from visado.verdict.statuses import doubted_status, worst_status
from visado.versions import release, version_of

OWN_FILES = (MANIFEST, "verdict.json", "plan.toml", "pictures.json", INDEX, OBSERVATIONS)


def integrity_faults(archive: Archive, stored: Evidence) -> Iterator[str]:
    yield from _statuses(stored)
    yield from _limits(stored, archive.plan())
    data = set(re.findall(r'"(data/[^"]+)"', archive.read(INDEX).decode()))
    drawn = derived_files(stored, archive.pictures()) if _is_drawn_alike(stored) else None
    for name in archive.names:
        is_known = name in data if name.startswith("data/") else drawn is None or name in drawn
        if not is_known and name not in OWN_FILES:
            yield f"{name} was not written by the run"
    # What holds in every release, so that naming another one does not switch the checks off.
    shown = {
        "report.html": f'<p class="stamp">{stored.verdict}</p>',
        "summary.md": f"## {stored.verdict}: ",
        "environment.json": json.dumps(stored.provenance and stored.provenance.visado),
    }
    for name, text in (drawn or shown).items():
        content = archive.read(name) if name in archive.names else b""
        if content != text.encode() if drawn else text.encode() not in content:
            yield f"{name} does not show what verdict.json says"
    if archive.manifest.get("models") != {model.role: model.files for model in stored.models}:
        yield "the manifest's models are not those that were judged"


def _is_drawn_alike(stored: Evidence) -> bool:
    made = stored.provenance
    if made is None or made.visado != release():
        return False
    return f"matplotlib {made.environment.get('matplotlib')}" == version_of("matplotlib")


def _statuses(stored: Evidence) -> Iterator[str]:
    for result in stored.entries:
        follows = doubted_status(result)
        if result.status != follows and (result.status, result.estimate) != ("INCOMPLETE", None):
            said = f"it says {result.status}, but its bounds give {follows}"
            yield f"verdict.json, {entry_name(result)}: {said}"
    for result in stored.left_out:
        if not result.is_left_out or result.estimate is not None:
            yield f"verdict.json, {entry_name(result)}: it is left out, but its tau is not at floor"
    statuses = [result.status for result in stored.gates]
    for problem in stored.problems:
        statuses.append("INCONCLUSIVE" if problem == NOTHING_RELEASES else "INCOMPLETE")
    if stored.verdict != (follows := worst_status(statuses)):
        yield f"verdict.json, verdict: it says {stored.verdict}, but its statuses give {follows}"


def _limits(stored: Evidence, plan: dict[str, Any]) -> Iterator[str]:
    """Every limit of the plan has its entries, and they carry it unchanged."""
    entries: dict[tuple[str, str], list[Result]] = {}
    for result in stored.entries:
        entries.setdefault((result.gate, result.metric), []).append(result)
    checks = {name: gate["check"] for name, gate in plan["gates"].items()}
    if checks != {part.gate: part.check for part in stored.experiments}:
        yield "the gates of verdict.json are not those of plan.toml"
    for name, gate in plan["gates"].items():
        gate_on = gate.get("gate_on", plan["visado"]["gate_on"])
        for figure, part, _ in (*stated_limits(gate["min"]), *stated_limits(gate["max"])):
            if not any(part in (None, result.slice) for result in entries.get((name, figure), ())):
                limited = figure_name(figure, part)
                yield f"verdict.json has no entry for the limit on {limited} in gate {name} of plan.toml"
        for figure in gate["min"] | gate["max"]:
            for result in entries.get((name, figure), ()):
                limits = [limit_on(gate[side], figure, result.slice) for side in ("min", "max")]
                if [result.min, result.max, result.gate_on] != [*limits, gate_on] or limits == [None, None]:
                    yield f"verdict.json, {entry_name(result)}: its limit is not that of plan.toml"
