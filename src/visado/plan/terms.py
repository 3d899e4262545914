"""The terms of a plan: every key that affects judging. A key is one unless it is listed here as harmless."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from visado.plan.gate import Gate
from visado.plan.load import Document, parse_section, parse_without_gates
from visado.plan.schema import Plan

KeyPath = tuple[str, ...]  # Such as ("datasets", "test", "role").

MOST_QUOTED = 80  # Characters of a key's value.
ANY = "*"
HARMLESS: tuple[KeyPath, ...] = (
    # Words for people.
    ("visado", "title"),
    ("evidence",),
    ("gates", ANY, "requirement"),
    ("gates", ANY, "rationale"),
    # What the run shows beside its figures, and how it gets them faster.
    *(("visado", key) for key in ("show_images", "diagnose", "input_cache_mb", "scheduler")),
    # The candidate and how it is run. That is what is judged, not what it is judged by.
    *(
        ("model", key)
        for key in ("path", "output", "output_name", "preprocess", "providers", "box_format", "box_units")
    ),
)
NAMED_TABLES = ("references", "datasets", "rules", "gates")


def terms(plan: Plan) -> dict[KeyPath, Any]:
    """With defaults spelled out, and without the keys that have no value. A path counts only as given."""
    return {key: value for key, value in _keys(plan) if not any(_is_under(key, x) for x in HARMLESS)}


def archived_terms(archived: Document, today: Plan) -> dict[KeyPath, Any]:
    """Parsed again, so that a key that is newer than the archive has its default."""
    plan, gates = parse_without_gates(archived), {}
    for name, table in archived["gates"].items():
        is_alike = name in today.gates and today.gates[name].check == table["check"]
        kind = type(today.gates[name]) if is_alike else Gate
        keys = {"gate_on": plan.visado.gate_on} | {k: v for k, v in table.items() if k in kind.model_fields}
        gates[name] = parse_section(kind, keys | {"name": name}, None, ["gates", name])
    return terms(plan.model_copy(update={"gates": gates}))


def changed(key: KeyPath, old: Any, new: Any) -> str:
    return f"{'.'.join(key)} was changed from {_quoted(old)} to {_quoted(new)}."


def _quoted(value: Any) -> str:
    text = "nothing" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MOST_QUOTED else f"{text[:MOST_QUOTED]}…"


def _keys(plan: Plan) -> Iterator[tuple[KeyPath, Any]]:
    for table, content in plan:
        for name, section in content.items() if table in NAMED_TABLES else [(None, content)]:
            place = (table,) if name is None else (table, name)
            if isinstance(section, BaseModel):
                keys = section.model_dump(mode="json", exclude_none=True)
                yield from (((*place, key), value) for key, value in keys.items())
            else:
                yield place, section


def _is_under(key: KeyPath, pattern: KeyPath) -> bool:
    return len(key) >= len(pattern) and all(p in (k, ANY) for k, p in zip(key, pattern, strict=False))
