"""The `visado` command."""

import argparse
import sys
from collections.abc import Sequence

from visado import __version__
from visado.commands import schema, verify
from visado.errors import VisadoError

USAGE_ERROR = 4  # As in pytest, so that it is never taken for a verdict.


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="visado", description="Release gate for ONNX vision models. To run a plan, use pytest."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (verify, schema):
        command = commands.add_parser(
            module.__name__.rpartition(".")[2], help=module.__doc__, description=module.__doc__
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    options = parser.parse_args(arguments)
    try:
        return options.run(options)
    except VisadoError as error:
        print(f"visado: {error}", file=sys.stderr)
        return USAGE_ERROR
