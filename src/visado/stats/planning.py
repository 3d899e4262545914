"""How many cases would turn an inconclusive figure into a verdict."""

import math

import numpy as np
from scipy import special

from visado.stats.estimate import Estimate, tail, z_score
from visado.stats.proportions import clopper_pearson

POWER = 0.8
# Past this many expected misses the normal approximation is within a few percent of the exact search.
MAX_EXACT_MISSES = 200


def cases_to_settle(
    estimate: Estimate, limit: float, cases: int, confidence: float, proportion: bool
) -> int | None:
    """About how many cases in all would put the interval on the estimate's side of the limit.

    None when no number would: the estimate is on the limit, or undefined.
    """
    value = estimate.value
    bound = estimate.low if value > limit else estimate.high
    if math.isnan(value) or math.isnan(bound) or cases == 0 or math.isclose(value, limit, abs_tol=1e-12):
        return None
    if proportion and 0 < limit < 1:
        missed, allowed = (1 - value, 1 - limit) if value > limit else (value, limit)
        needed = _binomial_cases(missed, allowed, confidence) * _design_effect(estimate, cases, confidence)
    else:
        needed = cases * ((value - bound) / (value - limit)) ** 2
    return max(cases + 1, math.ceil(needed))


def _binomial_cases(missed: float, allowed: float, confidence: float) -> float:
    """The size from which an exact test shows, with `POWER`, that a miss rate is below the allowed one."""
    gap = allowed - missed
    spread = z_score(confidence) * math.sqrt(allowed * (1 - allowed))
    spread += special.ndtri(POWER) * math.sqrt(missed * (1 - missed))
    approximate = float((spread / gap) ** 2 + 2 / gap)
    if approximate * allowed > MAX_EXACT_MISSES:
        return approximate
    # Power is a sawtooth: it is lowest just before each size at which one more miss is tolerated.
    misses = np.arange(int(2 * approximate * allowed) + 10)
    sizes = np.ceil(special.bdtrin(misses, tail(confidence), allowed)).astype(np.int64)
    weak = misses[1:][special.bdtr(misses[:-1], sizes[1:] - 1, missed) < POWER]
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
