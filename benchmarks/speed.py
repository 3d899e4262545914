"""Times visado beside its baselines, through the commands that users type, and prints a Markdown table.

Every time is the wall time of a whole command, start-up, report and archive included.
"""

import argparse
import importlib
import os
import pkgutil
from pathlib import Path

import jobs
from bench import STUDY_IMAGES, Bench

JOBS = {
    job.__name__: job
    for module in pkgutil.iter_modules(jobs.__path__)
    for job in importlib.import_module(f"jobs.{module.name}").JOBS
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "work", type=Path, help="a folder outside the checkout, with room for 15 GB of inputs"
    )
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--images", type=int, default=STUDY_IMAGES // 10)
    parser.add_argument("--scratch", type=Path, help="where the commands run (default: the work folder)")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An editable install would compile itself on every run.
    bench = Bench(options.work.resolve(), options.images, (options.scratch or options.work).resolve())
    print("| Job | visado | Baseline | Its time | Speed-up |\n|---|---|---|---|---|")
    for name in options.only:
        JOBS[name](bench)
