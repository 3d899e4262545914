"""Print the JSON Schema of a plan, for editors."""

import json
from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run(options: Namespace) -> int:
    from visado.cli.json_schema import plan_schema

    print(json.dumps(plan_schema(), indent=1))
    return 0
