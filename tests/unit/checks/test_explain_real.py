"""The three methods, run as a user runs them, on the real maize classifier and the real IDRiD detector."""

import json
import subprocess
import sys
import tomllib

import pytest
import tomli_w

from visado import cli

pytestmark = pytest.mark.real


def run(folder, plan_file, gates):
    """The real plan's model and data under other gates. Gives the entries by gate and figure."""
    plan = tomllib.loads(plan_file.read_text())
    for table in (plan["model"], *plan["datasets"].values()):
        table |= {
            key: str(plan_file.parent / table[key]) for key in ("path", "images", "boxes") if key in table
        }
    plan.pop("references", None)
    plan["visado"] |= {"show_images": True, "gate_on": "estimate"}
    plan["gates"] = {name: {"check": "explanations", **keys} for name, keys in gates.items()}
    (folder / "thresholds.toml").write_text(tomli_w.dumps(plan))
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=folder, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    verdict = json.loads((folder / "reports/verdict.json").read_text())
    return {(entry["gate"], entry["metric"]): entry for entry in verdict["gates"]}


def test_all_three_methods_explain_the_maize_classifier(real_data, tmp_path):
    few = {"images": 4, "samples": 200, "superpixels": 30}
    limits = {"faithfulness": 0.1, "agreement": 0.2}
    gates = {
        "lime": few | {"method": "lime", "min": limits | {"stability": 0.7}},
        "shap": few | {"method": "shap", "against": "lime", "min": limits},
        "cam": few | {"method": "grad-cam", "min": {"faithfulness": 0.1}},
    }
    entries = run(tmp_path, real_data / "maize/thresholds.toml", gates)
    assert [entry["status"] for entry in entries.values()] == ["PASS"] * 6
    assert "Confident error" in (tmp_path / "reports/report.html").read_text()
    assert cli.main(["verify", str(tmp_path / "reports/evidence.zip")]) == 0


def test_an_int8_head_leaves_grad_cam_incomplete(real_data, tmp_path):
    gates = {"cam": {"method": "grad-cam", "images": 2, "min": {"faithfulness": -1}}}
    (entry,) = run(tmp_path, real_data / "maize/int8.toml", gates).values()
    assert entry["status"] == "INCOMPLETE"
    assert "its head is quantised" in (tmp_path / "reports/report.html").read_text()


def test_lime_explains_the_idrid_detector(real_data, tmp_path):
    gate = {"images": 2, "samples": 48, "superpixels": 12, "min": {"pointing": 0.5}}
    entries = run(tmp_path, real_data / "idrid/boxes.toml", {"lime": gate})
    assert entries["lime", "pointing"]["status"] == "PASS"
