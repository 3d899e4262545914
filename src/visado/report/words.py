"""How verdicts, names and numbers are written, the same in every format."""

import math
import re
from collections.abc import Mapping

from visado.evidence.records import NO_ACCURACY, CaseFlow, Evidence, Experiment, Result, Term
from visado.exhibits.numbers import NO_VALUE, bounds, number
from visado.exhibits.parts import Cell, Interval, Table

NO_MODEL = "No model file was judged"
NO_LOCK = "The plan has no lock, so nothing here shows that its limits were set before the test."

# The verdict as a decision, and what stands behind it.
MEANING = {
    "PASS": ("This model may ship", "On the data below, it does what its release plan requires."),
    "FAIL": ("This model must not ship", "It falls short of what its release plan requires."),
    "INCONCLUSIVE": (
        "Not proven: do not ship yet",
        "The evidence does not show that this model meets every limit in its release plan.",
    ),
    "INCOMPLETE": (
        "Not fully measured: do not ship yet",
        "Part of the release plan was not measured, and what is not measured does not pass.",
    ),
}

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def meaning(evidence: Evidence) -> tuple[str, str]:
    if NO_ACCURACY in evidence.rests_on:
        return (
            "Its limits are met, but its accuracy was not judged",
            "This alone does not show that it may ship.",
        )
    return MEANING[evidence.verdict]


def fate(evidence: Evidence) -> str:
    return "released" if evidence.verdict == "PASS" and NO_ACCURACY not in evidence.rests_on else "judged"


def lock(evidence: Evidence) -> str:
    return evidence.lock.in_words if evidence.lock else NO_LOCK


def hashes(evidence: Evidence) -> str:
    """What ties a printed page to its run."""
    if (run := evidence.provenance) is None:
        return ""
    models = [f"Model {evidence.candidate.sha256[:12]}"] if evidence.candidate else []
    return " · ".join([*models, f"Plan {run.plan_sha256[:12]}", moment(run.started)])


def cases(flow: CaseFlow) -> str:
    """Groups are counted over the ungradable images too."""
    judged = flow.analysed + flow.ungradable
    said = f"{judged:,} images of {judged + flow.unread:,}," if flow.unread else counted(judged, "image")
    said += "" if flow.groups is None else f" from {counted(flow.groups, flow.group_noun)}"
    return said.rstrip(",") + (f", with {flow.ungradable:,} ungradable" if flow.ungradable else "")


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def interval_levels(evidence: Evidence) -> str:
    """Of its intervals. Under `sequential`, each dataset has its own."""
    used = {flow.confidence for flow in evidence.datasets if flow.confidence or flow.role != "training"}
    used |= {result.confidence for result in evidence.gates if not result.exact}
    return " or ".join(map(percent, sorted({level or evidence.confidence for level in used or [None]})))


def setting(experiment: Experiment) -> str:
    named = (("dataset", experiment.dataset), ("rule", experiment.rule))
    return " · ".join(f"{key} {name}" for key, name in named if name)


def spelled_out(table: Table, glossary: Mapping[str, Term]) -> Table:
    """With labels for the figures that head its columns or name its rows. CSV files keep the names."""

    def spell(name: Cell) -> Cell:
        return glossary[name].label if isinstance(name, str) and name in glossary else name

    if table.matrix:
        return table
    rows = (
        [[spell(row[0]), *row[1:]] for row in table.rows] if table.columns[:1] == ["figure"] else table.rows
    )
    return table.model_copy(update={"columns": list(map(spell, table.columns)), "rows": rows})


def whole(value: float) -> str:
    return "under 1" if 0 < value < 0.5 else number(round(value))


def per_thousand(cost: Interval) -> tuple[str, str]:
    """In whole cases. The bounds are rounded outwards."""
    if cost.estimate is None or cost.low is None or cost.high is None:
        return NO_VALUE if cost.estimate is None else whole(cost.estimate), ""
    low, high = math.floor(round(cost.low, 6)), math.ceil(round(cost.high, 6))
    return whole(cost.estimate), f"({low:,}\N{EN DASH}{high:,})"


def printable(text: str) -> str:
    """Replace what XML and UTF-8 cannot hold, and returns, which reading a file back would change."""
    return _UNPRINTABLE.sub("\ufffd", text)


def clip(text: str, length: int) -> str:
    """Shorten in the middle, since long names tend to differ at their ends."""
    if len(text) <= length:
        return text
    tail = length // 3
    return f"{text[: length - tail - 1]}…{text[-tail:]}"


def counted(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def moment(iso: str) -> str:
    return iso.replace("T", " ", 1).replace("+00:00", " UTC")


def exactly(value: float) -> str:
    """A limit or a threshold, which rounding would turn into another."""
    return repr(value).removesuffix(".0")


def cell_text(value: Cell) -> tuple[str, str]:
    """A table cell's text, and its interval if it has one."""
    if isinstance(value, Interval):
        return number(value.estimate), bounds(value)
    if isinstance(value, bool):
        return "yes" if value else "no", ""
    return clip(value, 400) if isinstance(value, str) else number(value), ""


def limits(result: Result) -> list[float]:
    return [value for value in (result.min, result.max) if value is not None]


def limit(result: Result) -> str:
    signs = (("≥", result.min), ("≤", result.max))
    return ", ".join(
        f"{sign}\N{NO-BREAK SPACE}{exactly(value)}" for sign, value in signs if value is not None
    )


def measured(result: Result) -> tuple[str, str]:
    """A gate entry's value, and its interval if it has one."""
    if result.at_floor:
        return "at floor", ""
    if result.estimate is None:
        return "not measured" if result.status == "INCOMPLETE" else NO_VALUE, ""
    if result.exact and result.estimate.is_integer():
        return number(int(result.estimate)), ""
    return number(result.estimate, limits(result)), bounds(result, limits(result))


def outcome(result: Result) -> str:
    """The status, except that a tau at floor is left out, unless that leaves nothing to judge."""
    return "NOT JUDGED" if result.is_left_out else result.status
