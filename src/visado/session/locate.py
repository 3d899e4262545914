"""Which plan, if any, a pytest command line runs. Every pytest start-up imports this, so it stays light."""

import os
from argparse import Namespace
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import pytest

RUN_PLUGIN = "visado-run"
PLAN_NAME = "thresholds.toml"
PLAN_TABLES = {"visado", "model", "datasets", "rules", "gates"}
ABORTED = (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)
NO_RUN = ("collectonly", "help", "version", "markers", "showfixtures", "show_fixtures_per_test", "cacheshow")


def find_plan(arguments: Sequence[str], start: Path) -> Path | None:
    """A TOML file that is named, or the thresholds.toml of a folder that is named or current."""
    plans = set()
    for argument in arguments or ["."]:
        path = start / argument.partition("::")[0]
        if path.suffix.lower() == ".toml":
            plans.add(_absolute(path))
        elif _is_meant_as_plan(path / PLAN_NAME):
            plans.add(_absolute(path / PLAN_NAME))
    if len(plans) > 1:
        raise pytest.UsageError("visado runs one plan at a time, since each writes its own verdict")
    return plans.pop() if plans else None


def likely_targets(options: Namespace, parser: pytest.Parser, args: list[str], start: Path) -> list[str]:
    """Until a conftest has added its options, pytest takes their values for paths."""
    unknown = parser.parse_known_and_unknown_args(args)[1] if options.file_or_dir else []
    values = {value for option, value in pairwise(args) if option in unknown and "=" not in option}
    return [x for x in options.file_or_dir if x not in values or ".py" in x or (start / x).is_dir()]


def current_run(request: pytest.FixtureRequest) -> Any:
    if (run := request.config.pluginmanager.get_plugin(RUN_PLUGIN)) is None:
        pytest.skip("no visado plan is part of this run; name thresholds.toml too")
    return run


def only_looks(options: Namespace) -> bool:
    """Whether pytest was asked to list or describe, and will run nothing."""
    return any(getattr(options, name, None) for name in NO_RUN)


def _absolute(path: Path) -> Path:
    """Links are kept, as pytest keeps them: paths in a plan are relative to where it was named."""
    return Path(os.path.normpath(path))


def _is_meant_as_plan(path: Path) -> bool:
    """Another tool's thresholds.toml is left alone. A broken plan is not: it must stop the run."""
    if not path.is_file():
        return False
    import tomllib

    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return True
    return not tables or not PLAN_TABLES.isdisjoint(map(str.lower, tables))
