"""The terms of a plan: every key that affects judging. A key is one unless it is listed here as harmless."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from visado.plan.schema import Plan

Key = tuple[str, ...]  # Such as ("datasets", "test", "role").

ANY = "*"
HARMLESS: tuple[Key, ...] = (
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


def terms(plan: Plan) -> dict[Key, Any]:
    """With defaults spelled out, and without the keys that have no value. A path counts only as given."""
    return {key: value for key, value in _keys(plan) if not any(_is_under(key, x) for x in HARMLESS)}


def _keys(plan: Plan) -> Iterator[tuple[Key, Any]]:
    for table, content in plan:
        for name, section in content.items() if table in NAMED_TABLES else [(None, content)]:
            place = (table,) if name is None else (table, name)
            if isinstance(section, BaseModel):
                keys = section.model_dump(mode="json", exclude_none=True)
                yield from (((*place, key), value) for key, value in keys.items())
            else:
                yield place, section


def _is_under(key: Key, pattern: Key) -> bool:
    return len(key) >= len(pattern) and all(p in (k, ANY) for k, p in zip(key, pattern, strict=False))
