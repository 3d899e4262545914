"""Times whole commands in a scratch folder, and holds the inputs and plans that several jobs share."""

import json
import os
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import tomli_w
import workloads

STUDY_IMAGES = 3662
SCRIPTS = Path(sys.executable).parent
BASELINES = Path(__file__).with_name("baselines.py")
STRETCH = {"preprocess": {"resize": "stretch"}}


class Cost(NamedTuple):
    seconds: float
    peak_mb: float
    cpu_seconds: float


class Bench:
    def __init__(self, work, images, scratch):
        self.work, self.images = work, images
        self.run_folder, self.log = scratch / "run", scratch / "last.log"
        self.baseline = cache(self._baseline)

    def pngs(self):
        return workloads.fundus_pngs(self.work / f"fundus-{self.images}", self.images)

    def detector(self):
        return workloads.yolo26s(self.work / "yolo26s.onnx")

    def new_detector(self):
        return workloads.re_export(self.work / "yolo26s-again.onnx", self.detector())

    def time(self, *command, codes=(0, 1)):
        self.run_folder.mkdir(parents=True, exist_ok=True)
        with self.log.open("w") as log:
            start = time.perf_counter()
            process = subprocess.Popen(command, cwd=self.run_folder, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in codes:
            raise SystemExit(f"{command} failed; see {log.name}")
        return Cost(time.perf_counter() - start, usage.ru_maxrss / 1000, usage.ru_utime + usage.ru_stime)

    def visado(self, plan, *arguments, cold=True, command=(SCRIPTS / "pytest",)):
        if cold:
            shutil.rmtree(self.run_folder, ignore_errors=True)
        self.run_folder.mkdir(parents=True, exist_ok=True)
        (self.run_folder / "thresholds.toml").write_text(tomli_w.dumps(plan))
        cost = self.time(*command, *arguments)
        verdict = json.loads((self.run_folder / "reports" / "verdict.json").read_text())
        unmeasured = {part["problem"] for part in verdict["experiments"]} - {None}
        if verdict["verdict"] == "INCOMPLETE" or (unmeasured and "-x" not in arguments):
            raise SystemExit(f"the run was not complete; see {self.log}")
        return cost

    def dataset(self, name, folder, part=slice(None)):
        labels = workloads.label_table(self.work / f"{name}.csv", sorted(folder.iterdir())[part])
        return {"images": str(folder), "labels": labels}

    def screening_plan(self, folder, tau=0.25, **settings):
        return {
            "visado": {"diagnose": False} | settings,
            "model": {"path": str(self.detector()), "output": "yolo-end2end"} | STRETCH,
            "datasets": {"eyes": self.dataset("eyes", folder) | {"positive": [1], "negative": [0]}},
            "rules": {"any": {"tau": tau}},
            "gates": {"screening": {"rule": "any", "min": {"sensitivity": 0.96}}},
        }

    def classifier_plan(self, model, folder):
        return {
            "visado": {"diagnose": False},
            "model": {"path": str(model), "output": "logits", "classes": [0, 1]} | STRETCH,
            "datasets": {"leaves": self.dataset("leaves", folder)},
            "gates": {"quality": {"min": {"accuracy": 0.85}}},
        }

    def _baseline(self, name, model, folder):
        return self.time(sys.executable, BASELINES, name, model, folder, codes=(0,)).seconds


def row(job, ours, baseline, theirs):
    print(f"| {job} | {ours:.2f} s | {baseline} | {theirs:.2f} s | {theirs / ours:.2f}x |", flush=True)
