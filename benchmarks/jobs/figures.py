"""Figures that other libraries compute too. Each job stops unless both sides give the same."""

import json
import os
import sys
import tomllib
from pathlib import Path

import labelled_sets
from bench import BASELINES, row
from labelled_sets import FINDINGS


def beside(bench, plan, baseline, folder):
    """The two times, visado's verdict and the baseline's figures."""
    ours = bench.visado(plan).seconds
    verdict = json.loads((bench.run_folder / "reports" / "verdict.json").read_text())
    theirs = bench.time(sys.executable, BASELINES.with_name("plain_figures.py"), baseline, folder, codes=(0,))
    answer = next(line for line in bench.log.read_text().splitlines() if line.startswith('{"'))
    return ours, theirs.seconds, verdict, json.loads(answer)


def require_same(verdict, figures, tolerance):
    ours = {f"{x['metric']} {x['slice'] or ''}".strip(): x["estimate"] for x in verdict["gates"]}
    shared = ours.keys() & figures.keys()
    if not shared or any(abs(ours[name] / figures[name] - 1) > tolerance for name in shared):
        raise SystemExit(f"the figures differ: {ours} against {figures}")


def mean_precision(bench):
    """mAP with intervals, from COCO's files."""
    classes = [f"thing_{n}" for n in range(80)]
    folder = labelled_sets.coco_files(bench.work / "coco-5000", 5000, classes)
    files = {"boxes": str(folder / "annotations.json"), "predictions": str(folder / "results.json")}
    floors = dict.fromkeys(["map50", "map50_95", "map_small", "map_medium", "map_large"], 0.1)
    plan = {
        "visado": {"diagnose": False},
        "model": {"classes": classes},
        "datasets": {"things": files | {"labels": str(folder / "images.csv")}},
        "gates": {"placed": {"check": "boxes", "min": floors}},
    }
    ours, theirs, verdict, figures = beside(bench, plan, "coco", folder)
    require_same(verdict, figures, 1e-4)
    row("mAP with intervals, 500,000 stored detections", ours, "pycocotools, no intervals", theirs)


def segmentation(bench):
    """Dice, IoU and hd95 with intervals, from the model to the report."""
    folder = labelled_sets.outlined_images(
        bench.work / "outlined-200", 200, (960, 640), 512, (16, 32, 64, 128, 256)
    )
    ours, theirs, verdict, figures = beside(bench, labelled_sets.segmentation_plan(folder), "monai", folder)
    # The two resizes round apart in a few pixels, and one pixel can move an image's hd95 far.
    require_same(verdict, figures, 0.01)
    row("Segmentation, 200 images of 960 x 640", ours, "Plain loop with MONAI's metrics", theirs)


def multi_label(bench):
    """Every figure of 14 findings, with intervals."""
    folder = labelled_sets.finding_tables(bench.work / "findings-25000", 25_000)
    files = {"labels": str(folder / "labels.csv"), "predictions": str(folder / "scores.csv")}
    floors = ["macro_auc", "macro_f1", "auc", "average_precision", "sensitivity", "specificity", "ppv", "npv"]
    floors += ["accuracy", "f1", "mcc", "youden_j", "lr_positive"]
    plan = {
        "visado": {"diagnose": False},
        "model": {"task": "multi-label", "output": "probabilities", "classes": FINDINGS},
        "datasets": {"studies": files | {"group": "patient"}},
        "rules": {"release": {"tau": 0.1}},
        "gates": {
            "findings": {
                "rule": "release",
                "min": dict.fromkeys(floors, 0.1),
                "max": {"brier": 0.2, "lr_negative": 0.9},
            }
        },
    }
    ours, theirs, verdict, figures = beside(bench, plan, "bootstrap", folder)
    require_same(verdict, figures, 1e-6)
    row("Multi-label, 14 classes, 25,000 stored cases", ours, "1,000 draws of scikit-learn's AUC", theirs)


def layers(bench):
    """The whole comparison of the ruined int8 file, whose diagnosis names the nodes to leave in float."""
    if "VISADO_REAL_DATA" not in os.environ:
        print("| Naming the layers | skipped: VISADO_REAL_DATA is not set | | | |")
        return
    folder = Path(os.environ["VISADO_REAL_DATA"]).resolve() / "maize"
    plan = tomllib.loads((folder / "int8.toml").read_text())
    for table, key in [
        (plan["model"], "path"),
        (plan["references"]["fp32"], "path"),
        (plan["datasets"]["leaves"], "images"),
    ]:
        table[key] = str(folder / table[key])
    ours, theirs, verdict, figures = beside(bench, plan, "nodes", folder)
    if f"the worst alone is {figures['in float'][0]}." not in json.dumps(verdict):
        raise SystemExit(f"visado does not name {figures['in float'][0]}")
    row("Naming the layers of the maize int8 file, whole run", ours, "Plain search, node by node", theirs)
    rest = bench.visado(plan | {"visado": {"diagnose": False}}).seconds
    row("That run, less the same run without diagnosis", ours - rest, "Plain search, node by node", theirs)


JOBS = [mean_precision, segmentation, multi_label, layers]
