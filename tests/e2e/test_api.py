import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from kit import save_colour_classifier

from visado import api
from visado.errors import PlanError, VisadoError


@pytest.fixture
def passing(project):
    """A plan that passes, and the PASS of an earlier run."""
    project.add_counts()
    project.plan["gates"]["floor"] = {"rule": "half", "min": {"sensitivity": 0.9}}
    assert project.run().code == 0
    return project


def verdict_on_disk():
    return json.loads(Path("reports/verdict.json").read_text())["verdict"]


def test_two_runs_in_one_process(project):
    project.add_classifier(each=20)
    project.plan["gates"]["floor"] = {"min": {"accuracy": 0.9}}
    project.save()
    save_colour_classifier("swapped.onnx", 12 * np.eye(3)[[1, 0, 2]])
    first = api.run(reports="first", cache="kept")
    second = api.run(model="swapped.onnx", cache="first/../kept", previous="first/evidence.zip")
    assert (first.verdict, first.gates[0].estimate) == ("PASS", 1)
    assert (second.verdict, second.history.verdict) == ("FAIL", "PASS")
    assert not Path(".visado").exists()
    assert api.verify("reports/evidence.zip", "swapped.onnx") == second
    with pytest.raises(VisadoError, match="not the file that was judged"):
        api.verify("reports/evidence.zip", "model.onnx")


@pytest.mark.parametrize("arguments", [["--collect-only"], ["-k", "nothing"], ["--help"]])
def test_a_run_that_measures_nothing_is_incomplete(passing, arguments):
    assert api.run(pytest_args=arguments).verdict == verdict_on_disk() == "INCOMPLETE"


def test_a_pass_from_a_process_that_then_fails_is_withdrawn(passing):
    Path("conftest.py").write_text("import atexit, os\natexit.register(os._exit, 9)\n")
    assert api.run().verdict == verdict_on_disk() == "INCOMPLETE"


@pytest.mark.parametrize(
    ("rule", "fault"), [({"taw": 0.5}, "'tau'"), ({"tau": 0.5, "min_area": 9}, "min_area")]
)
def test_a_bad_plan_raises(passing, rule, fault):
    passing.plan["rules"]["half"] = rule
    passing.save()
    with pytest.raises(PlanError, match=fault):
        api.run()
    assert verdict_on_disk() == "INCOMPLETE"


def test_a_bad_option_raises(passing):
    with pytest.raises(VisadoError, match="pytest refused"):
        api.run(pytest_args=["--no-such-option"])


def test_verify_raises_on_an_edit(passing):
    with zipfile.ZipFile("reports/evidence.zip") as source, zipfile.ZipFile("edited.zip", "w") as edited:
        for name in source.namelist():
            edited.writestr(name, source.read(name) + b"\n" * (name == "summary.md"))
    shutil.move("edited.zip", "reports/evidence.zip")
    with pytest.raises(VisadoError, match=r"summary\.md"):
        api.verify("reports/evidence.zip")


def test_the_command_starts_without_heavy_imports():
    code = (
        "import sys, visado.cli; sys.exit(' '.join({'numpy', 'pydantic', 'pytest'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
