"""How many cases would turn an inconclusive figure into a verdict."""

import math

import numpy as np
from scipy import special

from visado.stats.estimate import Estimate, tail, z_score
from visado.stats.proportions import clopper_pearson

POWER = 0.8
MOST_CASES = 100_000  # A model that needs more sits at its limit.
# Past this many expected misses the normal approximation is within a few percent of the exact search.
MAX_EXACT_MISSES = 200


def cases_to_settle(
    estimate: Estimate, limit: float, cases: int, confidence: float, proportion: bool
) -> int | None:
    """About how many cases in all would put the interval on the estimate's side of the limit.

    None when no number would: the estimate is undefined, or as good as on the limit.
    """
    value = estimate.value
    bound = estimate.low if value > limit else estimate.high
    if math.isnan(value) or math.isnan(bound) or cases == 0 or math.isclose(value, limit, abs_tol=1e-12):
        return None
    if proportion and 0 < limit < 1:
        needed = cases_for_share(value, limit, value > limit, confidence, POWER)
        needed *= _design_effect(estimate, cases, confidence)
    else:
        needed = cases * ((value - bound) / (value - limit)) ** 2
    return None if needed > max(MOST_CASES, 10 * cases) else max(cases + 1, math.ceil(needed))


def power_margin(margin: float, confidence: float, power: float) -> float:
    """How far inside its limit a figure must truly be, for an interval with this margin to clear it."""
    return margin * (1 + float(special.ndtri(power)) / z_score(confidence))


def cases_for_share(share: float, limit: float, is_floor: bool, confidence: float, power: float) -> float:
    """The size from which an exact test shows, with this power, that a proportion is inside its limit."""
    missed, allowed = (1 - share, 1 - limit) if is_floor else (share, limit)
    if not missed < allowed < 1:
        return 1 if allowed >= 1 else math.inf
    gap = allowed - missed
    spread = z_score(confidence) * math.sqrt(allowed * (1 - allowed))
    spread += special.ndtri(power) * math.sqrt(missed * (1 - missed))
    approximate = float((spread / gap) ** 2 + 2 / gap)
    if approximate * allowed > MAX_EXACT_MISSES:
        return approximate
    # Power is a sawtooth: it is lowest just before each size at which one more miss is tolerated.
    misses = np.arange(int(2 * approximate * allowed) + 10)
    sizes = np.ceil(special.bdtrin(misses, tail(confidence), allowed)).astype(np.int64)
    weak = misses[1:][special.bdtr(misses[:-1], sizes[1:] - 1, missed) < power]
    return float(sizes[weak.max(initial=0)])


def _design_effect(estimate: Estimate, cases: int, confidence: float) -> float:
    """How many of these cases are worth one independent case, going by the width of the interval."""
    smallest, largest = 1.0, float(cases)
    for _ in range(20):
        effect = math.sqrt(smallest * largest)
        exact = clopper_pearson(estimate.value * cases / effect, cases / effect, confidence)
        if exact.high - exact.low < estimate.high - estimate.low:
            smallest = effect
        else:
            largest = effect
    return round(smallest, 2)
