"""Small synthetic projects, and a way to run pytest on them."""

import csv
import json
from dataclasses import dataclass

import cv2
import numpy as np
import onnx
import tomli_w
from onnx import TensorProto, helper, numpy_helper

COLOURS = ["red", "green", "blue"]


@dataclass
class Run:
    code: int
    output: str
    verdict: dict

    def entry(self, gate, metric, part=None):
        (found,) = (
            e for e in self.verdict["gates"] if (e["gate"], e["metric"], e["slice"]) == (gate, metric, part)
        )
        return found

    def statuses(self):
        return {(e["gate"], e["metric"], e["slice"]): e["status"] for e in self.verdict["gates"]}

    def table(self, gate, title):
        """The rows of the table whose title starts so, by their first cell."""
        parts = {part["gate"]: part for part in self.verdict["experiments"]} | {
            None: self.verdict["overview"]
        }
        table = next(table for table in parts[gate]["tables"] if table["title"].startswith(title))
        return {row[0]: dict(zip(table["columns"], row, strict=True)) for row in table["rows"]}


class Project:
    """A user's folder. Change `plan`, then `run`."""

    def __init__(self, pytester):
        self.pytester = pytester
        self.path = pytester.path
        self.reports = self.path / "reports"
        self.plan = {"visado": {}, "model": {}, "datasets": {}, "rules": {}, "gates": {}}

    def save(self):
        (self.path / "thresholds.toml").write_text(tomli_w.dumps(self.plan))

    def run(self, *arguments, subprocess=False, save=True):
        if save:
            self.save()
        if subprocess:
            result = self.pytester.runpytest_subprocess(*arguments)
        else:
            result = self.pytester.runpytest_inprocess(*arguments, no_reraise_ctrlc=True)
        stored = self.reports / "verdict.json"
        verdict = json.loads(stored.read_text()) if stored.exists() else None
        return Run(int(result.ret), "\n".join(result.errlines + result.outlines), verdict)

    def write_csv(self, name, header, rows):
        with (self.path / name).open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        return name

    def add_scores(self, name, labels, scores, columns=None, **keys):
        """A dataset of stored, wide predictions. `scores` maps each class to one score per image."""
        ids, columns = [f"{name}-eye-{n}" for n in range(len(labels))], columns or {}
        self.plan["model"].setdefault("classes", list(scores))
        self.plan["datasets"][name] = {
            "labels": self.write_csv(
                f"{name}.csv", ["id", "grade", *columns], zip(ids, labels, *columns.values(), strict=True)
            ),
            "predictions": self.write_csv(
                f"{name}-scores.csv", ["id", *scores], zip(ids, *scores.values(), strict=True)
            ),
            "label": "grade",
            "positive": [1, 2],
            "negative": [0],
        } | keys

    def add_counts(self, name="eyes", tp=200, fp=2, fn=1, tn=200, **keys):
        """Stored predictions that give these counts under the rule `half`."""
        labels = [1] * (tp + fn) + [0] * (fp + tn)
        self.add_scores(name, labels, {"lesion": [0.9] * tp + [0.1] * fn + [0.8] * fp + [0.1] * tn}, **keys)
        self.plan["rules"]["half"] = {"tau": 0.5}

    def add_classifier(self, name="leaves", each=30, seed=0, **keys):
        """Class folders of noisy red, green and blue images, and a model that names the strongest colour."""
        random = np.random.default_rng(seed)
        for channel, colour in enumerate(COLOURS):
            (self.path / name / colour).mkdir(parents=True)
            for n in range(each):
                pixels = cv2.resize(random.integers(0, 120, (32, 32, 3), np.uint8), (64, 64))
                pixels[..., channel] += 100
                cv2.imwrite(str(self.path / name / colour / f"photo-{n}.png"), pixels[..., ::-1])
        save_colour_classifier(self.path / "model.onnx")
        self.plan["model"] = {
            "path": "model.onnx",
            "output": "logits",
            "classes": COLOURS,
            "preprocess": {"resize": "stretch"},
        }
        self.plan["datasets"][name] = {"images": name} | keys


def save_colour_classifier(path, weights=None):
    """Logits are `weights` times the mean of each channel."""
    matrix = 12 * np.eye(3) - 5 if weights is None else np.asarray(weights)
    graph = helper.make_graph(
        [
            helper.make_node("GlobalAveragePool", ["image"], ["pooled"]),
            helper.make_node("Flatten", ["pooled"], ["means"]),
            helper.make_node("MatMul", ["means", "weights"], ["logits"]),
        ],
        "colours",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 16, 16])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 3])],
        [numpy_helper.from_array(matrix.astype(np.float32), "weights")],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
