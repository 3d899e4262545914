"""The files that a run reads. They are found without checking the plan, so before anything is touched."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any


def inputs_of(plans: list[Path], *named: Path | None) -> list[Path]:
    """Any text of the plan may be a path, so a new key or a third party's check needs no mention here."""
    inputs = [path for path in (*plans, *named) if path]
    for plan in plans:
        with suppress(OSError, ValueError, RecursionError):  # Opening the plan will say what is wrong.
            texts = set(_texts(tomllib.loads(plan.read_text(encoding="utf-8-sig"))))
            paths = (plan.parent / os.path.expanduser(text) for text in texts)  # noqa: PTH111
            inputs += filter(os.path.exists, paths)
    return inputs


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
