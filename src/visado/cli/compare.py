"""Judge a new export against the old one on unlabelled images, without a plan."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from visado import api
from visado.drafting.settings import ModelFlags, add_model_arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD", help="the model that you trust")
    parser.add_argument("new", type=Path, metavar="NEW", help="the model to judge")
    parser.add_argument("--images", type=Path, required=True, metavar="DIR", help="read to any depth")
    parser.add_argument(
        "--max-flip-rate",
        type=float,
        default=api.MAX_FLIP_RATE,
        metavar="X",
        help="the share of decisions that may change (default: %(default)s)",
    )
    parser.add_argument(
        "--max-score-diff",
        type=float,
        metavar="X",
        help="how far any score may move (default: 0.1 for a detector, no limit for a classifier)",
    )
    parser.add_argument(
        "--reports", type=Path, metavar="DIR", help="where the report goes (default: reports)"
    )
    parser.add_argument("--cache", type=Path, metavar="DIR", help="where outputs are kept (default: .visado)")
    add_model_arguments(parser)


def run(options: Namespace) -> int:
    evidence = api.compare(
        options.old,
        options.new,
        options.images,
        max_flip_rate=options.max_flip_rate,
        max_score_diff=options.max_score_diff,
        reports=options.reports,
        cache=options.cache,
        **asdict(ModelFlags.of(options)),
    )
    return 0 if evidence.verdict == "PASS" else 1
