"""The stored results, and the table that docs/methods.md shows of them."""

import json
import re
from pathlib import Path

from benchmarks.false_passes.populations import POPULATIONS
from benchmarks.false_passes.simulation import cell_name

RESULTS = Path(__file__).with_name("results")
DOCS = Path(__file__).parents[2] / "docs" / "methods.md"
HEAD = "| Family | Worst figure and cell | Studies | False passes | Power | With `sequential` |\n"
LIMITS_HEAD = "| Figure | What the sample may miss | Studies | False passes |\n"


def save(family, outcomes, limits):
    population = POPULATIONS[family]
    easiest = cell_name(*population.easiest)
    figures = {
        name: _worst(cells)
        | {
            "gap": next(float(f"{cell.gap:.2g}") for cell in cells if cell.cell == easiest),
            "version": population.figures[name].version,
        }
        for name, cells in outcomes.items()
    }
    _update(family, figures=figures, limits=[{"figure": name, **_stored(cell)} for name, cell in limits])


def save_sequential(family, outcomes):
    figures = POPULATIONS[family].figures
    worst = {name: _worst(cells) | {"version": figures[name].version} for name, cells in outcomes.items()}
    _update(family, sequential=worst)


def _update(family, **parts):
    stored = load(family) | parts
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{family}.json").write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")


def _worst(cells):
    return _stored(max(cells, key=lambda cell: (cell.false_passes, cell.power)))


def _stored(outcome):
    return {key: value for key, value in outcome._asdict().items() if key != "gap"}


def load(family):
    path = RESULTS / f"{family}.json"
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {"figures": {}, "limits": []}


def documented():
    """The text of the page, with its two tables made from the stored results."""
    worst, limits = [], []
    for family in POPULATIONS:
        stored = load(family)
        if stored["figures"]:
            name, row = max(stored["figures"].items(), key=lambda figure: figure[1]["false_passes"])
            early = max((x["false_passes"] for x in stored.get("sequential", {}).values()), default=None)
            at_looks = "" if early is None else f"{early:.1%}"
            worst.append(f"| {family} | `{name}`: {_cells(row)} {row['power']:.0%} | {at_looks} |\n")
        limits += [f"| `{row['figure']}` | {_cells(row)}\n" for row in stored["limits"]]
    return _with_rows(_with_rows(DOCS.read_text(encoding="utf-8"), HEAD, worst), LIMITS_HEAD, limits)


def _cells(row):
    return f"{row['cell']} | {row['studies']:,} | {row['false_passes']:.1%} |"


def _with_rows(page, head, rows):
    table = head + "|---" * (head.count("|") - 1) + "|\n" + "".join(rows)
    return re.sub(re.escape(head) + r"(\|.*\n)*", lambda _: table, page)
