"""How verdicts, names and numbers are written, the same in every format."""

import re

from visado.evidence.records import NO_ACCURACY, Evidence, Result
from visado.exhibits.numbers import UNDEFINED, bounds, number
from visado.exhibits.parts import Cell, Interval

NO_MODEL = "No model file was judged"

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


def printable(text: str) -> str:
    """Replace what XML and UTF-8 cannot hold, and returns, which reading a file back would change."""
    return _UNPRINTABLE.sub("\ufffd", text)


def clip(text: str, length: int) -> str:
    """Shorten in the middle, since long names tend to differ at their ends."""
    if len(text) <= length:
        return text
    tail = length // 3
    return f"{text[: length - tail - 1]}…{text[-tail:]}"


def count(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def moment(iso: str) -> str:
    return iso.replace("T", " ", 1).replace("+00:00", " UTC")


def exactly(value: float) -> str:
    """A limit or a threshold, which rounding would turn into another."""
    return repr(value).removesuffix(".0")


def cell(value: Cell) -> tuple[str, str]:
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
        return "not measured" if result.status == "INCOMPLETE" else UNDEFINED, ""
    if result.exact and result.estimate.is_integer():
        return number(int(result.estimate)), ""
    return number(result.estimate, limits(result)), bounds(result, limits(result))


def outcome(result: Result) -> str:
    """The status, except that a tau at floor is left out, unless that leaves nothing to judge."""
    return "NOT JUDGED" if result.is_left_out else result.status
