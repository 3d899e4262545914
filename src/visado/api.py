"""visado from Python. Each run is a pytest process of its own, so none leaves anything to the next."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from visado.errors import PlanError, VisadoError
from visado.session.folder import UNFINISHED, VERDICT, Reports
from visado.session.read_files import inputs_of

if TYPE_CHECKING:
    from visado.evidence.records import Evidence

MAX_FLIP_RATE = 0.02
USAGE_ERROR = 4  # As in pytest, so that it is never taken for a verdict.

AnyPath = str | os.PathLike[str]


def run(
    plan: AnyPath = "thresholds.toml",
    *,
    model: AnyPath | None = None,
    reports: AnyPath | None = None,
    cache: AnyPath | None = None,
    previous: AnyPath | None = None,
    pytest_args: Sequence[str] = (),
) -> Evidence:
    """Run a plan as `pytest` does, and return its evidence. Only `verdict == "PASS"` allows a release."""
    plan, model, previous = Path(plan).absolute(), _absolute(model), _absolute(previous)
    folder, cache = _retired(reports, inputs_of([plan], model, previous)), _cache(cache)
    options = {"model": model, "previous": previous, "reports": folder.path, "cache": cache}
    code = _pytest([str(plan), *pytest_args], options)
    if code == USAGE_ERROR:
        _raise_fault_of(plan, model, cache)
    return _evidence(folder, code)


def compare(
    old: AnyPath,
    new: AnyPath,
    images: AnyPath,
    *,
    max_flip_rate: float = MAX_FLIP_RATE,
    max_score_diff: float | None = None,
    min_box_iou: float | None = None,
    timed: bool = False,
    sequential: bool = False,
    bit_depth: int | None = None,
    reports: AnyPath | None = None,
    cache: AnyPath | None = None,
    **model: Any,
) -> Evidence:
    """Judge `new` against `old`. `model` takes the model flags of `visado compare`, as keywords."""
    folder = _retired(reports, [Path(old), Path(new)])

    import tomli_w

    from visado.drafting.settings import ModelFlags
    from visado.drafting.twins import comparison_plan, drop_unseen_classes, require_a_detection
    from visado.session.opening import open_plan
    from visado.session.publish import OUTPUTS

    folder.begin(OUTPUTS)
    limits = max_flip_rate, max_score_diff, min_box_iou
    document = comparison_plan(Path(old), Path(new), Path(images), ModelFlags(**model), *limits, timed)
    document["visado"]["sequential"] = sequential
    if bit_depth is not None:
        document["datasets"]["images"]["bit_depth"] = bit_depth
    # A folder with an ini file of its own, where pytest finds none of the user's settings or tests.
    with tempfile.TemporaryDirectory(prefix="visado-") as scratch:
        plan = Path(scratch, "thresholds.toml")
        plan.write_text(tomli_w.dumps(document), encoding="utf-8")
        Path(scratch, "pytest.ini").write_text("[pytest]\n")
        draft = open_plan(plan)
        require_a_detection(draft, _cache(cache))
        drop_unseen_classes(document, draft, _cache(cache))
        plan.write_text(tomli_w.dumps(document), encoding="utf-8")
        code = _pytest(
            ["-q"],
            {"reports": folder.path, "cache": _cache(cache)},
            cwd=scratch,
            env={name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")},
        )
    return _evidence(folder, code)


def compare_several(
    old: AnyPath, new: Sequence[AnyPath], images: AnyPath, *, reports: AnyPath | None = None, **keys: Any
) -> tuple[Evidence, dict[str, Evidence]]:
    """`compare` for each file, timed. Returns the worst verdict with the table, and each file's evidence."""
    folder = _retired(reports, [Path(old), *map(Path, new)])

    from visado.session.shortlist import judge_each

    def judge(path: Path, own_reports: Path) -> Evidence:
        return compare(old, path, images, timed=True, reports=own_reports, **keys)

    return judge_each(Path(old), list(map(Path, new)), folder, judge)


def verify(archive: AnyPath, model: AnyPath | None = None) -> Evidence:
    """The archive's evidence, whatever its verdict. If it is not consistent, VisadoError names each fault."""
    from visado.session.verification import verify_archive

    checked = verify_archive(Path(archive), None if model is None else Path(model))
    if checked.faults:
        raise VisadoError("\n".join(checked.faults))
    return checked.evidence


def _absolute(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path).absolute()


def _cache(path: AnyPath | None) -> Path:
    return Path(path or ".visado").resolve()


def _retired(reports: AnyPath | None, inputs: list[Path]) -> Reports:
    """Done here too, because a pytest that never starts would leave the last verdict to be read."""
    folder = Reports(Path(reports or "reports").absolute(), inputs)
    folder.retire()
    folder.require_room([VERDICT])
    return folder


def _pytest(arguments: Sequence[str], options: Mapping[str, Path | None], **process: Any) -> int:
    flags = [f"--visado-{name}={path}" for name, path in options.items() if path is not None]
    # -P keeps the current folder off the import path, as the `pytest` command does.
    with subprocess.Popen([sys.executable, "-P", "-m", "pytest", *arguments, *flags], **process) as pytest:
        try:
            return pytest.wait()
        except KeyboardInterrupt:
            pytest.wait()  # Ctrl-C has reached it too, and it is writing its report.
            raise


def _raise_fault_of(plan: Path, model: Path | None, cache: Path) -> None:
    """Meet here what made pytest refuse the plan, so that the caller gets the error itself."""
    from visado.experiments.entries import required_entries
    from visado.session.opening import open_plan, open_runner

    try:
        required_entries(open_runner(open_plan(plan, model), cache, sys.stderr).store)
    except PlanError as error:
        raise PlanError(f"{plan}: {error}") from None


def _evidence(folder: Reports, code: int) -> Evidence:
    from visado.evidence.records import Evidence

    if code == USAGE_ERROR:
        raise VisadoError("pytest refused to run; its message is on standard error")
    stored = folder.path / VERDICT
    evidence = Evidence.model_validate_json(stored.read_bytes()) if stored.exists() else None
    if evidence is None or (evidence.verdict == "PASS" and code != 0):
        folder.withdraw()
        return Evidence(verdict="INCOMPLETE", summary=UNFINISHED)
    return evidence
