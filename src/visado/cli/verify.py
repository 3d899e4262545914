"""Check an evidence archive, and recompute its figures and verdict."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from visado import api
from visado.errors import VisadoError
from visado.versions import release


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "archive", nargs="?", type=Path, default=Path("reports/evidence.zip"), help="default: %(default)s"
    )
    parser.add_argument("--model", type=Path, metavar="FILE", help="confirm that this file is the one judged")


def run(options: Namespace) -> int:
    try:
        evidence = api.verify(options.archive, options.model)
    except VisadoError as error:
        print(error, f"{options.archive} could not be verified.", sep="\n")
        return 1
    summary = f" {evidence.summary}"
    if evidence.provenance and evidence.provenance.visado != release():
        print("It is from another release, so its wording, tables and charts are checked by checksum only.")
        summary = ""
    if options.model:
        print(f"{options.model} is the file that was judged.")
    print(f"{options.archive} is consistent. Its verdict is {evidence.verdict}.{summary}")
    return 0
