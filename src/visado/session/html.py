"""Puts the report at the top of the page that a user's --html asks pytest-html for."""

import re
from pathlib import Path

import pytest

from visado.session.folder import UNFINISHED, write_whole

# pytest-html does not write its file in one step, so it gets no verdict. That is put in afterwards.
PLACEHOLDER = f'<p id="visado-unfinished">{UNFINISHED}</p>'
# The style goes too: it puts the verdict at the top of each printed page.
DOCUMENT = re.compile(
    r'(<meta name="viewport"[^>]*>\s*<style>((?!</style>).)*</style>\s*)?<main class="visado".*?</main>',
    re.DOTALL,
)


class HtmlPage:
    def __init__(self, path: Path) -> None:
        self.path = path

    def holding(self, document: str) -> str:
        return self._text().replace(PLACEHOLDER, document, 1)

    def withdraw(self) -> None:
        """Take the report out. The rest of the page is pytest-html's, and stays."""
        text, found = DOCUMENT.subn(PLACEHOLDER, self._text())
        if found:
            write_whole(self.path, text)

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_summary(self, prefix: list[str]) -> None:
        prefix.insert(0, PLACEHOLDER)

    def _text(self) -> str:
        return self.path.read_text("utf-8", errors="replace") if self.path.is_file() else ""
