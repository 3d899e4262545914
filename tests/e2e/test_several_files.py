"""`compare` with several new files."""

import json
from pathlib import Path

import numpy as np
import pytest
from kit import save_colour_classifier

from visado import api
from visado.cli import main

CLASSIFIER = ["--images", "leaves", "--output", "logits", "--resize", "stretch"]


def test_several_files_share_one_table_and_pass_only_together(project, capfd):
    project.add_classifier(each=10)
    Path("b").mkdir()
    save_colour_classifier("new.onnx", 12.01 * np.eye(3) - 5)
    save_colour_classifier("b/new.onnx", 12 * np.eye(3)[[1, 0, 2]])
    save_colour_classifier("a|b.onnx")
    flags = [*CLASSIFIER, "--max-flip-rate=0.2"]
    assert main(["compare", "model.onnx", "a|b.onnx", "b/new.onnx", "new.onnx", "absent.onnx", *flags]) == 1
    out, err = capfd.readouterr()
    header, *rows, _, last = out.splitlines()[-7:]
    assert header.split()[:6] == ["file", "verdict", "size", "MB", "median", "ms"]
    verdicts = [["a|b.onnx", "PASS"], ["b/new.onnx", "FAIL"], [f"{project.path.name}/new.onnx", "PASS"]]
    assert [row.split()[:2] for row in rows] == [*verdicts, ["absent.onnx", "INCOMPLETE"]]
    assert "0.667" in rows[1] and "absent.onnx does not exist" in err and last.startswith("visado: FAIL")
    assert json.loads(Path("reports/verdict.json").read_text())["verdict"] == "FAIL"
    assert "| a\\|b.onnx | PASS |" in Path("reports/summary.md").read_text()
    assert 'href="files/2-b-new.onnx/report.html"' in Path("reports/report.html").read_text()
    assert api.verify("reports/files/2-b-new.onnx/evidence.zip", "b/new.onnx").verdict == "FAIL"

    assert main(["compare", "model.onnx", "new.onnx", "a|b.onnx", *flags]) == 0
    assert api.verify("reports/files/1-new.onnx/evidence.zip", "new.onnx").verdict == "PASS"
    assert json.loads(Path("reports/files/1-a-b.onnx/verdict.json").read_text())["verdict"] == "INCOMPLETE"


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        (["model.onnx", "model.onnx", "./model.onnx", *CLASSIFIER], "given twice"),
        (["model.onnx", "model.onnx", "copy.onnx", "--images", "leaves"], "--resize"),
        (["model.onnx", "copy.onnx", *CLASSIFIER, "--min-box-iou=0.5"], "is for detectors"),
        (["source.py", "model.onnx", *CLASSIFIER], "source.py:load"),
    ],
)
def test_a_fault_of_the_command_is_said_once(project, capsys, arguments, fault):
    project.add_classifier(each=1)
    save_colour_classifier("copy.onnx")
    Path("source.py").touch()
    assert main(["compare", *arguments]) == 4
    assert capsys.readouterr().err.count(fault) == 1
