"""The plugin that is registered for a run with a plan. It collects the experiments, and ends in a verdict."""

import os
import time
import traceback
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import pytest

from visado import digests
from visado.checks.check import checks_of
from visado.checks.planning import Checks
from visado.errors import PlanError, VisadoError
from visado.evidence.records import Evidence
from visado.evidence.runner import IMAGE_REPLACED
from visado.experiments.entries import required_entries
from visado.experiments.marks import mark_of
from visado.inference.cache import Cache, make_cache_folder
from visado.report.document import render_document, render_page
from visado.report.junit import junit_xml
from visado.session.collection import Experiments, PlanFile, assign_tests, data_folders, entry_id
from visado.session.finishing import finish
from visado.session.folder import UNFINISHED, write_whole
from visado.session.locate import ABORTED, only_looks
from visado.session.opening import open_plan, open_runner, read_archive
from visado.session.outlets import Outlets
from visado.session.prespecification import lock_file, observe_lock, read_lock
from visado.session.provenance import model_files, provenance
from visado.session.publish import OUTPUTS, run_files
from visado.session.recording import Recording
from visado.session.replaced import replaced_image
from visado.session.terminal import closing_lines
from visado.verdict.early import EarlyEnd

INTERRUPTED = "The run was interrupted, or could not be collected."
OTHER_FAILURE = "pytest reported a failure outside the gates."
MODEL_REPLACED = "A model file was replaced during the run."
VERDICT_COLOURS = {"PASS": "green", "FAIL": "red"}


