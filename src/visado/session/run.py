"""The plugin that is registered for a run with a plan. It keeps the ledger, and ends in a verdict."""

import os
import traceback
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from visado.errors import PlanError, VisadoError
from visado.evidence.live import LiveStudy
from visado.evidence.records import Evidence, Findings, Result
from visado.inference.cache import make_cache_folder
from visado.report.document import render_document, render_page
from visado.session import fixtures, folder
from visado.session.collection import Experiment, PlanFile, data_folders, entry_id
from visado.session.finishing import gather
from visado.session.html import HtmlPage
from visado.session.locate import ABORTED, only_looks
from visado.session.opening import check_stored_predictions, open_plan, read_previous
from visado.session.provenance import model_files, provenance
from visado.session.publish import publish
from visado.session.terminal import closing_lines
from visado.verdict import messages
from visado.verdict.assemble import sure_failures
from visado.verdict.entries import Entry, Ledger, required_entries
from visado.verdict.judge import is_left_out, judge

INTERRUPTED = "The run was interrupted, or could not be collected."
OTHER_FAILURE = "pytest reported a failure outside the gates."
MODEL_REPLACED = "A model file was replaced during the run."
CRASHED = "Its test ended in an error. The terminal gives the details."
SAME_CAUSE = "not measured, for the reason given above"
COLOURS = {"PASS": "green", "FAIL": "red"}


class PlanRun:
    study: LiveStudy

    def __init__(self, config: pytest.Config, path: Path, reports: Path, cache: Path) -> None:
        self._config, self._path, self._reports, self._cache = config, path, reports, cache
        self._ledger = Ledger()
        self._entries: list[Entry] = []
        self._judged_in: dict[str, dict[Entry, Result]] = defaultdict(dict)  # By test.
        self._errors_shown: set[str] = set()
        self._closing: list[str] = []
        self._evidence = None if only_looks(config.option) else _unfinished()
        self._interrupted = False
        # While tests run, pytest captures the real one.
        self._progress = os.fdopen(os.dup(2), "w", errors="replace")
        config.add_cleanup(self._progress.close)
        config.pluginmanager.register(fixtures)
        self._page = None
        if config.pluginmanager.has_plugin("html") and not only_looks(config.option):
            self._page = HtmlPage(config, reports / "report.html")
            config.pluginmanager.register(self._page)
        if config.args_source is not config.ArgsSource.ARGS and not any(map(self._is_within, config.args)):
            config.args.insert(0, str(path))  # testpaths would leave the plan out.

    @property
    def passed(self) -> bool:
        return self._evidence is not None and self._evidence.verdict == "PASS"

    def judge(self, test: str, entry: Entry, findings: Findings) -> Result:
        result = self._judged_in[test][entry] = judge(self.study, entry, findings, self._entries.__contains__)
        return result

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
        node.plan = self.study.plan
        return node

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if isinstance(experiment := metafunc.definition.parent, Experiment):
            gates = self.study.plan.gates
            entries = [entry for entry in self._entries if gates[entry.gate].check == experiment.name]
            metafunc.parametrize("visado_entry", entries, ids=entry_id)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        results = self._judged_in.get(item.nodeid, {})
        missed = [result for result in results.values() if result.status != "PASS"]
        error = call.excinfo.value if call.excinfo else None
        # A test that recorded a PASS and then broke or skipped has not earned it.
        if missed or any(map(is_left_out, results.values())) or (report.when == "call" and error is None):
            self._ledger.measured.update(results)
        elif error is not None:
            self._ledger.measured.difference_update(results)
        if report.failed and isinstance(error, VisadoError):
            report.longrepr = SAME_CAUSE if str(error) in self._errors_shown else str(error)
            self._errors_shown.add(str(error))
        if isinstance(item.parent, Experiment):
            self._note_experiment(item, report, error, missed)
        return report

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
        plan = open_plan(self._path, options.visado_model and start / options.visado_model)
        with suppress(OSError):
            make_cache_folder(self._cache)
        self.study = LiveStudy(plan, self._cache, self._progress)
        if options.maxfail == 1:
            self.study.may_stop = lambda trial, dataset: bool(sure_failures(trial, dataset))
        self._entries = required_entries(self.study)
        check_stored_predictions(self.study)
        self._previous = options.visado_previous and read_previous(
            start / options.visado_previous, self._reports
        )
        self._provenance = provenance(plan, self._path)
        folders = data_folders(plan) | {self._reports.resolve(), self._cache.resolve()}
        self._not_tests = folders - set(self._path.resolve().parents)
        if self._page:
            self._page.title = plan.visado.title

    def _is_within(self, argument: str) -> bool:
        return self._path.is_relative_to(self._config.invocation_params.dir / argument)

    def _note_experiment(
        self, item: Any, report: pytest.TestReport, error: BaseException | None, missed: list[Result]
    ) -> None:
        if self._page:
            self._page.experiments.add(item.nodeid)
        if missed and report.when == "call" and not report.skipped:
            report.outcome = "failed"  # python -O removes the experiment's assertion.
            report.longrepr = messages.with_detail(missed[0])
        elif report.failed:
            gate = item.callspec.params["visado_entry"].gate
            self._ledger.errors[gate] = error.public if isinstance(error, VisadoError) else CRASHED

    def _conclude(self, status: int) -> Evidence:
        if self._interrupted or status in ABORTED:
            self._ledger.problems.append(INTERRUPTED)
        if model_files(self.study.plan) != self._provenance.models:
            self._ledger.problems.append(MODEL_REPLACED)
        conclude = partial(gather, self.study, self._ledger, self._provenance, self._previous)
        evidence = conclude()
        if evidence.verdict == "PASS" and status != pytest.ExitCode.OK:
            self._ledger.problems.append(OTHER_FAILURE)
            evidence = conclude()
        return evidence

    def _publish(self, evidence: Evidence) -> None:
        closing = list(closing_lines(evidence, self.study, self._reports))
        if self._page:
            page = self._page.complete(render_document(evidence, self.study.pictures))
        else:
            page = render_page(evidence, self.study.pictures)
        folder.write_texts(self._reports, {"report.html": page})
        publish(self._reports, self.study, self._ledger, evidence)
        if self._page:
            self._page.copy_for_user(page)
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
