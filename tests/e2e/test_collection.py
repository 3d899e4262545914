"""Which plan runs, how it lives beside a project's own tests and settings, and what gets written where."""

import json
import shutil

import numpy as np
import pytest

HEAVY = {"numpy", "pandas", "pydantic", "onnxruntime", "cv2", "scipy", "filelock", "hypothesis"}


@pytest.fixture
def screening(project):
    project.add_counts()
    project.plan["gates"]["screening"] = {"rule": "half", "min": {"sensitivity": 0.9}}
    project.save()
    return project


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*")}


def folders_of(project):
    return {path.name for path in project.path.iterdir() if path.is_dir() and "runpytest" not in path.name}


def move_into(project, name):
    (folder := project.path / name).mkdir()
    for path in [*project.path.glob("*.csv"), project.path / "thresholds.toml"]:
        shutil.move(path, folder)
    return folder


@pytest.mark.parametrize(
    "setting",
    [
        "testpaths = mine",
        "testpaths = .",
        "testpaths = thresholds.toml mine",
        "python_functions = check_*",
        "python_files = check_*.py",
        "collect_imported_tests = false",
        "addopts = --import-mode=importlib",
        "addopts = --import-mode=append --doctest-modules",
        "strict = true",
        "filterwarnings = error",
        "generate_report_on_test = true",
    ],
)
def test_a_projects_settings_do_not_lose_the_gates(screening, setting):
    screening.pytester.makepyfile(**{"mine/test_user_settings": "def test_mine(): pass"})
    screening.pytester.makeini(f"[pytest]\n{setting}")
    run = screening.run("-v")
    assert (run.code, run.verdict["verdict"]) == (0, "PASS"), run.output
    assert run.output.count("test_accuracy[screening-sensitivity]") == 1


@pytest.mark.parametrize("paths", ["gate mine", "mine g*", "gate/thresholds.toml mine"])
def test_a_plan_in_testpaths_runs(screening, paths):
    screening.plan["gates"]["screening"]["min"]["sensitivity"] = 0.9999
    assert screening.run().code == 1
    move_into(screening, "gate")
    screening.pytester.makepyfile(**{"mine/test_user_paths": "def test_mine(): pass"})
    screening.pytester.makeini(f"[pytest]\ntestpaths = {paths}")
    run = screening.run(save=False)
    assert (run.code, run.verdict["verdict"]) == (1, "FAIL")
    assert "1 failed, 1 passed" in run.output


@pytest.mark.parametrize("arguments", ["--help", "-h thresholds.toml other.toml", "--markers", "--fixtures"])
def test_asking_pytest_about_itself_writes_no_report(screening, arguments):
    run = screening.run(*arguments.split())
    assert (run.code, run.verdict) == (0, None), run.output
    assert "--visado-reports" in run.output or "-h" not in arguments


def test_the_projects_pythonpath_stays_first(screening):
    screening.pytester.makeini("[pytest]\npythonpath = own")
    screening.pytester.makepyfile(
        **{"own/xdist": "MINE = True"},
        test_user="""
        import sys
        def test_mine():
            import xdist
            assert xdist.MINE
            libraries = [path for path in sys.path if path.endswith("site-packages")]
            assert len(libraries) == len(set(libraries))
        """,
    )
    run = screening.run(
        "-p", "no:xdist", "-p", "no:xdist.looponfail", "thresholds.toml", "test_user.py", subprocess=True
    )
    assert run.code == 0, run.output


def test_provenance_names_the_version_that_was_imported(screening):
    screening.pytester.makefile("", **{"late/numpy-0.1.dist-info/METADATA": "Name: numpy\nVersion: 0.1\n"})
    screening.pytester.makeconftest("import sys\nsys.path.append('late')")
    assert screening.run(subprocess=True).verdict["provenance"]["environment"]["numpy"] == np.__version__


def test_a_users_names_stay_the_users(screening):
    screening.pytester.makeconftest("""
        import pytest
        for name in ("gate", "metric", "study", "plan", "entry", "judge"):
            globals()[name] = pytest.fixture(name=name)(lambda: "mine")
    """)
    screening.pytester.makepyfile(
        test_user="""
        import pytest
        def test_fixtures(gate, metric, study, plan, entry, judge):
            assert {gate, metric, study, plan, entry, judge} == {"mine"}
        @pytest.mark.parametrize("metric, gate", [(1, 2)])
        def test_parameters(metric, gate):
            assert (metric, gate) == (1, 2)
        """
    )
    run = screening.run()
    assert run.code == 0
    assert "3 passed" in run.output


