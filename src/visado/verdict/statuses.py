"""From bounds and limits to statuses, and from those to the verdict. Every archive is held to these rules."""

import math
from collections.abc import Iterable
from typing import get_args

from visado.evidence.records import Result, Status


def status_of(result: Result) -> Status:
    """By its numbers alone."""
    if result.estimate is None:
        return "INCOMPLETE" if result.best_case else "INCONCLUSIVE"
    low, high = or_else(result.low, -math.inf), or_else(result.high, math.inf)
    if result.exact or result.gate_on == "estimate":
        low = high = result.estimate
    floor, ceiling = or_else(result.min, -math.inf), or_else(result.max, math.inf)
    if result.best_case:
        return "FAIL" if high < floor else "INCOMPLETE"
    if high < floor or low > ceiling:
        return "FAIL"
    return "PASS" if floor <= low and high <= ceiling else "INCONCLUSIVE"


def doubted_status(result: Result) -> Status:
    status = status_of(result)
    return "INCONCLUSIVE" if status == "PASS" and result.doubt else status


def worst_status(statuses: Iterable[Status]) -> Status:
    present = set(statuses)
    return next((status for status in get_args(Status) if status in present), "INCOMPLETE")


def or_else(value: float | None, default: float) -> float:
    return default if value is None else value
