"""Measure the named families, store their results, and rewrite the table in docs/methods.md.

With no family, only the table is rewritten. Exits 1 if a cell is above the target by more than chance.
"""

import argparse
import sys

from threadpoolctl import threadpool_limits

from benchmarks.false_passes import table
from benchmarks.false_passes.populations import POPULATIONS
from benchmarks.false_passes.simulation import allowed, measure, measure_limits


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.false_passes", description=__doc__)
    parser.add_argument("families", nargs="*", help=f"any of {', '.join(POPULATIONS)}, or all")
    parser.add_argument("--studies", type=int, help="for each cell (default: the family's own number)")
    parser.add_argument("--sequential", action="store_true", help="measure runs that may stop early")
    parser.add_argument("--no-docs", action="store_true", help="leave docs/methods.md as it is")
    options = parser.parse_args()
    if unknown := set(options.families) - {*POPULATIONS, "all"}:
        parser.error(f"no family is called {min(unknown)}")
    too_high = False
    for family in POPULATIONS if "all" in options.families else options.families:
        if options.sequential and not POPULATIONS[family].can_end_early:
            continue
        with threadpool_limits(1):
            studies = options.studies or POPULATIONS[family].studies
            outcomes = measure(family, studies, options.sequential)
            if options.sequential:
                table.save_sequential(family, outcomes)
            else:
                table.save(family, outcomes, measure_limits(family, studies))
        for name, cells in outcomes.items():
            for cell in cells:
                if cell.false_passes > allowed(cell.studies):
                    too_high = True
                    print(f"{family}: {name} has {cell.false_passes:.1%} false passes in {cell.cell}")
        print(f"{family}: measured {len(outcomes)} figures", flush=True)
    if not options.no_docs:
        table.DOCS.write_text(table.documented(), encoding="utf-8")
    return int(too_high)


if __name__ == "__main__":
    sys.exit(main())
