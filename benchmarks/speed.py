"""Times visado beside its baselines, through the commands that users type, and prints a Markdown table.

Every time is the wall time of a whole command, start-up, report and archive included.
"""

import argparse
import json
import os
import shutil
import statistics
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
IMPORTS = "import pandas, sklearn.metrics, matplotlib.pyplot"


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


class Bench:
    def __init__(self, work, images):
        self.work, self.images, self.run_folder = work, images, work / "run"
        self.baseline = cache(self._baseline)

    def pngs(self):
        return workloads.fundus_pngs(self.work / f"fundus-{self.images}", self.images)

    def detector(self):
        return workloads.yolo26s(self.work / "yolo26s.onnx")

    def new_detector(self):
        return workloads.re_export(self.work / "yolo26s-again.onnx", self.detector())

    def time(self, *command, codes=(0, 1)):
        self.run_folder.mkdir(parents=True, exist_ok=True)
        with (self.work / "last.log").open("w") as log:
            start = time.perf_counter()
            process = subprocess.Popen(command, cwd=self.run_folder, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in codes:
            raise SystemExit(f"{command} failed; see {log.name}")
        return Cost(time.perf_counter() - start, usage.ru_maxrss / 1000)

    def visado(self, plan, *arguments, cold=True, command=(SCRIPTS / "pytest",)):
        if cold:
            shutil.rmtree(self.run_folder, ignore_errors=True)
        self.run_folder.mkdir(parents=True, exist_ok=True)
        (self.run_folder / "thresholds.toml").write_text(tomli_w.dumps(plan))
        cost = self.time(*command, *arguments)
        verdict = json.loads((self.run_folder / "reports" / "verdict.json").read_text())
        if verdict["verdict"] == "INCOMPLETE" or any(part["problem"] for part in verdict["experiments"]):
            raise SystemExit(f"the run was not complete; see {self.work / 'last.log'}")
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


def first_pass(bench):
    """The detector's first pass."""
    plan, job = bench.screening_plan(bench.pngs()), f"First pass, {bench.images} images"
    ours = bench.visado(plan).seconds
    for name, said in {
        "plain": "Plain loop",
        "ultralytics": "Ultralytics `val`",
        "bare": "Bare inference",
    }.items():
        row(job, ours, said, bench.baseline(name, bench.detector(), bench.pngs()))
    through_api = bench.visado(plan, command=(sys.executable, "-c", "import visado.api; visado.api.run()"))
    row(
        f"{job}, Python API",
        through_api.seconds,
        "Plain loop",
        bench.baseline("plain", bench.detector(), bench.pngs()),
    )


def classifier(bench):
    """The classifier's first pass."""
    model = workloads.mobilenet(bench.work / "mobilenetv3.onnx")
    for what, count, size in [("small", 4000, (256, 256)), ("12-megapixel", 200, (4000, 3000))]:
        folder = workloads.jpegs(bench.work / f"jpeg-{what}-{count}", count, size)
        ours = bench.visado(bench.classifier_plan(model, folder)).seconds
        for name, said in {"plain": "Plain loop", "bare": "Bare inference"}.items():
            row(f"Classifier, {count} {what} JPEG files", ours, said, bench.baseline(name, model, folder))


def new_export(bench):
    """A new export, with the input cache."""
    plan = bench.screening_plan(bench.pngs(), input_cache_mb=1000)
    bench.visado(plan)
    ours = bench.visado(plan, f"--visado-model={bench.new_detector()}", cold=False).seconds
    for name, said in {"plain": "Plain loop", "bare": "Bare inference"}.items():
        row(
            "New export on images seen before",
            ours,
            said,
            bench.baseline(name, bench.detector(), bench.pngs()),
        )


def two_models(bench):
    """Candidate and reference together."""
    models = bench.detector(), bench.new_detector()
    plan = bench.screening_plan(bench.pngs()) | {"references": {"old": {"path": str(models[1])}}}
    plan["gates"] = {
        "same": {"check": "comparison", "against": "old", "rule": "any", "max": {"flip_rate": 0.02}}
    }
    theirs = 2 * bench.baseline("plain", models[0], bench.pngs())
    row("Candidate and reference", bench.visado(plan).seconds, "Two plain loops", theirs)
    compare = (
        SCRIPTS / "visado",
        "compare",
        *models,
        "--images",
        bench.pngs(),
        "--resize",
        "stretch",
    )
    row(
        "Candidate and reference, `visado compare`",
        bench.visado(plan, command=compare).seconds,
        "Two plain loops",
        theirs,
    )


def whole_study(bench):
    """The six experiments from images."""
    half = bench.images // 2
    parts = {"calibration": slice(half), "test": slice(half, None)}
    datasets = {name: bench.dataset(name, bench.pngs(), part) for name, part in parts.items()}
    plan = workloads.study_plan({"path": str(bench.detector()), "output": "yolo-end2end"} | STRETCH, datasets)
    theirs = 3 * bench.baseline("plain", bench.detector(), bench.pngs())
    row(f"Whole study, {bench.images} images", bench.visado(plan).seconds, "Three plain loops", theirs)


def stored_plan(bench, images, detections):
    folder = workloads.stored_study(bench.work / f"stored-{images}", images, detections)
    datasets = {
        name: {"labels": str(folder / f"{name}.csv"), "predictions": str(folder / f"{name}-detections.csv")}
        for name in ("calibration", "test")
    }
    return workloads.study_plan({"classes": workloads.CLASSES}, datasets)


def stored(bench):
    """The six experiments from stored detections."""
    plan = stored_plan(bench, STUDY_IMAGES, 160_000)
    pairs = [
        (bench.visado(plan).seconds, bench.time(sys.executable, "-c", IMPORTS).seconds) for _ in range(3)
    ]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    row("Six experiments from 160,000 stored detections", ours, f"`{IMPORTS}`", theirs)
    row(
        "`visado verify` on that archive",
        bench.time(SCRIPTS / "visado", "verify", codes=(0,)).seconds,
        "The same imports",
        theirs,
    )


def evict(folder):
    """Drop the files from the page cache, so that the next run reads them from the disk."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def study_size(bench):
    """An unchanged rerun, and early refusal. At tau 1 the model finds nothing."""
    folder = workloads.more_pngs(bench.work / f"fundus-{STUDY_IMAGES}", bench.pngs(), STUDY_IMAGES)
    plan = bench.screening_plan(folder, tau=1.0)
    full = bench.visado(plan).seconds
    evict(folder)
    for where in ("from disk", "read a moment ago"):
        rerun = bench.visado(plan, cold=False).seconds
        row(f"Unchanged rerun, {STUDY_IMAGES} images {where}", rerun, "The first run", full)
    row(f"Refusal under `-x`, {STUDY_IMAGES} images", bench.visado(plan, "-x").seconds, "The full run", full)


def start_up(bench):
    """pytest in a project with no plan."""
    shutil.rmtree(bench.run_folder, ignore_errors=True)
    variants = [(), ("-p", "no:visado")]
    pairs = [[bench.time(SCRIPTS / "pytest", *v, codes=(5,)).seconds for v in variants] for _ in range(41)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    row(f"Start-up with no plan ({(ours - theirs) * 1000:+.0f} ms)", ours, "Without the plugin", theirs)


def scale(bench):
    """Time and peak memory at a tenth of the largest size, and at that size."""
    for images in (10_000, 100_000):
        folder = workloads.tiny_pngs(bench.work / f"tiny-{images}", images)
        from_images = bench.screening_plan(folder)
        from_images["model"]["path"] = str(workloads.EXAMPLE_PLAN.parent / "fixtures" / "detector.onnx")
        plans = {
            f"Six experiments, {images:,} images, {images * 50:,} stored detections": stored_plan(
                bench, images, images * 50
            ),
            f"The example's detector on {images:,} small images": from_images,
        }
        for job, plan in plans.items():
            cost = bench.visado(plan)
            report = (bench.run_folder / "reports" / "report.html").stat().st_size / 1e6
            print(
                f"| {job} | {cost.seconds:.1f} s | peak {cost.peak_mb:.0f} MB | report {report:.2f} MB | |",
                flush=True,
            )


JOBS = {
    job.__name__: job
    for job in (
        first_pass,
        classifier,
        new_export,
        two_models,
        whole_study,
        stored,
        study_size,
        start_up,
        scale,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "work", type=Path, help="a folder outside the checkout, with room for 15 GB of inputs"
    )
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--images", type=int, default=STUDY_IMAGES // 10)
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An editable install would compile itself on every run.
    bench = Bench(options.work.resolve(), options.images)
    print("| Job | visado | Baseline | Its time | Speed-up |\n|---|---|---|---|---|")
    for name in options.only:
        JOBS[name](bench)
