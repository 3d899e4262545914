"""As many images as the study had, where most of them need not be run."""

import os

import workloads
from bench import STUDY_IMAGES, row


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


JOBS = [study_size]
