"""As many images as the study had, where most of them need not be run."""

import json
import os
import statistics
import sys

import numpy as np
import pandas as pd
import workloads
from bench import SCRIPTS, STUDY_IMAGES, row


def evict(folder):
    """Drop the files from the page cache, so that the next run reads them from the disk."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def all_pngs(bench):
    return workloads.more_pngs(bench.work / f"fundus-{STUDY_IMAGES}", bench.pngs(), STUDY_IMAGES)


def study_size(bench):
    """An unchanged rerun, and early refusal. At tau 1 the model finds nothing."""
    plan = bench.screening_plan(folder := all_pngs(bench), tau=1.0)
    full = bench.visado(plan).seconds
    evict(folder)
    rerun = statistics.median(bench.visado(plan, cold=False).seconds for _ in range(3))
    row(f"Unchanged rerun, {STUDY_IMAGES} images", rerun, "The first run", full)
    row(f"Refusal under `-x`, {STUDY_IMAGES} images", bench.visado(plan, "-x").seconds, "The full run", full)


def good_plan(bench):
    """Labels that agree with the model's decisions on 99% of the images, of which half are flagged."""
    bench.visado(bench.screening_plan(bench.pngs()))
    rows = pd.read_csv(bench.run_folder / "reports/private/predictions.csv").sort_values("id")
    top = rows.filter(like="score: ").max(axis=1)
    plan = bench.screening_plan(all_pngs(bench), tau=float(top.median()), sequential=True)
    table = pd.read_csv(labels := plan["datasets"]["eyes"]["labels"])
    is_flagged = np.resize(top >= top.median(), len(table))
    table["grade"] = (is_flagged ^ (np.random.default_rng(0).random(len(table)) < 0.01)).astype(int)
    table.to_csv(labels, index=False)
    plan["gates"]["screening"]["min"] = {"sensitivity": 0.9, "specificity": 0.9}
    return plan


def sequential(bench):
    """A sound export, a clearly good model and a clearly bad one."""
    loop = bench.baseline("plain", bench.detector(), bench.pngs()) * STUDY_IMAGES / bench.images

    def timed(what, wanted, plan, loops=1, **how):
        ours = bench.visado(plan, **how).seconds
        verdict = json.loads((bench.run_folder / "reports" / "verdict.json").read_text())
        assert verdict["verdict"] == wanted, verdict["summary"]
        job = f"Sequential, {what}: {verdict['datasets'][0]['read']} of {STUDY_IMAGES} images"
        row(job, ours, "Plain loop" if loops == 1 else "Two plain loops", loops * loop)

    timed("a good model", "PASS", good_plan(bench))
    bad = bench.screening_plan(all_pngs(bench), sequential=True, tau=1.0)
    timed("a bad model", "FAIL", bad)
    timed(
        "a bad model, Python API",
        "FAIL",
        bad,
        command=(sys.executable, "-c", "import visado.api as a; a.run()"),
    )
    compare = ("compare", bench.detector(), bench.new_detector(), "--images", all_pngs(bench), "--sequential")
    timed("`visado compare`", "PASS", bad, 2, command=(SCRIPTS / "visado", *compare, "--resize", "stretch"))


JOBS = [study_size, sequential]
