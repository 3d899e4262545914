"""Where a command line sends a run's results: the reports folder, and the files of --html and --junitxml."""

import os
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from visado.errors import VisadoError
from visado.session.folder import Reports
from visado.session.html import HtmlPage
from visado.session.read_files import inputs_of


class Outlets:
    def __init__(self, options: Namespace, start: Path, plans: list[Path]) -> None:
        folder = start / (options.visado_reports or "reports")
        page, junit = (_named_file(vars(options), name, start) for name in ("htmlpath", "xmlpath"))
        self.page = HtmlPage(page) if page else None
        # Where one of pytest's files is also one of visado's, it holds what both have to say.
        self.shared = {
            name: path
            for name, path in (("report.html", page), ("junit.xml", junit))
            if path == Path(os.path.realpath(folder), name) and path
        }
        named = (path and start / path for path in (options.visado_model, options.visado_previous))
        self.reports = Reports(folder, inputs_of(plans, *named), self.shared.values())

    def retire(self) -> None:
        try:
            self.reports.retire()
        finally:
            self._withdraw_page()

    def _withdraw_page(self) -> None:
        if self.page:
            try:
                self.page.withdraw()
            except OSError as error:
                raise VisadoError(
                    f"cannot write to {self.page.path} ({error.strerror}), so trust no verdict there; "
                    "give another --html"
                ) from None


def _named_file(options: Mapping[str, str | None], option: str, start: Path) -> Path | None:
    """As pytest reads the option. A device or a pipe is never replaced."""
    if not (named := options.get(option)):
        return None
    path = Path(os.path.realpath(start / Path(os.path.expandvars(named)).expanduser()))
    return path if path.is_file() or not path.exists() else None
