"""The lock of a plan: what judges a model, and on which cases, fixed before the test is run."""

import hashlib
import json
import tomllib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from visado.datasets.files import list_files
from visado.errors import DataError, PlanError, VisadoError
from visado.evidence.records import LockStatus, ModelFile
from visado.evidence.runner import Runner
from visado.evidence.store import Locked
from visado.exhibits.parts import Record
from visado.plan.load import redacted_toml
from visado.plan.schema import Plan
from visado.plan.terms import archived_terms, changed

CASE_DIGITS = 16
TEXT = (".csv", ".tsv", ".txt", ".json", ".xml", ".yaml", ".yml")
# Images are locked case by case, and a dataset's predictions are the candidate's.
NOT_THE_TRUTH = {"images", "data", "predictions"}


class Lock(Record):
    """It names no image and no path, so it can be committed."""

    visado_lock: Literal[1] = 1
    locked: list[str]  # When it was written: each time, the latest last.
    plan: dict[str, Any]  # As an archive holds it.
    contents: dict[str, str]  # A hash of what each key that names files holds.
    cases: dict[str, list[str]]  # By dataset: a hash of each image with its name.
    candidate: str | None  # Told, but not held to: a plan judges one export after another.


def lock_file(plan: Path) -> Path:
    return plan.with_suffix(".lock")


def read_lock(path: Path) -> Lock | None:
    try:
        return Lock.model_validate_json(path.read_text("utf-8-sig")) if path.exists() else None
    except (ValidationError, OSError, UnicodeDecodeError):
        raise VisadoError(
            f"{path} is not a lock that visado wrote, or is damaged. Restore it, or move it away.",
            "The plan's lock cannot be read.",
        ) from None


def make_lock(runner: Runner, models: list[ModelFile], earlier: Lock | None = None) -> Lock:
    plan, hashes = runner.plan, {model.role: model.sha256 for model in models}
    contents = {f"references.{name}.path": hashes[name] for name in plan.references if name in hashes}
    for table, sections, skipped in (
        ("datasets", plan.datasets, NOT_THE_TRUTH),
        ("references", plan.references, {"path"}),
    ):
        for name, section in sections.items():
            for key, value in section:
                if key not in skipped and (paths := list(_paths_in(value))):
                    contents[f"{table}.{name}.{key}"] = _hash([_content(path) for path in paths])
    contents |= {
        f"datasets.{name}.exclude": _hash(sorted(own.exclude)) for name, own in plan.datasets.items()
    }
    contents |= {f"rules.{name}.fitted_on": _hash(rule.fitted_on) for name, rule in plan.rules.items()}
    return Lock(
        locked=[*(earlier.locked if earlier else ()), datetime.now(UTC).isoformat(timespec="seconds")],
        plan=tomllib.loads(redacted_toml(plan)),
        contents=contents,
        cases={name: _cases(runner, name) for name, dataset in plan.datasets.items() if dataset.images},
        candidate=hashes.get("candidate"),
    )


def observe_lock(runner: Runner, lock: Lock, models: list[ModelFile]) -> None:
    """A run that differs from its lock cannot pass, and nor can one that cannot be compared with it."""
    candidate = next((model.sha256 for model in models if model.role == "candidate"), None)
    try:
        differences = list(lock_differences(lock, make_lock(runner, models), runner.plan))
    except (DataError, PlanError) as error:
        runner.notes.append(str(error))
        differences = ["The data or the plan could not be compared with it."]
    status = LockStatus(
        sha256=hashlib.sha256(lock.model_dump_json().encode()).hexdigest(),
        locked=lock.locked,
        differences=differences,
        same_model=candidate == lock.candidate if candidate else None,
    )
    runner.store.record(Locked(status=status))


def lock_differences(then: Lock, now: Lock, plan: Plan) -> Iterator[str]:
    """A stricter plan differs too: what is chosen after the results are seen is not pre-specified."""
    old, new = (archived_terms(lock.plan, plan) for lock in (then, now))
    yield from (changed(key, old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key))
    for key in sorted(then.contents.keys() & now.contents.keys()):
        if then.contents[key] != now.contents[key]:
            yield f"The content of {key} has changed."
    for name in sorted(then.cases.keys() & now.cases.keys()):
        locked, found = set(then.cases[name]), set(now.cases[name])
        if locked != found:
            gone, added = len(locked - found), len(found - locked)
            yield f"Dataset {name} lacks {gone} of its locked images, and has {added} others."


def _paths_in(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, BaseModel | dict | list | tuple):
        for part in dict(value).values() if isinstance(value, BaseModel | dict) else value:
            yield from _paths_in(part)


def _content(path: Path) -> object:
    if path.is_dir():
        return {name: _content(path / name) for name in list_files(path)}
    if not path.exists():  # A function, whose file is among the model's hashes.
        return path.name
    try:
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None
    # git changes the ends of lines from one system to another.
    return hashlib.sha256(
        content.replace(b"\r\n", b"\n") if path.suffix.lower() in TEXT else content
    ).hexdigest()


def _cases(runner: Runner, dataset: str) -> list[str]:
    pairs = zip(runner.listed(dataset).ids, runner.listed_digests(dataset), strict=True)
    return sorted(_hash(pair)[:CASE_DIGITS] for pair in pairs)


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
