"""Run the plan with the pytest of visado's own environment. Every argument is pytest's."""

import os
import subprocess
import sys
from argparse import REMAINDER, ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.prefix_chars = "\0"  # So that argparse takes no argument for an option of its own.
    parser.add_argument("arguments", nargs=REMAINDER)


def run(options: Namespace) -> int:
    # -P keeps the current folder off the import path, as the `pytest` command does.
    command = [sys.executable, "-P", "-m", "pytest", "-p", "visado.cli.plan_required", *options.arguments]
    if os.name == "posix":  # pytest takes this process's place, so signals reach it.
        os.execv(sys.executable, command)
    return subprocess.call(command)
