"""Give the number of cases that a plan's limits need, before the study is run."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from visado.errors import VisadoError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("plan", nargs="?", type=Path, default=Path("thresholds.toml"), metavar="PLAN")
    parser.add_argument(
        "--expect",
        action="append",
        default=[],
        metavar="FIGURE=X",
        help="the model's true performance, such as sensitivity=0.978; give it once for each figure",
    )
    parser.add_argument("--prevalence", type=float, metavar="X", help="the share of positives in the study")
    parser.add_argument("--power", type=float, default=0.8, metavar="X", help="default: %(default)s")
    parser.add_argument("--pilot", type=Path, metavar="FILE", help="an evidence.zip of the same plan")


def run(options: Namespace) -> int:
    from visado.drafting.sizing import Study, sizes_in_words
    from visado.session.opening import open_plan_alone, read_archive

    for name, low in (("prevalence", 0), ("power", 0.5)):
        if (value := getattr(options, name)) is not None and not (0 < value < 1 and value >= low):
            raise VisadoError(f"--{name} is a share between {low} and 1, not {value:g}")
    plan = open_plan_alone(options.plan, with_data=False)
    pilot = read_archive(options.pilot, "--pilot").evidence if options.pilot else None
    study = Study(dict(map(_expectation, options.expect)), options.prevalence, options.power, pilot)
    print(*sizes_in_words(plan, study), sep="\n")
    return 0


def _expectation(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise VisadoError(
            f"--expect takes a figure and a number, as in sensitivity=0.978, not {text!r}"
        ) from None
