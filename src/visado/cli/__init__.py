"""The `visado` command."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

from visado.api import USAGE_ERROR
from visado.cli import compare, figures, init, lock, run, schema, size, verify
from visado.errors import VisadoError
from visado.versions import release

INTERRUPT_STATUS = 2  # As in pytest.
COMMANDS = {
    module.__name__.rpartition(".")[2]: module
    for module in (run, init, size, lock, compare, verify, figures, schema)
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse would exit with 2, which to pytest means an interrupt."""
        self.exit(USAGE_ERROR, f"{self.prog}: {message}\nSee {self.prog} --help.\n")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser(prog="visado", description="Release gate for ONNX vision models.")
    parser.add_argument("--version", action="version", version=release())
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    options = parser.parse_args(arguments)
    try:
        return options.run(options)
    except VisadoError as error:
        print(f"visado: {error}", file=sys.stderr)
        return USAGE_ERROR
    except KeyboardInterrupt:
        return INTERRUPT_STATUS
