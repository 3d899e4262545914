"""The real plans, unchanged, against their published values, from a wheel installed outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from kit import Run
from pytest import approx

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("installed")]

LESIONS = ["hard_exudate", "hemorrhage", "cotton_wool_spot", "microhemorrhages"]


@pytest.fixture(scope="module")
def installed(real_data, pytestconfig, tmp_path_factory):
    """The scripts of a plain install: no extra, no test tool."""
    folder = tmp_path_factory.mktemp("installed")
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "reports", "examples")
    source = shutil.copytree(pytestconfig.rootpath, folder / "source", ignore=ignored)
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    scripts = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    subprocess.run([scripts / "pip", "install", "-q", "-c", source / "constraints.txt", source], check=True)
    shutil.rmtree(source)
    return scripts


@pytest.fixture
def run_plan(installed, real_data, tmp_path):
    def call(*command):
        return subprocess.run(
            [installed / command[0], *command[1:]], cwd=tmp_path, capture_output=True, text=True
        )

    def run(plan):
        done = call("pytest", real_data / plan, f"--visado-cache={installed.parent / 'cache'}")
        verdict = json.loads((tmp_path / "reports" / "verdict.json").read_text())
        assert verdict["verdict"] in done.stdout.splitlines()[-1]
        assert done.returncode == (verdict["verdict"] != "PASS")
        checked = call("visado", "verify")
        assert checked.returncode == 0, checked.stdout
        return Run(done.returncode, done.stdout, verdict)

    return run


def counts(record):
    return [record.get("counts", record)[key] for key in ("tp", "fp", "fn", "tn")]


def test_aptos(run_plan):
    run = run_plan("aptos/thresholds.toml")
    assert list(run.statuses().values()) == ["PASS", "PASS", "FAIL", "INCONCLUSIVE"]
    assert counts(run.entry("screening", "sensitivity")) == [1851, 981, 6, 824]
    assert counts(run.entry("five_lesions", "specificity")) == [1631, 150, 226, 1655]
    assert run.entry("screening", "auc")["estimate"] == approx(0.9488, abs=5e-5)
    assert run.entry("strict", "mcc")["estimate"] == approx(0.8078, abs=5e-5)
    grades = run.table("screening", "Flagged per label")
    assert [grades[grade]["share"]["estimate"] for grade in "1234"] == approx(
        [0.989, 0.999, 1, 0.997], abs=5e-4
    )


def test_chexpert(run_plan):
    run = run_plan("chexpert/thresholds.toml")
    unproven = {key: status for key, status in run.statuses().items() if status != "PASS"}
    assert unproven == {("findings", "sensitivity", "Consolidation"): "INCONCLUSIVE"}
    assert list(map(counts, run.table("findings", "Counts per class").values())) == [
        [131, 74, 22, 273],
        [144, 98, 7, 251],
        [24, 97, 5, 374],
        [67, 76, 11, 346],
        [102, 96, 2, 300],
    ]
    found = {}
    for figure in run.verdict["experiments"][0]["figures"]:
        found.setdefault(figure["metric"], []).append(figure["estimate"])
    assert found["auc"] == approx([0.8843, 0.9370, 0.9161, 0.9301, 0.9602], abs=5e-5)
    assert found["average_precision"] == approx([0.7094, 0.8626, 0.4887, 0.7097, 0.8582], abs=5e-5)
    assert found["macro_auc"] + found["macro_f1"] == approx([0.9255, 0.6133], abs=5e-5)


def test_chexpert_readers(run_plan):
    run = run_plan("chexpert/readers.toml")
    drops = [run.entry("reader", f"{name}_drop", "Cardiomegaly") for name in ("sensitivity", "specificity")]
    assert [drop["estimate"] for drop in drops] == approx([-0.4768, 0.2350], abs=5e-5)
    assert [drop["status"] for drop in drops] == ["PASS", "FAIL"]
    table = run.table("reader", "The model and the readers")
    assert [counts(row) for who, row in table.items() if who.endswith("bc4")] == [
        [123, 74, 30, 273],
        [72, 16, 79, 333],
        [19, 52, 10, 419],
        [49, 36, 29, 386],
        [85, 21, 19, 375],
    ]
    kappas = [entry["estimate"] for entry in run.verdict["gates"] if entry["metric"] == "grader_kappa"]
    assert kappas == approx([0.3813, 0.2487, 0.1933, 0.4215, 0.4748], abs=5e-5)


def test_aptos_sweeps(run_plan):
    run = run_plan("aptos/sweep.toml")
    assert run.entry("by_score", "best_mcc")["estimate"] == approx(0.8078, abs=5e-5)
    assert run.entry("by_count", "mcc_gain")["estimate"] == approx(0.2541, abs=5e-5)
    assert counts(run.table("by_score", "Every point")["tau 0.7"]) == [1530, 118, 327, 1687]
    assert counts(run.table("by_count", "Every point")["min_detections 3"]) == [1767, 333, 90, 1472]
    by_score, by_count, _ = run.table("by_count", "AUC by").values()
    assert [by_score["auc"]["estimate"], by_count["auc"]["estimate"]] == approx([0.9488, 0.9642], abs=5e-5)


def test_messidor(run_plan):
    run = run_plan("messidor/thresholds.toml")
    assert run.verdict["verdict"] == "FAIL"
    assert counts(run.entry("screening", "mcc")) == [396, 79, 193, 389]
    assert [run.entry("screening", m)["estimate"] for m in ("mcc", "auc")] == approx(
        [0.5028, 0.8134], abs=5e-5
    )
    found = {e["slice"]: e["counts"]["tp"] for e in run.verdict["gates"] if e["gate"] == "per_grade"}
    assert found == {"1": 57, "2": 249, "3": 71, "4": 19}


def test_messidor_calibration(run_plan):
    run = run_plan("messidor/calibration.toml")
    refit = run.entry("refit", "specificity")
    assert (refit["status"], refit["basis"], counts(refit)) == (
        "INCONCLUSIVE",
        "apparent",
        [320, 30, 269, 438],
    )
    assert refit["tau"] == dict(zip(LESIONS, [0.66134024, 0.052259177, 0.33129805, 0.49398476], strict=True))
    areas = [run.entry("transport", "class_auc", name)["estimate"] for name in LESIONS]
    assert areas == approx([0.6784, 0.5606, 0.5928, 0.8213], abs=5e-5)
    assert counts(run.entry("out_of_fold", "mcc")) == [315, 32, 274, 436]
    spread = {e["slice"]: e["estimate"] for e in run.verdict["gates"] if e["metric"] == "tau_cv"}
    assert spread == approx(
        {"hard_exudate": 0.0355, "cotton_wool_spot": 0.1118, "microhemorrhages": 0.0635}, abs=5e-5
    )
    assert [entry["slice"] for entry in run.verdict["left_out"]] == ["hemorrhage"]


def test_idrid(run_plan):
    run = run_plan("idrid/thresholds.toml")
    assert run.verdict["verdict"] == "PASS"
    assert counts(run.entry("two_lesions", "mcc")) == approx([268, 36, 11, 98], abs=1)
    assert counts(run.entry("two_kinds", "specificity")) == approx([247, 21, 32, 113], abs=1)
    assert run.entry("two_lesions", "auc")["estimate"] == approx(0.910, abs=1e-3)


def test_idrid_experiments(run_plan):
    run = run_plan("idrid/experiments.toml")
    assert counts(run.entry("baseline", "sensitivity")) == approx([275, 84, 4, 50], abs=1)
    assert counts(run.table("area", "Every point")["min_area 100"]) == approx([224, 10, 55, 124], abs=1)
    per_class = run.entry("per_class", "specificity")
    assert counts(per_class) == approx([186, 8, 93, 126], abs=1)
    assert list(per_class["tau"].values()) == approx([0.8180, 0.6302, 0.6095, 0.7563], abs=2e-4)


def test_idrid_boxes(run_plan):
    assert [entry["estimate"] for entry in run_plan("idrid/boxes.toml").verdict["gates"]] == approx(
        [0.249, 0.069], abs=0.003
    )


def test_idrid_grader(run_plan):
    run = run_plan("idrid/grader.toml")
    assert list(run.statuses().values()) == ["PASS", "PASS", "PASS", "FAIL", "PASS"]
    found = [run.entry("grading", figure)["estimate"] for figure in ("quadratic_kappa", "mae", "rmse")]
    assert found == approx([0.5491, 0.8868, 1.1278], abs=5e-5)
    unweighted = run.table("grading", "Metrics")["unweighted kappa"]["held-out"]
    assert unweighted["estimate"] == approx(0.1677, abs=5e-5)
    assert counts(run.entry("referral", "sensitivity")) == [44, 7, 20, 32]
    assert run.entry("referral", "auc")["estimate"] == approx(0.8786, abs=5e-5)


def test_idrid_leakage(run_plan):
    run = run_plan("idrid/leakage.toml")
    found = {entry["metric"]: entry["estimate"] for entry in run.verdict["gates"]}
    assert found == {"overlap": 42, "duplicates": 5, "conflicting_duplicates": 2}
    assert "IDRiD_021 = IDRiD_391" in run.output


def test_idrid_masks(run_plan):
    run = run_plan("idrid/masks.toml")
    failed = {key[1:] for key, status in run.statuses().items() if status != "PASS"}
    assert (run.verdict["verdict"], failed) == ("FAIL", {("dice", "soft_exudate"), ("hd95", "optic_disc")})
    means = [run.entry("overlap", name)["estimate"] for name in ("mean_dice", "mean_iou")]
    assert means == approx([0.4278, 0.3290], abs=1e-4)
    rows = run.table("overlap", "Per class")
    expected = {
        "dice": [0.2701, 0.5887, 0, 0.8525],
        "iou": [0.1561, 0.4171, 0, 0.7429],
        "image_dice": [0.2021, 0.4743, 0, 0.8660],
    }
    for name, values in expected.items():
        assert [row[name]["estimate"] for row in rows.values()] == approx(values, abs=1e-4)
    assert rows["soft_exudate"]["hd95"]["estimate"] == approx((960**2 + 638**2) ** 0.5)
    assert rows["optic_disc"]["hd95"]["estimate"] == approx(52.01, abs=0.01)
    assert "the median is 14.76 pixels" in run.output


def test_maize(run_plan):
    run = run_plan("maize/thresholds.toml")
    assert run.verdict["verdict"] == "PASS"
    rows = [list(row.values())[1:] for row in run.table("quality", "Confusion matrix").values()]
    assert rows == [[119, 1, 0, 0], [0, 42, 0, 8], [0, 0, 120, 0], [0, 2, 0, 118]]
    assert [run.entry("quality", m)["estimate"] for m in ("macro_f1", "cross_entropy")] == approx(
        [0.9598, 0.1279], abs=1e-4
    )


def test_maize_int8(run_plan):
    run = run_plan("maize/int8.toml")
    assert set(run.statuses().values()) == {"FAIL"}
    assert run.entry("export", "flip_rate")["estimate"] == approx(291 / 410, abs=0.05)


def test_the_example_runs_from_the_install(installed, tmp_path):
    subprocess.run([installed / "visado", "init", "--example", tmp_path / "example"], check=True)
    done = subprocess.run([installed / "pytest"], cwd=tmp_path / "example", capture_output=True, text=True)
    assert (done.returncode, "PASS" in done.stdout.splitlines()[-1]) == (0, True), done.stdout
