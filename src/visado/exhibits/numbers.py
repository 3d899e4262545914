"""How numbers are written, the same in every sentence, table and format."""

import math
from collections.abc import Iterable, Mapping

from visado.exhibits.parts import Interval

NO_VALUE = "undefined"


def number(value: float | None, apart_from: Iterable[float] = ()) -> str:
    """Three decimals or so, and more where rounding would land on a perfect 1 or across a limit."""
    if value is None or not math.isfinite(value):
        return NO_VALUE
    size = abs(value)
    if isinstance(value, int) or (2 <= size < 1e15 and value == int(value)):
        return f"{int(value):,}"
    if size == 0:
        return "0.000"
    if size < 1e-6 or size >= 1e15:
        kind, digits = "g", 2
    elif size < 0.001:
        kind, digits = "f", 1 - math.floor(math.log10(size))
    else:
        kind, digits = "f", 3 - (size >= 10) - (size >= 100) - (size >= 1000)
    landmarks = [1.0, *apart_from]
    while digits < 9 and _crosses(value, float(f"{value:.{digits}{kind}}"), landmarks):
        digits += 1
    return f"{value:,.{digits}{kind}}"


def _crosses(value: float, rounded: float, landmarks: list[float]) -> bool:
    low, high = (value, rounded) if value < rounded else (rounded, value)
    return low < high and any(low <= mark <= high for mark in landmarks)


def bounds(interval: Interval, apart_from: Iterable[float] = (), dash: str = "\N{EN DASH}") -> str:
    if interval.low is None and interval.high is None:
        return ""
    ends = (interval.low, interval.high)
    low, high = ("unbounded" if end is None else number(end, apart_from) for end in ends)
    return f"({low}{' to ' if '-' in low + high or None in ends else dash}{high})"


def describe_tau(tau: float | Mapping[str, float]) -> str:
    if isinstance(tau, Mapping):
        return ", ".join(f"{name} {value:.4g}" for name, value in tau.items())
    return f"{tau:g}"