class PlanRun:
    recording: Recording

    def __init__(self, config: pytest.Config, path: Path, cache: Path) -> None:
        self._config, self._path, self._cache, self._started = config, path, cache, time.time()
        self._outlets = Outlets(config.option, config.invocation_params.dir, [path])
        self._closing: list[str] = []
        self._evidence = Evidence(verdict="INCOMPLETE", summary=UNFINISHED)
        self._tests_status: int | None = None  # pytest's, before any hook could change it.
        self._fault_status: int | None = None  # After a fault that leaves nothing to publish.
        self._interrupted = False
        # While tests run, pytest captures the real one.
        self._progress = os.fdopen(os.dup(2), "w", errors="replace")
        if only_looks(config.option):
            config.add_cleanup(self._close)
        elif self._outlets.page:
            config.pluginmanager.register(self._outlets.page)
        if config.args_source is not config.ArgsSource.ARGS and not any(map(self._is_within, config.args)):
            config.args.insert(0, str(path))  # testpaths would leave the plan out.

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        reports, runs = self._outlets.reports, not only_looks(self._config.option)
        try:
            if runs:
                reports.begin(OUTPUTS)
        except VisadoError as error:
            self._refuse(str(error))
        try:
            self._open()
        except VisadoError as error:
            if runs:
                page = render_page(Evidence(verdict="INCOMPLETE", summary=error.public))
                with suppress(OSError, VisadoError):
                    reports.publish({"report.html": page}, finished=False)
            self._refuse(f"{self._path}: {error}" if isinstance(error, PlanError) else str(error))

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

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, exitstatus: int) -> Generator[None, None, None]:
        if only_looks(self._config.option):
            return (yield)
        self._tests_status = exitstatus
        with self._surviving_faults():
            yield
        return None

    def settle(self, status: int) -> int:
        """Publish the verdict, and give the exit code. pytest has ended, so nothing can change either."""
        if self._tests_status is not None and not self._fault_status:
            with self._surviving_faults():
                aborted = self._interrupted or status in ABORTED or self._tests_status in ABORTED
                self._publish(self._conclude(aborted, failed=bool(status or self._tests_status)), aborted)
        self._close()
        self._print_verdict()
        if self._fault_status or status in ABORTED:
            return self._fault_status or status
        return pytest.ExitCode.OK if self._evidence.verdict == "PASS" else pytest.ExitCode.TESTS_FAILED

    def _refuse(self, message: str) -> NoReturn:
        self._close()
        raise pytest.UsageError(message) from None

    def _close(self) -> None:
        self._progress.close()
        digests.keep_in(None)

    def _print_verdict(self) -> None:
        if (terminal := self._config.pluginmanager.get_plugin("terminalreporter")) is None:
            return
        for line in self._closing:
            terminal.write_line(line)
        verdict = self._evidence.verdict
        terminal.write_line(
            " ".join([f"visado: {verdict}.", self._evidence.summary, *self._evidence.rests_on]),
            bold=True,
            **{VERDICT_COLOURS.get(verdict, "yellow"): True},
        )

    def _open(self) -> None:
        options, start = self._config.option, self._config.invocation_params.dir
        plan = open_plan(self._path, options.visado_model and start / options.visado_model, self._checks())
        with suppress(OSError):
            make_cache_folder(self._cache)
        digests.keep_in(Cache(self._cache / "visado-digests.sqlite"))
        runner = open_runner(plan, self._cache, self._progress)
        runner.watch = partial(EarlyEnd, may_refuse=options.maxfail == 1)
        self._assigned = assign_tests(runner.store, required_entries(runner.store))
        self._previous = options.visado_previous and read_archive(
            start / options.visado_previous, "--visado-previous"
        )
        self._lock = read_lock(lock_file(self._path))
        self._provenance = provenance(plan, self._path)
        folders = data_folders(plan) | {self._outlets.reports.path.resolve(), self._cache.resolve()}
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

    def _conclude(self, aborted: bool, failed: bool) -> Evidence:
        runner, ledger = self.recording.runner, self.recording.ledger
        if aborted:
            ledger.problems.append(INTERRUPTED)
        if model_files(runner.plan) != self._provenance.models:
            ledger.problems.append(MODEL_REPLACED)
        if image := replaced_image(runner.store, self._started):
            ledger.problems.append(IMAGE_REPLACED)
            runner.notes.append(f"{image} is no longer the file that was judged.")
        if self._lock and not aborted:
            observe_lock(runner, self._lock, self._provenance.models)
        conclude = partial(finish, runner, ledger, self._provenance, self._previous)
        evidence = conclude()
        if evidence.verdict == "PASS" and failed:
            ledger.problems.append(OTHER_FAILURE)
            evidence = conclude()
        return evidence

    def _publish(self, evidence: Evidence, aborted: bool) -> None:
        runner, outlets = self.recording.runner, self._outlets
        closing = list(closing_lines(evidence, runner, outlets.reports.path))
        files = run_files(runner, self.recording.ledger, evidence)
        page = outlets.page and outlets.page.holding(render_document(evidence, runner.store.pictures))
        if page and "report.html" in outlets.shared:
            files["report.html"], page = page, None
        if junit := outlets.shared.get("junit.xml"):
            files["junit.xml"] = junit_xml(evidence, after=junit.read_text("utf-8"))
        outlets.reports.publish(files, finished=not aborted)
        try:
            if page and outlets.page:
                write_whole(outlets.page.path, page)
        except BaseException:
            outlets.reports.withdraw()
            raise
        self._evidence, self._closing = evidence, closing

    @contextmanager
    def _surviving_faults(self) -> Iterator[None]:
        """A verdict that cannot be published whole is not published, and the run stays INCOMPLETE."""
        try:
            yield
        except (KeyboardInterrupt, pytest.exit.Exception):
            self._fault_status = pytest.ExitCode.INTERRUPTED
        except OSError as error:
            self._fault_status = pytest.ExitCode.TESTS_FAILED
            self._closing.append(f"The report could not be written to {self._outlets.reports.path}: {error}.")
        except VisadoError as error:
            self._fault_status = pytest.ExitCode.TESTS_FAILED
            self._closing.append(str(error))
        except Exception:
            self._fault_status = pytest.ExitCode.INTERNAL_ERROR
            self._closing.append(traceback.format_exc())


def _plan_id(path: Path, root: Path) -> str:
    relative = path.relative_to(root) if path.is_relative_to(root) else Path(path.name)
    return relative.as_posix()
