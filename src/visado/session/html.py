"""Puts the report at the top of the page that a user's --html asks pytest-html for."""

import os
from argparse import Namespace
from pathlib import Path

import pytest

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
    def __init__(self, path: Path) -> None:
        self._path = path

    def complete(self, document: str) -> None:
        if self._path.is_file():
            page = self._path.read_text("utf-8").replace(PLACEHOLDER, document, 1)
            write_texts(self._path.parent, {self._path.name: page})

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_summary(self, prefix: list[str]) -> None:
        prefix.insert(0, PLACEHOLDER)
