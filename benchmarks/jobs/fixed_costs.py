"""What a run costs when no model is run."""

import shutil
import statistics
import sys

import workloads
from bench import SCRIPTS, STUDY_IMAGES, row

IMPORTS = "import pandas, sklearn.metrics, matplotlib.pyplot"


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


def start_up(bench):
    """pytest in a project with no plan."""
    shutil.rmtree(bench.run_folder, ignore_errors=True)
    variants = [(), ("-p", "no:visado")]
    pairs = [[bench.time(SCRIPTS / "pytest", *v, codes=(5,)).seconds for v in variants] for _ in range(41)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    row(f"Start-up with no plan ({(ours - theirs) * 1000:+.0f} ms)", ours, "Without the plugin", theirs)


JOBS = [stored, start_up]
