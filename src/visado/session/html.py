"""Puts the report into pytest-html's page, and keeps private things out of it."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

import pytest
from pytest_metadata.plugin import metadata_key

from visado.session.folder import UNFINISHED, write_texts

# pytest-html does not write its file in one step, so it gets no verdict. That is put in afterwards.
PLACEHOLDER = f'<p id="visado-unfinished">{UNFINISHED}</p>'


def own_page(options: Namespace, start: Path) -> Path | None:
    """The file that a user's --html names. A device or a pipe is never replaced."""
    if not (named := getattr(options, "htmlpath", None)):
        return None
    path = start / Path(os.path.expandvars(named)).expanduser()
    return path if path.is_file() or not path.exists() else None


class HtmlPage:
    def __init__(self, config: pytest.Config, target: Path) -> None:
        self.title = "visado"
        self.experiments: set[str] = set()  # Node ids. A user's own ids and logs may name images.
        self._config = config
        self._record: dict[str, Any] = {}  # What pytest-html embeds as JSON.
        self._own = own_page(config.option, config.invocation_params.dir)
        self._path = self._own or Path(os.path.expandvars(target))  # As pytest-html reads it.
        config.option.htmlpath = str(self._own or target)
        config.option.self_contained_html = True

    def complete(self, document: str) -> str:
        """The page that pytest-html has written, with the report in it."""
        return self._path.read_text("utf-8").replace(PLACEHOLDER, document, 1)

    def copy_for_user(self, page: str) -> None:
        if self._own:
            write_texts(self._own.parent, {self._own.name: page})

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_report_title(self, report: Any) -> None:
        report.title, self._record = self.title, report.data

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_summary(self, prefix: list[str]) -> None:
        self._config.stash[metadata_key].clear()  # In CI it holds user and host names.
        self._record["tests"] = {_without_path(test): rows for test, rows in self._record["tests"].items()}
        prefix.insert(0, PLACEHOLDER)

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_table_row(self, report: pytest.TestReport, cells: list[str]) -> None:
        shown = cells if report.nodeid in self.experiments else []
        cells[:] = [cell.replace(report.nodeid, _without_path(report.nodeid)) for cell in shown]

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_table_html(self, data: list[str]) -> None:
        data[:] = ["The gate table above gives the result."]


def _without_path(test: str) -> str:
    """The way from pytest's root to the plan may lead through a user's home."""
    return test.partition("::")[2]