@pytest.mark.parametrize("name", ["other.toml", "absent.toml"])
def test_a_named_toml_must_be_a_plan(screening, name):
    (screening.path / "other.toml").write_text("[tool.other]\n")
    run = screening.run(name)
    assert run.code == 4
    assert name in run.output


def test_two_plans_are_refused(screening):
    shutil.copy(screening.path / "thresholds.toml", screening.path / "second.toml")
    run = screening.run("thresholds.toml", "second.toml")
    assert run.code == 4
    assert "one plan at a time" in run.output


def test_another_model_cannot_replace_stored_predictions(screening):
    (screening.path / "new.onnx").touch()
    run = screening.run("--visado-model", "new.onnx")
    assert run.code == 4
    assert "stored `predictions`" in run.output


def test_a_visado_option_needs_a_plan(project):
    project.pytester.makepyfile(test_user="def test_mine(): pass")
    run = project.run("--visado-model", "new.onnx", save=False)
    assert run.code == 4
    assert "needs a plan" in run.output


@pytest.mark.parametrize("ini", [None, "pytest.ini", "tox.ini"])
@pytest.mark.parametrize("named", ["../plans", "../plans/thresholds.toml"])
def test_nothing_is_written_beside_a_plan_elsewhere(screening, monkeypatch, ini, named):
    plans = move_into(screening, "plans")
    if ini:
        (plans / ini).write_text("[pytest]\n")
    monkeypatch.chdir(here := screening.pytester.mkdir("here"))
    before = files_in(plans)
    assert screening.run(named, save=False).code == 0
    assert files_in(plans) == before
    assert {path.name for path in here.iterdir()} == {"reports", ".visado"}
    assert not (screening.path / ".pytest_cache").exists()


def test_the_folders_can_be_chosen(screening):
    assert screening.run("--visado-reports", "out/first", "--visado-cache", "kept").code == 0
    assert json.loads((screening.path / "out/first/verdict.json").read_text())["verdict"] == "PASS"
    assert folders_of(screening) == {"out", "kept"}
    assert (screening.path / "kept/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize("table", ["coverage", "model", "gates", "rules", "datasets"])
def test_another_tools_toml_files_are_left_alone(project, table):
    (project.path / "thresholds.toml").write_text(f"[{table}]\nlines = 80\n")
    (project.path / "settings.toml").write_text("[model]\n")
    project.pytester.makeconftest("def pytest_addoption(parser): parser.addoption('--settings')")
    project.pytester.makepyfile(test_user="def test_mine(): pass")
    assert project.run("--settings", "settings.toml", save=False).code == 0
    assert not project.reports.exists()


@pytest.mark.parametrize("option", ["", "--visado-reports=out", "--visado-model=new.onnx"])
def test_naming_only_ones_own_tests_runs_no_plan(screening, option):
    screening.pytester.makeini(f"[pytest]\naddopts = {option}")
    screening.pytester.makepyfile(test_user="def test_mine(): pass")
    run = screening.run("test_user.py")
    assert (run.code, run.verdict) == (0, None)


@pytest.mark.slow
def test_without_a_plan_nothing_heavy_is_imported_or_written(project):
    project.pytester.makepyfile(
        test_user=f"import sys\ndef test_mine(): assert not {HEAVY} & set(sys.modules)"
    )
    run = project.run("-p", "no:cacheprovider", save=False, subprocess=True)
    assert run.code == 0, run.output
    assert folders_of(project) <= {"__pycache__"}


@pytest.mark.slow
def test_a_plan_leaves_no_stray_folders_and_no_warnings(project):
    project.add_classifier(each=10)
    project.plan["gates"] = {
        "right": {"min": {"accuracy": 0.8}},
        "speed": {"check": "latency", "rounds": 12, "max": {"median_ms": 60_000}},
    }
    run = project.run("-W", "error", subprocess=True)
    assert run.code == 0, run.output
    assert folders_of(project) == {"leaves", "reports", ".visado"}
    assert (project.path / "stderr").read_text() == ""
