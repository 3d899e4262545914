"""However pytest is run or stopped, a gate that was not measured never passes, and no older PASS survives."""

import json
import os
import re
import shutil
import sys
import zipfile
from xml.etree import ElementTree

import pytest

from visado.session import plan_run as session

ENTRY = "thresholds.toml::metrics::test_accuracy[screening-sensitivity]"
OLD_TITLE = "The older release"


@pytest.fixture
def passed(project):
    """A project whose reports hold a PASS. The next run has another title, so leftovers show."""
    project.add_counts()
    project.plan["gates"]["screening"] = {"rule": "half", "min": {"sensitivity": 0.9, "specificity": 0.9}}
    project.plan["visado"]["title"] = OLD_TITLE
    assert project.run().code == 0
    project.plan["visado"]["title"] = "The new release"
    return project


def assert_no_pass(project, run, code, verdict="INCOMPLETE", printed=True):
    assert (run.code, run.verdict["verdict"]) == (code, verdict), run.output
    for path in project.reports.rglob("*"):
        if path.is_dir() or "previous" in path.relative_to(project.reports).parts:
            continue
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                assert json.loads(archive.read("verdict.json"))["verdict"] == verdict
        else:
            assert OLD_TITLE not in path.read_text(), path
    if printed:
        assert run.output.splitlines()[-1].startswith(f"visado: {verdict}."), run.output


def assert_passes(run):
    assert (run.code, run.verdict["verdict"]) == (0, "PASS"), run.output
    assert run.output.splitlines()[-1].startswith("visado: PASS.")


def mark_all(project, mark):
    project.pytester.makeconftest(f"""
        import pytest
        def pytest_collection_modifyitems(items):
            for item in items:
                item.add_marker(pytest.mark.{mark})
    """)


def add_latency(project):
    project.add_classifier(each=2)
    project.plan["gates"]["speed"] = {"check": "latency", "rounds": 12, "max": {"median_ms": 60_000}}


@pytest.mark.parametrize(
    "arguments",
    [
        "-k sensitivity",
        "-k nothing_matches",
        "-m nothing",
        f"--deselect {ENTRY}",
        ENTRY,
        "--ignore thresholds.toml",
        "--setup-only",
        "--setup-plan",
        "--benchmark-only",
        "--lf --lfnf none",
        "-n 2 -k sensitivity",
    ],
)
def test_a_part_of_the_plan_is_incomplete(passed, arguments):
    assert_no_pass(passed, passed.run(*arguments.split()), 1)


@pytest.mark.parametrize(
    "arguments",
    ["-x", "-s", "-qq", "-W error", "-n 2", "--dist load --tx popen", "-p no:cacheprovider", "--lf", "--sw"],
)
def test_options_that_leave_nothing_out_still_pass(passed, arguments):
    assert_passes(passed.run(*arguments.split()))


def test_xdist_in_addopts_is_turned_off(project):
    add_latency(project)
    project.pytester.makeini("[pytest]\naddopts = -n auto")
    assert_passes(project.run())


@pytest.mark.parametrize(("option", "failing_code"), [("--lf", 1), ("--sw", 2)])
def test_rerunning_only_the_failure_is_incomplete(passed, option, failing_code):
    floors = passed.plan["gates"]["screening"]["min"]
    floors["specificity"] = 0.9999
    assert_no_pass(passed, passed.run(option), failing_code, "FAIL")
    floors["specificity"] = 0.9
    run = passed.run(option)
    assert_no_pass(passed, run, 1)
    assert list(run.statuses().values()) == ["INCOMPLETE", "PASS"]


def test_x_leaves_the_later_entries_unmeasured(passed):
    passed.plan["gates"]["screening"]["min"]["sensitivity"] = 0.9999
    run = passed.run("-x")
    assert_no_pass(passed, run, 1, "FAIL")
    assert list(run.statuses().values()) == ["FAIL", "INCOMPLETE"]


@pytest.mark.parametrize(
    ("mark", "verdict"), [("skip", "INCOMPLETE"), ("xfail(run=False)", "INCOMPLETE"), ("xfail", "FAIL")]
)
def test_marks_do_not_excuse_a_gate(passed, mark, verdict):
    passed.plan["gates"]["screening"]["min"]["sensitivity"] = 0.9999
    mark_all(passed, mark)
    assert_no_pass(passed, passed.run(), 1, verdict)


def test_xfail_does_not_excuse_an_error(passed):
    (passed.path / "eyes-scores.csv").write_text("id,lesion\neyes-eye-0,0.9\n")
    mark_all(passed, "xfail")
    assert_no_pass(passed, passed.run(), 1)


