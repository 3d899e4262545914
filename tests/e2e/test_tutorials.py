"""The manual's commands and the examples, run as a reader would run them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

from visado.example.fundus import draw_eye

ROOT = Path(__file__).parents[2]
WORKFLOW = ROOT / "examples/github-actions/release-gate.yml"
EXAMPLE = "visado init --example demo\ncd demo\n"
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
# It answers from the folder $RELEASE, as gh would for a release with those assets.
GH = """#!/bin/bash
case $2 in
  list) [ ! -d "$RELEASE" ] || echo v1 ;;
  view) ls "$RELEASE" ;;
  download) mkdir -p "$7" && cp "$RELEASE/$5" "$7" ;;
esac
"""


def bash(script, folder, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return subprocess.run(
        ["bash", "-e", "-c", script],
        cwd=folder,
        env=inherited | {"PATH": PATH} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def as_shell(language, code):
    """What a reader does with a block."""
    if target := re.match(r"# Add to (\S+)", code):
        return f"printf '\\n%s' {shlex.quote(code)} >> {target[1]}\n"
    if language == "python":
        return f"python -c {shlex.quote(code)}\n"
    if language != "sh":
        return ""
    return re.sub(r"# exits with (\d)", r"&& exit 99 || [ $? = \1 ]", code)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    done = bash(EXAMPLE + "mkdir .visado", folder)
    assert done.returncode == 0, done.stdout
    return folder / "demo"


@pytest.mark.slow
@pytest.mark.parametrize("page", ["start-ci", "start-evidence", "start-export", "python"])
def test_a_page_does_what_it_says(example, tmp_path, page):
    shutil.copy(example / "thresholds.toml", tmp_path)
    for shared in ("fixtures", ".visado"):
        (tmp_path / shared).symlink_to(example / shared)
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / f"docs/{page}.md").read_text(), re.M | re.S)
    done = bash("".join(as_shell(*block) for block in blocks), tmp_path)
    assert done.returncode == 0, done.stdout
    assert "visado: PASS" in done.stdout
    rest = done.stdout
    for line in (line for language, code in blocks if language == "text" for line in code.splitlines()):
        shown = re.search(".*".join(re.escape(part.strip()) for part in line.split("...")), rest)
        assert shown, f"{line!r} is not printed:\n{done.stdout}"
        rest = rest[shown.end() :]


@pytest.mark.skipif(not shutil.which("actionlint", path=PATH), reason="actionlint is not installed")
def test_the_workflow_is_valid():
    done = bash(f"actionlint {shlex.quote(str(WORKFLOW))}", ROOT)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_the_workflows_steps(project, tmp_path):
    workflow = yaml.safe_load(WORKFLOW.read_text())
    steps = workflow["jobs"]["gate"]["steps"]
    (tmp_path / "gh").write_text(GH)
    (tmp_path / "gh").chmod(0o755)
    release, summary = tmp_path / "release", tmp_path / "summary.md"
    variables = {"RELEASE": release, "GITHUB_STEP_SUMMARY": summary, "RUNNER_TEMP": tmp_path}

    def job(floor):
        project.plan["gates"]["floor"] = {"rule": "half", "min": {"sensitivity": floor}}
        project.save()
        summary.write_text("")
        failed = False
        for step in steps:
            if "pip install" not in step.get("run", "pip install") and (not failed or "if" in step):
                done = bash(step["run"], project.path, PATH=f"{tmp_path}{os.pathsep}{PATH}", **variables)
                failed |= done.returncode != 0
        return failed, summary.read_text()

    project.add_counts()
    failed, text = job(0.95)  # There is no release yet.
    assert (failed, text.split()[1]) == (False, "PASS:")
    (uploaded,) = (step["with"]["path"].split() for step in steps if "upload" in step.get("uses", ""))
    assert all((project.path / name).is_file() and "private" not in name for name in uploaded)
    assert workflow["permissions"] == {"contents": "read"}

    archive = (project.reports / "evidence.zip").read_bytes()
    release.mkdir()
    failed, text = job(0.999)  # The release has no archive.
    assert (failed, text.split()[1]) == (True, "INCONCLUSIVE:")

    (release / "evidence.zip").write_bytes(archive)
    failed, text = job(0.9)
    assert (failed, "Weakened" in text) == (False, True)

    failed, text = job("high")
    assert (failed, text.split()[1]) == (True, "INCOMPLETE:")


@pytest.fixture
def study(project):
    """The retinopathy plan, beside a synthetic table in the form of APTOS's. Gives the ids and grades."""
    project.plan = tomllib.loads((ROOT / "examples/retinopathy/thresholds.toml").read_text())
    (project.path / "data/train_images").mkdir(parents=True)
    rows = [(f"{n:010}e2", n % 2 * (1 + n // 2 % 4)) for n in range(60)]
    project.write_csv("data/train.csv", ["id_code", "diagnosis"], rows)
    return rows


def assert_all_measured(project):
    run = project.run()
    assert run.code in (0, 1), run.output
    assert "INCOMPLETE" not in run.statuses().values(), run.output
    assert {part["gate"] for part in run.verdict["experiments"] if not part["problem"]} == set(
        project.plan["gates"]
    )
    fitted = tomllib.loads((project.reports / "operating_points.toml").read_text())["rules"]
    assert {"balanced", "high_specificity", "confirmation"} <= set(fitted)
    return run


def test_the_retinopathy_plan_runs_a_model(project, study):
    random = np.random.default_rng(0)
    for name, grade in study:
        cv2.imwrite(f"data/train_images/{name}.png", draw_eye(random, grade, "north", 1).pixels[..., ::-1])
    shutil.copy(ROOT / "fixtures/detector.onnx", project.path)
    assert assert_all_measured(project).entry("stability", "sensitivity")["estimate"] > 0.8


@pytest.mark.parametrize(
    ("header", "unserved"),
    [
        ("image_id,gt_grade,class_idx,score,x1,y1,x2,y2,img_w,img_h", []),
        ("id_code,gt_grade,class,score", ["area", "area_with_per_class"]),
    ],
)
def test_the_retinopathy_plan_runs_a_dump(project, study, header, unserved):
    random, columns = np.random.default_rng(0), header.split(",")
    rows = [
        [name, grade, kind, random.uniform(0.1, 0.5) + 0.4 * bool(grade), 0, 0, side, side, 640, 480]
        for name, grade in study[1:]
        for kind, side in zip((1, 3, 4, 5), random.integers(5, 60, 4), strict=True)
    ]
    rows.append([*study[0], -1, 0, "", "", "", "", 640, 480])
    dataset = project.plan["datasets"]["aptos"]
    dataset["predictions"] = project.write_csv(
        "data/detections.csv", columns, [r[: len(columns)] for r in rows]
    )
    del dataset["images"], project.plan["model"]["path"]
    for gate in ("speed", "size", *unserved):
        del project.plan["gates"][gate]
    assert_all_measured(project)
