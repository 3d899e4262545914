"""Record what judges a model, and the test cases, in a file to commit before the test is run."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from visado.errors import PlanError, VisadoError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("plan", nargs="?", type=Path, default=Path("thresholds.toml"), metavar="PLAN")
    parser.add_argument("--again", action="store_true", help="replace a lock that differs; reports say so")


def run(options: Namespace) -> int:
    from visado.checks.planning import needs_of
    from visado.evidence.runner import Runner
    from visado.session.folder import write_whole
    from visado.session.opening import open_plan_alone
    from visado.session.prespecification import lock_differences, lock_file, make_lock, read_lock
    from visado.session.provenance import model_files

    plan, target = open_plan_alone(options.plan), lock_file(options.plan)
    earlier = read_lock(target)
    runner = Runner(plan, needs_of(plan), Path(".visado").resolve(), sys.stderr)
    lock = make_lock(runner, model_files(plan), earlier)
    if earlier and not options.again:
        if differences := list(lock_differences(earlier, lock, plan)):
            fix = "Undo that, or replace the lock with --again."
            raise PlanError("\n  ".join([f"{options.plan} differs from {target}:", *differences, fix]))
        print(f"{options.plan} matches {target}.")
        return 0
    try:
        write_whole(target, lock.model_dump_json(indent=1) + "\n")
    except OSError as error:
        raise VisadoError(f"cannot write {target}: {error.strerror}") from None
    print(f"Wrote {target}. Commit it before you run the test: a run that differs from it cannot pass.")
    return 0
