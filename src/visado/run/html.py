"""Puts the report into pytest-html's page, and keeps private things out of it."""

from html import escape
from pathlib import Path
from typing import Any

import pytest
from pytest_metadata.plugin import metadata_key


class HtmlPage:
    def __init__(self, config: pytest.Config, target: Path) -> None:
        self.title = "visado"
        self.document = ""
        self.experiments: set[str] = set()  # Node ids. A user's own ids and logs may name images.
        self._config = config
        config.option.htmlpath = config.option.htmlpath or str(target)
        config.option.self_contained_html = True
        self.path = config.invocation_params.dir / Path(config.option.htmlpath).expanduser()

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_report_title(self, report: Any) -> None:
        report.title = escape(self.title)

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_summary(self, prefix: list[str]) -> None:
        self._config.stash[metadata_key].clear()  # In CI it holds user and host names.
        prefix.insert(0, self.document)

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_table_row(self, report: pytest.TestReport, cells: list[str]) -> None:
        if report.nodeid not in self.experiments:
            cells.clear()

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_table_html(self, data: list[str]) -> None:
        data[:] = ["The gate table above gives the result."]
