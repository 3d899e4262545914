"""Which plan, if any, a pytest command line runs. Every pytest start-up imports this, so it stays light."""

import glob
import os
from argparse import Namespace
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import pytest

RUN_PLUGIN = "visado-run"
PLAN_NAME = "thresholds.toml"
ABORTED = (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)
NO_RUN = ("collectonly", "help", "version", "markers", "showfixtures", "show_fixtures_per_test", "cacheshow")


def plan_of(config: pytest.Config) -> Path | None:
    if config.option.help:  # pytest stops reading the command line there.
        return None
    plans = find_plans(config, config.option.file_or_dir)
    if len(plans) > 1:
        raise pytest.UsageError(
            f"visado runs one plan at a time, since each has its own verdict; name {plans[0]} or {plans[1]}"
        )
    return plans[0] if plans else None


def find_plans(config: pytest.Config, named: Sequence[str]) -> list[Path]:
    """The plans named, or in a folder named. With no name, those of testpaths and the current folder."""
    plans = set()
    for argument in named or [".", *_testpaths(config)]:
        # Links are kept, as pytest keeps them: paths in a plan are relative to where it was named.
        path = Path(os.path.normpath(config.invocation_params.dir / argument.partition("::")[0]))
        plan = path if path.suffix.lower() == ".toml" else path / PLAN_NAME
        if (named and path.name == PLAN_NAME) or _is_meant_as_plan(plan):
            plans.add(plan)
    return sorted(plans)


def expects_a_plan(config: pytest.Config, options: Namespace) -> bool:
    """Whether an option makes no sense without one. Those in addopts are for the runs that have a plan."""
    typed = any(str(argument).startswith("--visado-") for argument in config.invocation_params.args)
    return typed or bool(options.visado_model and not options.file_or_dir)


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


def _testpaths(config: pytest.Config) -> list[str]:
    """pytest heeds them only in its root folder, and expands them after the first hook that needs them."""
    if config.invocation_params.dir != config.rootpath:
        return []
    patterns = config.getini("testpaths")
    return [path for x in patterns for path in glob.glob(x, root_dir=config.rootpath, recursive=True)]  # noqa: PTH207


def _is_meant_as_plan(path: Path) -> bool:
    """Another tool's TOML file is left alone. A broken plan is not: it must stop the run."""
    if not os.path.isfile(path):  # noqa: PTH113 (an option's value may be too long for a path)
        return False
    import tomllib

    try:
        tables = set(map(str.lower, tomllib.loads(path.read_text(encoding="utf-8-sig"))))
    except (OSError, ValueError, RecursionError):
        return path.name == PLAN_NAME or not os.access(path, os.R_OK) or b"visado" in path.read_bytes()
    return "visado" in tables or {"datasets", "gates"} <= tables or (not tables and path.name == PLAN_NAME)
