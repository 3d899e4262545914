"""The pytest plugin: options and fixtures. Without a plan it imports nothing heavy and writes nothing."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from visado.run.locate import RUN_PLUGIN, current_run, find_plan, only_looks

if TYPE_CHECKING:
    import pandas as pd

    from visado.run.custom import Recorder

OPTIONS = {
    "model": ("FILE", "judge this file under the same plan"),
    "reports": ("DIR", "where the report and the verdict go (default: reports)"),
    "cache": ("DIR", "where model outputs are kept between runs (default: .visado)"),
    "previous": ("FILE", "the last release's evidence.zip, to show what moved and what was loosened"),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("visado", "release gate for vision models")
    for name, (metavar, meaning) in OPTIONS.items():
        group.addoption(f"--visado-{name}", metavar=metavar, type=Path, help=meaning)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> None:
    """A conftest that fails to import ends the run here, so the last verdict is retired first."""
    options, start = early_config.known_args_namespace, early_config.invocation_params.dir
    if any(arg.startswith("--visado") for arg in args):
        _retire(options, start)
    if find_plan(options.file_or_dir, start) is None:
        return
    _retire(options, start)
    if early_config.inipath is None:  # pytest would put its own cache beside the plan.
        parser.addini("cache_dir", "Cache directory path", default=str(_cache(options, start) / "pytest"))


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    """One process holds the verdict. Inference uses every core anyway, and timings need a quiet machine."""
    if hasattr(config.option, "numprocesses") and plan_of(config):
        config.option.numprocesses, config.option.distload = 0, False
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    options, start = config.option, config.invocation_params.dir
    if (plan := plan_of(config)) is None:
        if not only_looks(options) and any(getattr(options, f"visado_{name}") for name in OPTIONS):
            raise pytest.UsageError(
                "a --visado option needs a plan; name one, or run where thresholds.toml is"
            )
        return
    _retire(options, start)
    from visado.run.session import PlanRun

    config.pluginmanager.register(
        PlanRun(config, plan, _reports(options, start), _cache(options, start)), RUN_PLUGIN
    )


def plan_of(config: pytest.Config) -> Path | None:
    return find_plan(config.option.file_or_dir, config.invocation_params.dir)


@pytest.fixture
def gate(request: pytest.FixtureRequest) -> Recorder:
    """Records a figure of a `custom` gate: gate.record("name", "figure", estimate, low, high)."""
    from visado.run.custom import Recorder

    return Recorder(current_run(request), request.node.nodeid)


@pytest.fixture(scope="session")
def visado_predictions(request: pytest.FixtureRequest) -> Callable[..., pd.DataFrame]:
    """Gives the cached outputs on a dataset as a DataFrame: visado_predictions("name")."""
    from visado.run.custom import predictions_of

    return predictions_of(current_run(request).study)


def _reports(options: Namespace, start: Path) -> Path:
    return start / (options.visado_reports or "reports")


def _cache(options: Namespace, start: Path) -> Path:
    return start / (options.visado_cache or ".visado")


def _retire(options: Namespace, start: Path) -> None:
    from visado.run.folder import retire

    if only_looks(options):
        return
    folder = _reports(options, start)
    try:
        retire(folder, keep=options.visado_previous)
    except OSError as error:
        raise pytest.UsageError(
            f"cannot write to {folder} ({error.strerror}), so trust no verdict there; "
            "choose another --visado-reports"
        ) from None
