"""Synthetic projects with known errors, one for each task, and what their review pages hold."""

import csv
import json
import re

import cv2
import numpy as np
from kit import save_colour_classifier

HOSTILE = "</script><img src=x onerror=document.title='ran'>$style"
WIDTH, HEIGHT = 200, 120
SPOT, BLEED = [20, 30, 60, 70], [120, 40, 170, 100]


def page_data(project):
    text = (project.reports / "private/review.html").read_text("utf-8")
    data = json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', text)[1])
    for section, rows in zip(data["sections"], data["rows"], strict=True):
        section["rows"] = rows
    return data


def predictions(project):
    with (project.reports / "private/predictions.csv").open(newline="", encoding="utf-8") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def kinds(section):
    return {row["name"]: row["kind"] for row in section["rows"]}


def save_images(project, names, suffix=".png", dtype=np.uint8):
    (project.path / "images").mkdir(exist_ok=True)
    for seed, name in enumerate(names):
        pixels = cv2.resize(
            np.random.default_rng(seed).integers(20, 90, (6, 10, 3), np.uint8), (WIDTH, HEIGHT)
        )
        for x1, y1, x2, y2 in (SPOT, BLEED):
            pixels[y1:y2, x1:x2, 2] = 170
        depth = np.iinfo(dtype).max // 255
        cv2.imwrite(str(project.path / "images" / f"{name}{suffix}"), pixels.astype(dtype) * depth)


def add_detector(project, suffix=".png", dtype=np.uint8):
    """Under tau 0.5, `faint` is missed and `alarm` is a false alarm. `astray` is flagged for a wrong box."""
    truth = {"found": 1, "sure": 1, "faint": 1, "astray": 1, "loose": 1, "alarm": 0, "clear": 0}
    found = [
        ["found", "spot", 0.9, *SPOT],
        ["sure", "spot", 0.95, *SPOT],
        ["faint", "spot", 0.2, *SPOT],
        ["astray", "spot", 0.8, *BLEED],
        ["loose", "spot", 0.7, 20, 30, 60, 55],
        ["alarm", "bleed", 0.6, *BLEED],
        ["alarm", "spot", 0.1, *SPOT],
        ["clear", "bleed", 0.15, *BLEED],
    ]
    save_images(project, truth, suffix, dtype)
    corners = ["x1", "y1", "x2", "y2"]
    labels = [[name, label, HOSTILE if label else "south"] for name, label in truth.items()]
    true_boxes = [[name, "spot", *SPOT] for name, label in truth.items() if label]
    project.plan["model"] = {"output": "yolo-end2end", "classes": ["spot", "bleed"]}
    project.plan["datasets"]["eyes"] = {
        "images": "images",
        "labels": project.write_csv("labels.csv", ["id", "grade", "site"], labels),
        "predictions": project.write_csv("found.csv", ["id", "class", "score", *corners], found),
        "boxes": project.write_csv("boxes.csv", ["id", "class", *corners], true_boxes),
        "label": "grade",
        "positive": [1],
        "negative": [0],
    }
    project.plan["rules"]["half"] = {"tau": 0.5}
    project.plan["gates"]["screening"] = {"rule": "half", "by": "site", "min": {"accuracy": 0.9}}


def add_comparison(project):
    """The new model takes every green leaf for a red one."""
    project.add_classifier(each=4)
    (project.path / "model.onnx").rename(project.path / "old.onnx")
    save_colour_classifier(project.path / "model.onnx", [[9, 0, 0], [9, 0, 0], [0, 0, 18]])
    project.plan["references"] = {"shipped": {"path": "old.onnx"}}
    project.plan["gates"]["same"] = {
        "check": "comparison",
        "against": "shipped",
        "max": {"accuracy_drop": 0.01},
    }


def _add_table(project, truth, outputs, **model):
    names = [f"part{n}" for n in range(len(next(iter(truth.values()))))]
    save_images(project, names)
    tables = {
        key: project.write_csv(f"{key}.csv", ["id", *columns], zip(names, *columns.values(), strict=True))
        for key, columns in {"labels": truth, "predictions": outputs}.items()
    }
    project.plan["model"], project.plan["datasets"]["parts"] = model, {"images": "images"} | tables


def add_findings(project):
    truth = {"dent": [1, 1, 0, 0], "rust": [1, 0, 1, 0]}
    scores = {"dent": [0.9, 0.2, 0.1, 0.3], "rust": [0.8, 0.7, 0.9, 0.1]}
    _add_table(project, truth, scores, task="multi-label", output="probabilities", classes=list(truth))
    project.plan["gates"]["findings"] = {"min": {"sensitivity": 0.9}}


def add_values(project, **model):
    truth, values = {"label": [0, 1, 2, 2]}, {"value": [0.25, 1, 0.75, 2.5]}
    _add_table(project, truth, values, task="regression", output="value", **model)
    project.plan["gates"]["close"] = {"max": {"mae": 0.1}}


def add_masks(project):
    """`shifted` overlaps poorly, `missed` lacks its bleed, and `exact` is right."""
    true = np.zeros((HEIGHT, WIDTH), np.uint8)
    for index, (x1, y1, x2, y2) in enumerate((SPOT, BLEED), 1):
        true[y1:y2, x1:x2] = index
    marked = {"exact": true, "shifted": np.roll(true, 15, axis=1), "missed": true * (true == 1)}
    save_images(project, marked)
    for folder, masks in {"masks": dict.fromkeys(marked, true), "marked": marked}.items():
        (project.path / folder).mkdir()
        for name, mask in masks.items():
            cv2.imwrite(str(project.path / folder / f"{name}.png"), mask)
    classes = ["ground", "spot", "bleed"]
    project.plan["model"] = {
        "task": "segmentation",
        "output": "labels",
        "classes": classes,
        "ignore": ["ground"],
    }
    project.plan["datasets"]["eyes"] = {"images": "images", "masks": "masks", "predictions": "marked"}
    project.plan["gates"]["overlap"] = {"min": {"mean_dice": 0.95}}
