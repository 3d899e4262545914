"""The plugin that `visado run` adds: without a plan, passing tests must not look like a PASS."""

import pytest

from visado.session.locate import plan_of


def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    if not config.pluginmanager.has_plugin("visado"):
        raise pytest.UsageError("visado's plugin is turned off; see -p and PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    if not hasattr(config, "workerinput") and plan_of(config) is None:
        raise pytest.UsageError("no plan to run; name one, or write thresholds.toml with `visado init`")