@pytest.mark.parametrize("option", ["--benchmark-skip", "--benchmark-disable"])
def test_latency_needs_its_timings(project, option):
    add_latency(project)
    project.plan["visado"]["title"] = OLD_TITLE
    assert_passes(project.run())
    del project.plan["visado"]["title"]
    assert_no_pass(project, project.run(option), 1)


@pytest.mark.parametrize("hook", ["configure", "sessionstart", "collection_finish", "runtestloop"])
def test_pytest_exit_cannot_exit_0(passed, hook):
    passed.pytester.makeconftest(f"import pytest\ndef pytest_{hook}(): pytest.exit('enough', returncode=0)")
    assert_no_pass(passed, passed.run(), 1, printed=hook != "configure")


@pytest.mark.parametrize(
    ("hook", "code"),
    [
        ("def pytest_sessionfinish(session): session.exitstatus = 0", 1),
        ("def pytest_sessionfinish(): pytest.exit('enough', returncode=0)", 2),
    ],
)
def test_a_hook_cannot_reset_the_exit_code(passed, hook, code):
    passed.pytester.makeconftest(f"import pytest\n{hook}")
    assert_no_pass(passed, passed.run("-k", "sensitivity"), code)


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("def test_mine(): assert False", 1),
        ("def test_mine(): raise SystemExit(0)", 1),
        ("def test_mine(): raise KeyboardInterrupt", 2),
        ("import pytest\ndef test_mine(): pytest.exit('enough', returncode=0)", 1),
        ("import no_such_module", 2),
    ],
)
def test_a_fault_in_the_users_tests_forbids_a_pass(passed, source, code):
    passed.pytester.makepyfile(test_user=source)
    assert_no_pass(passed, passed.run("thresholds.toml", "test_user.py"), code)


def test_a_crash_in_a_hook(passed):
    passed.pytester.makeconftest("def pytest_runtestloop(): raise RuntimeError('crash')")
    assert_no_pass(passed, passed.run(), 3)


@pytest.mark.parametrize(
    ("step", "fault", "code"),
    [("finish", ZeroDivisionError, 3), ("finish", KeyboardInterrupt, 2), ("run_files", KeyboardInterrupt, 2)],
)
def test_a_fault_while_concluding(passed, monkeypatch, step, fault, code):
    def fail(*_):
        raise fault

    monkeypatch.setattr(session, step, fail)
    assert_no_pass(passed, passed.run(), code)
    assert not (passed.reports / "report.html").exists()


@pytest.mark.parametrize("arguments", [(), ("--my-option", "value")])
def test_a_conftest_that_cannot_be_imported(passed, arguments):
    passed.pytester.makeconftest("import no_such_module")
    assert_no_pass(passed, passed.run(*arguments), 4, printed=False)


@pytest.mark.parametrize("arguments", ["--no-such-option", "thresholds.toml::nothing", "threshold.toml"])
def test_a_bad_command_line(passed, arguments):
    run = passed.run(arguments)
    assert_no_pass(passed, run, 4, printed=False)


@pytest.mark.parametrize(
    "text",
    [
        *("", "[visado", "[visado]\n", "[visdo]\n[datasets]\n[gates]\n", "[visado]\ntitel = 'x'"),
        *(f"[visado]\ntitle = {'[' * depth}{']' * depth}" for depth in (300, 1000)),
        f"[visado]\n{'title.' * 2000}title = 1",
    ],
    ids=lambda text: f"{text[:30]}-{len(text)}",
)
def test_a_bad_plan(passed, text):
    (passed.path / "thresholds.toml").write_text(text)
    run = passed.run(save=False)
    assert_no_pass(passed, run, 4, printed=False)
    assert "thresholds.toml" in run.output
    assert "Traceback" not in run.output


def test_a_second_plan_leaves_no_pass(passed):
    shutil.copy(passed.path / "thresholds.toml", passed.path / "second.toml")
    assert_no_pass(passed, passed.run("thresholds.toml", "second.toml"), 4, printed=False)


@pytest.mark.parametrize(
    "hook",
    [
        "def pytest_sessionfinish(session): session.exitstatus = 1",
        "@pytest.hookimpl(wrapper=True, tryfirst=True)\n"
        "def pytest_sessionfinish(session):\n yield\n session.exitstatus = 1",
        "def pytest_sessionstart(session): session.config.mine = session\n"
        "def pytest_unconfigure(config): config.mine.exitstatus = 1",
    ],
    ids=["finish", "wrapper", "unconfigure"],
)
def test_a_failure_that_a_hook_reports_late_forbids_a_pass(passed, hook):
    passed.pytester.makeconftest(f"import pytest\n{hook}")
    assert_no_pass(passed, passed.run(), 1)


