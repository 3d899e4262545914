"""The plugin that is registered for a run with a plan. It collects the experiments, and ends in a verdict."""

import os
import traceback
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from visado.checks.check import checks_of
from visado.checks.planning import Checks
from visado.errors import PlanError, VisadoError
from visado.evidence.records import Evidence
from visado.experiments.entries import required_entries
from visado.experiments.marks import mark_of
from visado.inference.cache import make_cache_folder
from visado.report.document import render_document, render_page
from visado.session import folder
from visado.session.collection import Experiments, PlanFile, assign, data_folders, entry_id
from visado.session.finishing import finish
from visado.session.html import HtmlPage, own_page
from visado.session.locate import ABORTED, only_looks
from visado.session.opening import open_plan, open_runner, read_previous
from visado.session.provenance import model_files, provenance
from visado.session.publish import publish
from visado.session.recording import Recording
from visado.session.terminal import closing_lines
from visado.verdict.early import reason_to_stop

INTERRUPTED = "The run was interrupted, or could not be collected."
OTHER_FAILURE = "pytest reported a failure outside the gates."
MODEL_REPLACED = "A model file was replaced during the run."
COLOURS = {"PASS": "green", "FAIL": "red"}


class PlanRun:
    recording: Recording

    def __init__(self, config: pytest.Config, path: Path, reports: Path, cache: Path) -> None:
        self._config, self._path, self._reports, self._cache = config, path, reports, cache
        self._closing: list[str] = []
        self._evidence = None if only_looks(config.option) else _unfinished()
        self._interrupted = False
        # While tests run, pytest captures the real one.
        self._progress = os.fdopen(os.dup(2), "w", errors="replace")
        config.add_cleanup(self._progress.close)
        page = own_page(config.option, config.invocation_params.dir)
        self._page = page and HtmlPage(page)
        if self._page:
            config.pluginmanager.register(self._page)
        if config.args_source is not config.ArgsSource.ARGS and not any(map(self._is_within, config.args)):
            config.args.insert(0, str(path))  # testpaths would leave the plan out.

    @property
    def passed(self) -> bool:
        return self._evidence is not None and self._evidence.verdict == "PASS"

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        try:
            self._open()
        except VisadoError as error:
            if self._evidence is not None:
                self._evidence = None  # The last line is the error.
                page = render_page(Evidence(verdict="INCOMPLETE", summary=error.public))
                with suppress(OSError), folder.lock(self._reports):
                    folder.write_texts(self._reports, {"report.html": page})
            raise pytest.UsageError(
                f"{self._path}: {error}" if isinstance(error, PlanError) else str(error)
            ) from None

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Looking for tests among 100,000 images would take longer than a cached run."""
        if collection_path.is_dir() and collection_path.resolve() in self._not_tests:
            return True
        return None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> PlanFile | None:
        if file_path != self._path:
            return None
        node = PlanFile.from_parent(
            parent, path=file_path, nodeid=_plan_id(self._path, self._config.rootpath)
        )
        node.plan, node.assigned = self.recording.store.plan, self._assigned
        return node

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if isinstance(parent := metafunc.definition.parent, Experiments):
            entries = parent.tests[metafunc.function]
        elif mark := mark_of(metafunc.function):  # A user's own experiment judges custom gates.
            plan, custom = self.recording.store.plan, self._assigned.get("custom", {}).get(None, [])
            entries = [
                entry for entry in custom if mark.fits(checks_of(plan)[entry.gate], entry.metric, plan)
            ]
        else:
            return
        metafunc.parametrize("visado_entry", entries, ids=entry_id, indirect=True)

    def pytest_keyboard_interrupt(self) -> None:
        self._interrupted = True  # Also by pytest.exit, whose exit code may be 0.

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        if self._evidence is None:
            return (yield)
        evidence = None
        with self._withdrawing_on_faults(session):
            evidence = self._conclude(session.exitstatus)
        with self._withdrawing_on_faults(session), ExitStack() as stack:
            try:
                stack.enter_context(folder.lock(self._reports))
                folder.retire(self._reports)
            finally:
                yield  # pytest-html writes its page here. Other plugins must finish in any case.
            if evidence is None:
                folder.retire(self._reports)
            else:
                self._publish(evidence)
        return None

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        """Printed this late so that the verdict, and not pytest's count of tests, is the last line."""
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal is None or self._evidence is None:
            return
        for line in self._closing:
            terminal.write_line(line)
        verdict = self._evidence.verdict
        terminal.write_line(
            f"visado: {verdict}. {self._evidence.summary}",
            bold=True,
            **{COLOURS.get(verdict, "yellow"): True},
        )

    def _open(self) -> None:
        options, start = self._config.option, self._config.invocation_params.dir
        plan = open_plan(self._path, options.visado_model and start / options.visado_model, self._checks())
        with suppress(OSError):
            make_cache_folder(self._cache)
        runner = open_runner(plan, self._cache, self._progress)
        runner.stop = reason_to_stop if options.maxfail == 1 else None
        self._assigned = assign(runner.store, required_entries(runner.store))
        self._previous = options.visado_previous and read_previous(
            start / options.visado_previous, self._reports
        )
        self._provenance = provenance(plan, self._path)
        folders = data_folders(plan) | {self._reports.resolve(), self._cache.resolve()}
        self._not_tests = folders - set(self._path.resolve().parents)
        self.recording = Recording(runner)
        self._config.pluginmanager.register(self.recording)

    def _checks(self) -> Checks:
        checks: dict[str, Any] = {}
        for offered in self._config.hook.pytest_visado_checks():
            if twice := checks.keys() & offered.keys():
                raise VisadoError(f"two plugins give a check named {min(twice)!r}; rename one")
            checks |= offered
        return checks

    def _is_within(self, argument: str) -> bool:
        return self._path.is_relative_to(self._config.invocation_params.dir / argument)

    def _conclude(self, status: int) -> Evidence:
        runner, ledger = self.recording.runner, self.recording.ledger
        if self._interrupted or status in ABORTED:
            ledger.problems.append(INTERRUPTED)
        if model_files(runner.plan) != self._provenance.models:
            ledger.problems.append(MODEL_REPLACED)
        conclude = partial(finish, runner, ledger, self._provenance, self._previous)
        evidence = conclude()
        if evidence.verdict == "PASS" and status != pytest.ExitCode.OK:
            ledger.problems.append(OTHER_FAILURE)
            evidence = conclude()
        return evidence

    def _publish(self, evidence: Evidence) -> None:
        runner = self.recording.runner
        closing = list(closing_lines(evidence, runner, self._reports))
        if self._page:
            self._page.complete(render_document(evidence, runner.store.pictures))
        publish(self._reports, runner, self.recording.ledger, evidence)
        self._evidence, self._closing = evidence, closing

    @contextmanager
    def _withdrawing_on_faults(self, session: pytest.Session) -> Iterator[None]:
        """A verdict that cannot be published whole is not published, and the run stays INCOMPLETE."""
        try:
            yield
            return
        except (KeyboardInterrupt, pytest.exit.Exception):
            session.exitstatus = pytest.ExitCode.INTERRUPTED
        except OSError as error:
            self._closing.append(f"The report could not be written to {self._reports}: {error}.")
        except VisadoError as error:
            self._closing.append(str(error))
        except Exception:
            session.exitstatus = pytest.ExitCode.INTERNAL_ERROR
            self._closing.append(traceback.format_exc())
        self._evidence = _unfinished()
        with suppress(OSError):
            folder.retire(self._reports)


def _unfinished() -> Evidence:
    return Evidence(verdict="INCOMPLETE", summary=folder.UNFINISHED)


def _plan_id(path: Path, root: Path) -> str:
    relative = path.relative_to(root) if path.is_relative_to(root) else Path(path.name)
    return relative.as_posix()
