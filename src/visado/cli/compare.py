"""Judge new exports against the old one, or against their source, on unlabelled images, without a plan."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from visado import api
from visado.drafting.settings import ModelFlags, add_model_arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "old", type=Path, metavar="OLD", help="the model that you trust: a file, or source.py:load"
    )
    parser.add_argument("new", type=Path, nargs="+", metavar="NEW", help="the models to judge")
    parser.add_argument("--images", type=Path, required=True, metavar="DIR", help="read to any depth")
    parser.add_argument("--bit-depth", type=int, metavar="N", help="how many bits the 16-bit images use")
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
        "--min-box-iou",
        type=float,
        metavar="X",
        help="how well a detector's boxes must overlap the old ones, on average (default: 0.9)",
    )
    parser.add_argument("--sequential", action="store_true", help="stop once every limit is decided")
    parser.add_argument(
        "--reports", type=Path, metavar="DIR", help="where the report goes (default: reports)"
    )
    parser.add_argument("--cache", type=Path, metavar="DIR", help="where outputs are kept (default: .visado)")
    add_model_arguments(parser)


def run(options: Namespace) -> int:
    names = ("max_flip_rate", "max_score_diff", "min_box_iou", "sequential", "bit_depth", "reports", "cache")
    keys = {name: getattr(options, name) for name in names} | asdict(ModelFlags.of(options))
    if len(options.new) == 1:
        return int(api.compare(options.old, options.new[0], options.images, **keys).verdict != "PASS")

    from visado.report.shortlist_page import terminal_lines

    overall, _ = api.compare_several(options.old, options.new, options.images, **keys)
    report = Path(options.reports or "reports", "report.html").absolute()
    print("", *terminal_lines(overall), f"Report: {report}", sep="\n")
    print(f"visado: {overall.verdict}. {overall.summary}")
    return int(overall.verdict != "PASS")
