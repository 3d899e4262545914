"""A project with its own tests and no plan cannot tell that visado is installed."""

import re
import shutil
import subprocess
import sys

import pytest

# visado, and the plugins that come with it. Each adds its line to pytest's header.
ABSENT = [f"-pno:{name}" for name in ("visado", "benchmark", "metadata", "hypothesispytest")]
VARYING = re.compile(
    r"^(plugins|benchmark|metadata|hypothesis profile)\b.*\n|\d+\.\d+s|0x\w+|=+", re.MULTILINE
)
FILES = {
    "pytest.ini": "[pytest]\npythonpath = own\n",
    "thresholds.toml": "[model]\naccuracy = 0.9\n",
    "cases.toml": "[gates]\n",
    "own/mine.py": '"""\n>>> 1 + 1\n2\n"""\n',
    "reports/verdict.json": "mine",
    "reports/summary.md": "mine",
    "tests/named_only.py": """
import pytest

@pytest.mark.parametrize("benchmark", ["mnist"])
def test_named_like_a_plugins_fixture(benchmark): pass
""",
    "tests/test_a.py": """
import mine, pytest

@pytest.fixture
def gate(): return "mine"
def test_passes(gate): assert gate == "mine"
def test_fails(): assert 1 == 2
@pytest.mark.skip
def test_skipped(): pass
""",
}


def outcome(folder, arguments):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    command = [sys.executable, "-B", "-m", "pytest", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    paths = {path.relative_to(folder).as_posix() for path in folder.rglob("*")}
    texts = {name: (folder / name).read_text() for name in FILES}
    shutil.rmtree(folder)
    return done.returncode, VARYING.sub("", done.stdout), done.stderr, paths, texts


@pytest.mark.parametrize(
    "arguments",
    [
        *("", "-q", "-vv -rA -l", "-x -s --tb=short", "-k passes", "-m nothing", "--lf", "--ff --sw"),
        *("--collect-only", "--setup-plan", "--cache-clear", "--cache-show", "-p no:cacheprovider"),
        *("-W error --strict-markers --strict-config", "--import-mode=importlib", "--doctest-modules"),
        *("-q -n 1", "--junitxml=reports/junit.xml", "--rootdir=tests", "--version", "--no-such-option"),
        "tests/named_only.py",
        *("tests", "tests/test_a.py::test_passes", "--pyargs mine", "cases.toml", "absent.toml", "x" * 200),
    ],
    ids=lambda arguments: arguments[:40],
)
def test_the_same_output_exit_code_and_files(tmp_path, arguments):
    folder, arguments = tmp_path / "project", arguments.split()
    assert outcome(folder, arguments) == outcome(folder, [*ABSENT, *arguments])


@pytest.mark.parametrize(
    "argument", ["--help", "--markers", "--fixtures", "-VV", "--html=reports/report.html"]
)
def test_where_pytest_lists_its_plugins_only_lines_are_added(tmp_path, argument):
    code, output, *rest = outcome(tmp_path / "project", [argument])
    alone_code, alone, *alone_rest = outcome(
        tmp_path / "project", [*(x for x in ABSENT if "metadata" not in x), argument]
    )
    assert (code, rest) == (alone_code, alone_rest)
    assert set(alone.split()) <= set(output.split())
