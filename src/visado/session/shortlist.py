"""Several new files, each judged in a run of its own, side by side."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from visado.errors import PlanError, VisadoError
from visado.evidence.records import Evidence
from visado.exhibits import display
from visado.exhibits.parts import Cell, Exhibits, Table
from visado.report.shortlist_page import shortlist_files
from visado.session.folder import Reports
from visado.verdict.statuses import worst_status

SHORTLIST_FILES = ("report.html", "summary.md", "junit.xml", "verdict.json")
OWN_REPORTS = "files"
FIGURES = {
    "median_ms": "median ms",
    "slowdown": "slowdown",
    "flip_rate": "flip rate",
    "max_score_diff": "max score diff",
    "box_iou": "box IoU",
}


def judge_each(
    old: Path, new: Sequence[Path], folder: Reports, judge: Callable[[Path, Path], Evidence]
) -> tuple[Evidence, dict[str, Evidence]]:
    """`judge` takes a file and the folder for its reports. A file that it refuses is INCOMPLETE."""
    paths = _names(new)
    folders = _folders(list(paths))
    folder.begin(SHORTLIST_FILES)
    for earlier in folder.path.glob(f"{OWN_REPORTS}/[0-9]*-*/"):
        Reports(earlier, [old, *new]).retire()
    judged, refusals = {}, {}
    for name, path in paths.items():
        try:
            judged[name] = judge(path, folder.path / folders[name])
        except VisadoError as error:
            judged[name], refusals[name] = Evidence(verdict="INCOMPLETE", summary=error.public), error
    if len(refusals) == len(paths):  # The fault is in the command, not in one file.
        raise next(iter(refusals.values()))
    for name, refusal in refusals.items():
        print(f"visado: {name}: {refusal}", file=sys.stderr)
    overall = _together(old.name, judged)
    files = shortlist_files(overall, judged, folders) | {"verdict.json": overall.model_dump_json(indent=1)}
    folder.publish(files, finished=True)
    return overall, judged


def _names(paths: Sequence[Path]) -> dict[str, Path]:
    """Each file's name, with as many of its folders as tell it from the others."""
    parts = [path.absolute().parts for path in paths]
    named = {}
    for path, own in zip(paths, parts, strict=True):
        if parts.count(own) > 1:
            raise PlanError(f"{path} is given twice")
        depth = next(
            n for n in range(1, len(own) + 1) if [other[-n:] for other in parts].count(own[-n:]) == 1
        )
        named[Path(*own[-depth:]).as_posix()] = path
    return named


def _folders(names: Sequence[str]) -> dict[str, str]:
    """Numbered, since two names may differ only in what a file system ignores."""
    slugs = (re.sub(r"[^A-Za-z0-9_.-]+", "-", name)[-80:] for name in names)
    return {
        name: f"{OWN_REPORTS}/{at}-{slug}"
        for at, (name, slug) in enumerate(zip(names, slugs, strict=True), 1)
    }


def _together(old: str, judged: Mapping[str, Evidence]) -> Evidence:
    """Its verdict is the worst of theirs, and its overview holds the table."""
    counts = Counter(evidence.verdict for evidence in judged.values())
    return Evidence(
        verdict=worst_status(counts),
        summary=f"Of {len(judged)} files: {', '.join(f'{n} {status}' for status, n in counts.items())}.",
        title=f"{len(judged)} files against {old}",
        overview=Exhibits(tables=[_table(old, judged)]),
    )


def _table(old: str, judged: Mapping[str, Evidence]) -> Table:
    rows = []
    for name, evidence in judged.items():
        row: dict[str, Cell] = {"file": name, "verdict": evidence.verdict}
        row["size MB"] = evidence.candidate.size_mb if evidence.candidate else ""
        found = {figure.metric: figure for part in evidence.experiments for figure in part.figures}
        rows.append(
            row | {title: display.cell(found[x]) if x in found else "" for x, title in FIGURES.items()}
        )
    filled = [{key: value for key, value in row.items() if any(x[key] != "" for x in rows)} for row in rows]
    note = f"Slowdown is a file's time over that of {old}, timed in alternation on this machine."
    return display.records_table("The files", filled, note)
