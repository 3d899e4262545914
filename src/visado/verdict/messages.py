"""The sentences that say why an entry has its status."""

from collections import Counter

from visado.checks.check import CONTRACT
from visado.evidence.records import Result, Status
from visado.exhibits.numbers import bounds, number
from visado.stats.metric import in_full


def entry_name(result: Result) -> str:
    return f"{result.gate}: {result.name}"


def _opening(result: Result) -> str:
    if result.among is None:
        return entry_name(result)
    return f"{result.gate}: for {result.among}, {in_full(result.metric)}"


def nearest_limit(result: Result) -> float:
    limits = [limit for limit in (result.min, result.max) if limit is not None]
    return min(limits, key=lambda limit: abs(limit - (result.estimate or 0)))


def explain(result: Result, confidence: float) -> str:
    if result.at_floor:
        return f"{_opening(result)} is at floor: {result.doubt or 'it is left out, and proves no stability'}"
    if result.best_case and result.status != "FAIL":
        return f"{_opening(result)} was not measured: the run was cut short"
    if result.estimate is None:
        return f"{_opening(result)} is undefined, so it cannot pass"
    if result.metric == CONTRACT and result.doubt is None:
        failed = f"fails {result.estimate:g} of" if result.estimate else "passes all"
        return f"{result.gate}: the model {failed} its sanity checks ({CONTRACT})"
    limit = nearest_limit(result)
    is_floor = _is_floor(result, limit)
    named = f"the {'floor' if is_floor else 'ceiling'} {limit:g}"
    said = f"{_opening(result)} {_value(result, limit, confidence)}"
    if result.status == "FAIL":
        certain = ", even if every remaining image is right" if result.best_case else ""
        return f"{said} is {'below' if is_floor else 'above'} {named}{certain}"
    if result.status == "PASS":
        return f"{said} meets {named}"
    if result.doubt:
        return f"{said} does not prove {named}: {result.doubt}"
    return f"{said} straddles {named}; {_what_would_settle(result)}"


def shortfall(result: Result) -> str:
    """What the report says beside the figure, its interval and its limit."""
    if result.status == "PASS" or result.at_floor:
        return result.doubt or ""
    if result.best_case and result.status != "FAIL":
        return "The run was cut short."
    if result.estimate is None:
        return "It is undefined, so it cannot pass."
    limit = nearest_limit(result)
    is_floor = _is_floor(result, limit)
    past = f"{'below the floor' if is_floor else 'above the ceiling'} of {limit:g}"
    if result.status == "FAIL":
        gap = abs(result.estimate - limit)
        certain = ", even if every remaining image is right" if result.best_case else ""
        return f"It is {number(int(gap) if result.exact and gap.is_integer() else gap)} {past}{certain}."
    if result.doubt:
        return f"It does not prove its limit: {result.doubt}."
    bound = result.low if is_floor else result.high
    reach = "reaches" if bound is None else f"reaches {number(abs(bound - limit))}"
    return f"Its interval {reach} {past}; {_what_would_settle(result)}."


def with_detail(result: Result, requirement: str | None = None) -> str:
    return "\n  ".join(filter(None, (result.message, result.detail, requirement)))


def summarise(verdict: Status, results: list[Result], problems: list[str]) -> str:
    counts = Counter(result.status for result in results)
    words: dict[Status, str] = {
        "FAIL": "not met",
        "INCOMPLETE": "not measured",
        "INCONCLUSIVE": "not proven",
        "PASS": "met",
    }
    if verdict == "PASS":
        return f"Every limit is met ({len(results)} of {len(results)})."
    tally = ", ".join(f"{counts[status]} {word}" for status, word in words.items() if counts[status])
    return " ".join([f"Of {len(results)} limit{'' if len(results) == 1 else 's'}: {tally}.", *problems[:1]])


def _is_floor(result: Result, limit: float) -> bool:
    return limit == result.min and (limit != result.max or (result.estimate or 0) < limit)


def _what_would_settle(result: Result) -> str:
    noun = result.support.noun if result.support else "cases"
    if result.more_cases is not None:
        return f"about {result.more_cases:,} more {noun} would settle it"
    if result.low is None or result.high is None:
        return f"there are too few {noun} to bound it"
    return f"the model sits at its limit, and more {noun} would hardly settle it"


def _value(result: Result, limit: float, confidence: float) -> str:
    if result.exact:
        value = result.estimate or 0.0
        return number(int(value) if value.is_integer() else value, [limit])
    interval = bounds(result, [limit], "-").strip("()") or "unbounded"
    return f"{number(result.estimate, [limit])} ({confidence * 100:g}% CI {interval})"
