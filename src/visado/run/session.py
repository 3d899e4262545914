"""The plugin that is registered for a run with a plan. It keeps the ledger, and sets the exit code."""

import os
import shutil
from collections import defaultdict
from collections.abc import Generator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from filelock import FileLock

from visado.errors import PlanError, VisadoError
from visado.evidence.live import LiveStudy
from visado.evidence.records import Evidence, Findings, Result
from visado.inference.cache import make_cache_folder
from visado.judging import messages
from visado.judging.assemble import sure_failures
from visado.judging.entries import Entry, Ledger, required_entries
from visado.judging.judge import judge
from visado.report.document import render_document, render_page
from visado.run import fixtures, folder
from visado.run.collection import Experiment, PlanFile, data_folders, entry_id
from visado.run.finishing import gather
from visado.run.html import HtmlPage
from visado.run.locate import only_looks
from visado.run.opening import check_stored_predictions, open_plan, read_previous
from visado.run.provenance import provenance
from visado.run.publish import publish
from visado.run.terminal import closing_lines

INTERRUPTED = "The run was interrupted, or could not be collected."
OTHER_FAILURE = "pytest reported a failure outside the gates."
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
        self._evidence: Evidence | None = None
        self._progress = os.fdopen(os.dup(2), "w")  # While tests run, pytest captures the real one.
        config.add_cleanup(self._progress.close)
        config.pluginmanager.register(fixtures)
        self._page = None
        if config.pluginmanager.has_plugin("html") and not only_looks(config.option):
            self._page = HtmlPage(config, reports / "report.html")
            config.pluginmanager.register(self._page)
        if config.args_source is not config.ArgsSource.ARGS and not any(map(self._is_within, config.args)):
            config.args.insert(0, str(path))  # testpaths would leave the plan out.

    def judge(self, test: str, entry: Entry, findings: Findings) -> Result:
        result = self._judged_in[test][entry] = judge(self.study, entry, findings, self._entries.__contains__)
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        try:
            self._open()
        except VisadoError as error:
            if not only_looks(self._config.option):
                page = render_page(Evidence(verdict="INCOMPLETE", summary=error.public))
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
        if report.when == "call" and (error is None or missed):
            self._ledger.measured.update(results)
        if report.failed and isinstance(error, VisadoError):
            report.longrepr = SAME_CAUSE if str(error) in self._errors_shown else str(error)
            self._errors_shown.add(str(error))
        if isinstance(item.parent, Experiment):
            self._note_experiment(item, report, error, missed)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        if only_looks(self._config.option):
            return (yield)
        status = session.exitstatus
        session.exitstatus = status if status in (2, 3, 4) else pytest.ExitCode.TESTS_FAILED
        self._evidence = Evidence(verdict="INCOMPLETE", summary=folder.UNFINISHED)
        published = False
        try:
            evidence = self._conclude(status)
            with FileLock(self._reports / ".lock"):  # Two runs at once must not mix their files.
                folder.retire(self._reports)
                yield
                self._place_page(evidence)
                publish(self._reports, self.study, self._ledger, evidence)
            published = True
        except OSError as error:
            self._closing = [f"The report could not be written to {self._reports}: {error.strerror}."]
            return None
        finally:
            if not published:
                with suppress(OSError):
                    folder.retire(self._reports)
        self._evidence, self._closing = evidence, list(closing_lines(evidence, self.study, self._reports))
        if evidence.verdict == "PASS":
            session.exitstatus = pytest.ExitCode.OK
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
        if report.failed and missed and report.when == "call":
            report.longrepr = messages.with_detail(missed[0])
        elif report.failed:
            gate = item.callspec.params["visado_entry"].gate
            self._ledger.errors[gate] = error.public if isinstance(error, VisadoError) else CRASHED

    def _conclude(self, status: int) -> Evidence:
        if status in (2, 3, 4):
            self._ledger.problems.append(INTERRUPTED)
        conclude = partial(gather, self.study, self._ledger, self._provenance, self._previous)
        evidence = conclude()
        if evidence.verdict == "PASS" and status != pytest.ExitCode.OK:
            self._ledger.problems.append(OTHER_FAILURE)
            evidence = conclude()
        if self._page:
            self._page.document = render_document(evidence, self.study.pictures)
        return evidence

    def _place_page(self, evidence: Evidence) -> None:
        target = self._reports / "report.html"
        if self._page is None:
            folder.write_texts(self._reports, {target.name: render_page(evidence)})
        elif self._page.path.resolve() != target.resolve():  # The user passed --html too.
            shutil.copyfile(self._page.path, target)


def _plan_id(path: Path, root: Path) -> str:
    relative = path.relative_to(root) if path.is_relative_to(root) else Path(path.name)
    return relative.as_posix()