def test_a_hook_cannot_hide_a_failure_of_the_users_tests(passed):
    passed.pytester.makepyfile(test_user="def test_mine(): assert False")
    passed.pytester.makeconftest("def pytest_sessionfinish(session): session.exitstatus = 0")
    assert_no_pass(passed, passed.run(), 1)


def test_a_crash_as_pytest_ends_leaves_no_pass(passed):
    passed.pytester.makeconftest("def pytest_unconfigure(): raise RuntimeError('crash')")
    assert_no_pass(passed, passed.run(subprocess=True), 1, printed=False)


def test_listing_the_tests_leaves_the_reports_alone(passed):
    run = passed.run("--collect-only", "-q")
    assert (run.code, run.verdict["title"]) == (0, OLD_TITLE)
    assert ENTRY in run.output


def test_without_pytest_html_there_is_still_a_report(passed):
    assert_passes(passed.run("-p", "no:html"))
    assert "The new release" in (passed.reports / "report.html").read_text()


def test_the_users_own_html_gets_the_report_and_loses_it_again(passed):
    passed.plan["visado"]["title"] = OLD_TITLE
    assert_passes(passed.run("--html=reports/other.html"))
    assert '<p class="stamp">PASS</p>' in (passed.reports / "other.html").read_text()
    passed.pytester.makeconftest("import no_such_module")
    assert_no_pass(passed, passed.run("--html=reports/other.html"), 4, printed=False)


def test_html_that_names_no_ordinary_file_is_not_replaced(passed):
    (link := passed.path / "nowhere").symlink_to(os.devnull)
    assert_passes(passed.run("--html=nowhere", "--self-contained-html"))
    assert link.is_symlink() and link.is_char_device()


def test_visados_junit_file_shows_what_pytests_leaves_out(passed):
    assert_no_pass(passed, passed.run("--junitxml=reports/own.xml", "-k", "sensitivity"), 1)
    assert "specificity" not in (passed.reports / "own.xml").read_text()
    assert re.search("<(failure|error)", (passed.reports / "junit.xml").read_text())


@pytest.mark.parametrize("name", ["my.html", "reports/report.html"])
def test_the_html_page_keeps_the_users_tests_and_no_older_pass(passed, name):
    passed.pytester.makepyfile(test_user="def test_mine(): pass")
    for _ in range(2):
        assert_passes(passed.run(f"--html={name}"))
        page = (passed.path / name).read_text()
        assert "test_user.py::test_mine" in page and page.count('<p class="stamp">PASS</p>') == 1
    assert passed.run(f"--html={name}", "--no-such-option").code == 4
    assert not (passed.path / name).exists() or 'stamp">PASS' not in (passed.path / name).read_text()
    assert_passes(passed.run())


def test_pytests_junit_file_in_the_reports_keeps_the_users_tests(passed):
    passed.pytester.makepyfile(test_user="def test_mine(): pass")
    passed.pytester.makeini("[pytest]\naddopts = --junitxml=reports/junit.xml")
    assert passed.run("test_user.py").code == 0
    assert_no_pass(passed, passed.run("-k", "mine or sensitivity"), 1)
    root = ElementTree.parse(passed.reports / "junit.xml").getroot()
    marks = {case.get("name"): [mark.tag for mark in case] for case in root.iter("testcase")}
    assert (marks["test_mine"], marks["specificity"], marks["verdict"]) == ([], ["error"], ["error"])
    assert (root.get("tests"), root.get("errors")) == ("5", "2")
    assert_passes(passed.run("-o", "addopts="))


@pytest.mark.slow
def test_python_without_assertions(passed):
    passed.plan["gates"]["screening"]["min"]["sensitivity"] = 0.9999
    passed.save()
    result = passed.pytester.run(sys.executable, "-O", "-m", "pytest", "--assert=plain")
    assert (result.ret, "drop either" in result.stderr.str()) == (4, True)
    result = passed.pytester.run(sys.executable, "-O", "-m", "pytest")
    result.assert_outcomes(failed=1, passed=1, warnings=1)
    assert (result.ret, result.outlines[-1][:13]) == (1, "visado: FAIL.")


@pytest.mark.slow
def test_a_process_that_dies(passed):
    passed.pytester.makepyfile(test_user="import os\ndef test_mine(): os._exit(70)")
    assert_no_pass(passed, passed.run("thresholds.toml", "test_user.py", subprocess=True), 70, printed=False)
