"""The pytest plugin: options and fixtures. Without a plan it imports nothing heavy and writes nothing."""

from __future__ import annotations

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from visado import hooks
from visado.checks.shipped import SHIPPED
from visado.errors import VisadoError
from visado.garbage import uncollected
from visado.session.locate import (
    RUN_PLUGIN,
    current_run,
    expects_a_plan,
    find_plans,
    likely_targets,
    only_looks,
    plan_of,
)

if TYPE_CHECKING:
    import pandas as pd

    from visado.session.recorder import Recorder

OPTIONS = {
    "model": ("FILE", "judge this file under the same plan"),
    "reports": ("DIR", "where the report and the verdict go (default: reports)"),
    "cache": ("DIR", "where model outputs are kept between runs (default: .visado)"),
    "previous": ("FILE", "the last release's evidence.zip, to show what moved and what was loosened"),
}


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hooks)


def pytest_visado_checks() -> dict[str, str]:
    return SHIPPED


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
    targets = likely_targets(options, parser, args, start)
    plans = find_plans(early_config, targets)
    mistyped = any(name.lower().endswith(".toml") and not (start / name).exists() for name in targets)
    if plans or mistyped or expects_a_plan(early_config, options):
        _retire(options, start, plans)
    if plans:  # pytest would put its own cache beside the plan.
        parser.addini("cache_dir", "Cache directory path", default=str(_cache(options, start) / "pytest"))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    """The verdict and the exit code are settled here, after every hook that could have changed either."""
    if only_looks(config.option) or plan_of(config) is None:
        return (yield)
    if hasattr(config.option, "numprocesses"):
        # One process holds the verdict. Inference uses every core anyway, and timings need a quiet machine.
        config.option.numprocesses, config.option.distload = 0, False
    # Inherited when another project's test starts this run. pytest-benchmark would then time nothing.
    os.environ.pop("PYTEST_XDIST_WORKER", None)
    status = yield
    run = config.pluginmanager.get_plugin(RUN_PLUGIN)
    return run.settle(status) if run else status or pytest.ExitCode.TESTS_FAILED


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    options, start = config.option, config.invocation_params.dir
    _spare_benchmark_folder(options)
    if (plan := plan_of(config)) is None:
        if not only_looks(options) and expects_a_plan(config, options):
            raise pytest.UsageError(
                "a --visado option needs a plan; name one, or run where thresholds.toml is"
            )
        return
    _retire(options, start, [plan])
    if sys.flags.optimize and options.assertmode == "plain":
        raise pytest.UsageError("python -O with --assert=plain removes the gates' assertions; drop either")
    if "visado.suite" not in sys.modules:  # Unless pytest rewrites them, python -O removes its assertions.
        pytest.register_assert_rewrite("visado.suite")
    with uncollected():  # The libraries' objects last as long as the process; sweeping them costs 0.4 s.
        from visado.session.plan_run import PlanRun

        gc.freeze()
    config.pluginmanager.register(PlanRun(config, plan, _cache(options, start)), RUN_PLUGIN)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """pytest-benchmark comes with visado, and crashes pytest on seeing a user's own `benchmark` argument."""
    arguments = getattr(item, "funcargs", None) or {}
    if "benchmark" not in arguments or type(arguments["benchmark"]).__name__ == "BenchmarkFixture":
        return (yield)
    own = arguments.pop("benchmark")
    try:
        return (yield)
    finally:
        arguments["benchmark"] = own


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_benchmark_group_stats(config: pytest.Config) -> Generator[None, list[Any], list[Any]]:
    """The report covers a latency gate's timings, so they leave the table unless an option works on it."""
    groups = yield
    if any(config.getoption(f"benchmark_{name}") for name in ("compare", "histogram", "cprofile")):
        return groups
    kept = ((name, [b for b in group if "visado_gate" not in b["extra_info"]]) for name, group in groups)
    return [(name, group) for name, group in kept if group]


@pytest.fixture
def gate(request: pytest.FixtureRequest) -> Recorder:
    """Records a figure of a `custom` gate: gate.record("name", "figure", estimate, low, high)."""
    from visado.session.recorder import Recorder

    return Recorder(current_run(request).recording, request.node.nodeid)


@pytest.fixture(scope="session")
def visado_predictions(request: pytest.FixtureRequest) -> Callable[..., pd.DataFrame]:
    """Gives the cached outputs on a dataset as a DataFrame: visado_predictions("name")."""
    from visado.session.recorder import predictions_of

    return predictions_of(current_run(request).recording.runner)


@pytest.fixture(scope="session")
def visado_store(request: pytest.FixtureRequest) -> Any:
    """The plan, its cases, the cached outputs and all else that is measured."""
    return current_run(request).recording.store


@pytest.fixture
def visado_entry(request: pytest.FixtureRequest) -> Any:
    """What a test marked with `judges` is run for. All that its gate needs is in the store by now."""
    run = current_run(request)
    if not hasattr(request, "param"):
        pytest.fail("mark this test with @judges, from visado.experiments.marks", pytrace=False)
    return run.recording.fixtures(request, request.param)


def _of_entry(name: str, meaning: str) -> Any:
    def fixture(visado_entry: Any) -> Any:
        return getattr(visado_entry, name)

    fixture.__doc__ = meaning
    return pytest.fixture(fixture, name=f"visado_{name}")


visado_limit = _of_entry("limit", "The entry's limit: assert visado_limit.met_by(figure).")
visado_gate = _of_entry("gate", "The entry's gate, with its keys.")
visado_metric = _of_entry("metric", "The Metric that the entry names.")
visado_sample = _of_entry("sample", "The model's answers beside the truth, on the entry's slice.")
visado_rule = _of_entry("rule", "The gate's rule.")
visado_screen = _of_entry("screen", "The scores of the gate's dataset, which fit and apply thresholds.")
visado_folds = _of_entry("folds", "Seeded, stratified folds of the gate's dataset.")


def _cache(options: Namespace, start: Path) -> Path:
    return (start / (options.visado_cache or ".visado")).resolve()


def _spare_benchmark_folder(options: Namespace) -> None:
    """pytest-benchmark comes with visado, and creates .benchmarks even when it has nothing to store."""
    stores = any(getattr(options, f"benchmark_{name}", None) for name in ("save", "autosave", "compare"))
    if not stores and getattr(options, "benchmark_storage", None) == "file://./.benchmarks":
        options.benchmark_storage = "file://."


def _retire(options: Namespace, start: Path, plans: list[Path]) -> None:
    if only_looks(options):
        return
    from visado.session.outlets import Outlets

    try:
        Outlets(options, start, plans).retire()
    except VisadoError as error:
        raise pytest.UsageError(str(error)) from None
