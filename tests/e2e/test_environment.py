"""visado beside the user's own libraries, and apart from them."""

import os
import re
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from visado.session import conflicts

ROOT = Path(__file__).parents[2]
BUILDS = {
    "onnxruntime": "onnxruntime",
    "onnxruntime-gpu": "onnxruntime",
    "opencv-python-headless": "cv2",
    "opencv-python": "cv2",
}


def visado_run(project, *arguments, **variables):
    """With no pytest on the PATH, as after pipx."""
    command = [sys.executable, "-P", "-c", "from visado.cli import main; raise SystemExit(main())", "run"]
    env = os.environ | {"PATH": ""} | variables
    return subprocess.run([*command, *arguments], cwd=project.path, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(("floor", "code", "verdict"), [(0.9, 0, "PASS"), (0.999, 1, "FAIL")])
def test_run_gives_pytest_its_arguments_and_returns_its_exit_code(project, floor, code, verdict):
    project.add_counts(fn=5)
    project.plan["gates"]["right"] = {"rule": "half", "min": {"sensitivity": floor}}
    project.save()
    (project.path / "numpy.py").write_text("raise SystemExit('the current folder is on the path')")
    done = visado_run(project, "-q", "--visado-reports", "out")
    assert (done.returncode, f"visado: {verdict}." in done.stdout) == (code, True), done.stdout + done.stderr
    assert "warning" not in done.stdout
    assert (project.path / "out/evidence.zip").exists()


@pytest.mark.parametrize(
    ("variables", "message"),
    [({}, "no plan to run"), ({"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, "turned off")],
)
def test_run_does_not_pass_on_the_users_tests_alone(project, variables, message):
    (project.path / "test_user.py").write_text("def test_it(): pass")
    done = visado_run(project, **variables)
    assert (done.returncode, message in done.stderr) == (4, True), done.stdout + done.stderr


def test_a_run_names_two_owners_of_one_package(project, monkeypatch):
    project.add_classifier(each=2)
    project.plan["gates"]["right"] = {"min": {"accuracy": 0.1}}
    owners = {"onnxruntime": "onnxruntime 1.22.0, onnxruntime-gpu 1.23.0", "cv2": "opencv-python 4.10.0"}
    monkeypatch.setattr(conflicts, "version_of", owners.get)
    output = project.run().output
    assert "owns onnxruntime (onnxruntime 1.22.0, onnxruntime-gpu 1.23.0)" in output
    assert "owns cv2" not in output


def write_wheel(folder, name, module, requires=()):
    stem = f"{name.replace('-', '_')}-1.0"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", "Version: 1.0"]
    with zipfile.ZipFile(path := folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{module}/__init__.py", f"BUILD = {name!r}")
        wheel.writestr(
            f"{stem}.dist-info/METADATA", "\n".join(metadata + [f"Requires-Dist: {x}" for x in requires])
        )
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return path


@pytest.mark.slow
@pytest.mark.parametrize("way", ["the manual's recipe", "the printed command"])
def test_the_users_own_builds_are_restored(tmp_path, way):
    """Real pip, offline, on stand-ins that hold only their own name."""
    for name, module in BUILDS.items():
        write_wheel(tmp_path, name, module)
    stand_in = write_wheel(tmp_path, "pytest-visado", "stand_in", conflicts.REQUIRED.values())
    venv.create(tmp_path / "env", with_pip=True)
    source = tmp_path / "source"
    source.mkdir()
    (source / "visado").symlink_to(Path(conflicts.__file__).parents[1])
    env = {"PATH": str(tmp_path / "env/bin"), "PYTHONPATH": str(source), "PIP_CONFIG_FILE": os.devnull}
    env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}

    def shell(script):
        return subprocess.check_output(["/bin/sh", "-ec", script], cwd=tmp_path, env=env, text=True)

    builds = "python -c 'import onnxruntime, cv2; print(onnxruntime.BUILD, cv2.BUILD)'"
    notes = """python -c 'from visado.session.conflicts import *; print(*conflicts(), sep="\\n")'"""
    shell("pip install onnxruntime-gpu opencv-python")
    if way == "the printed command":
        shell(f"pip install {stand_in}")
        assert shell(builds).split() == list(conflicts.REQUIRED.values())
        shell("\n".join(re.findall(r"^  (.+)", shell(notes), re.M)))
    else:
        (recipe,) = re.findall(r"```sh\n(pip install.+?)```", (ROOT / "docs/install.md").read_text(), re.S)
        shell(recipe.replace("path/to/visado", str(stand_in)))
    assert shell(builds).split() == ["onnxruntime-gpu", "opencv-python"]
    assert shell(notes).strip() == ""
