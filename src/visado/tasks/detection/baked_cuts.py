"""Signs that a detector's scores were cut before the plan's own `min_score` could act."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from visado.errors import some
from visado.plan.rule_spec import Rule
from visado.tasks.detection.detections import Detections
from visado.tasks.detection.matching import FULL_LIST

ENOUGH_DETECTIONS = 100  # To tell a cut in the scores from chance.
CUT_MARGIN = 0.02


def cuts_in_scores(found: Detections, min_score: float, rules: Mapping[str, Rule]) -> Iterator[str]:
    if found.top_only or len(found.score) < ENOUGH_DETECTIONS:
        return
    is_full = np.bincount(found.case) >= FULL_LIST
    if is_full.any():
        full = is_full.sum()
        yield f"{full} images have a full list of {FULL_LIST} detections, which cuts lower scores."
    lowest = found.score.min()
    if lowest <= min_score + CUT_MARGIN:
        return
    if np.count_nonzero(~is_full[found.case]) >= ENOUGH_DETECTIONS:  # Full lists explain a cut themselves.
        yield (
            f"no score is below {lowest:.3f}, although min_score is {min_score:g}. "
            "The export may have a cut baked in."
        )
    if below := [key for key, rule in rules.items() if _lowest_tau(rule) < lowest]:
        yield f"rule {some(below)} has a tau below the lowest reachable score, {lowest:.3f}."


def with_cuts(
    reference: Detections, candidate: Detections, tau: float
) -> tuple[Detections, Detections, list[str]]:
    """Marks the model that lists nothing as low as the other does, as an export with NMS inside it.

    No cut above `tau` is allowed for: a box that the rule counts must not be lost.
    """
    both, notes = {"reference": reference, "candidate": candidate}, []
    for (role, own), other in zip(list(both.items()), (candidate, reference), strict=True):
        cut = min(own.score.min(initial=1), tau)
        if len(own.score) and other.score.min(initial=1) < cut - CUT_MARGIN:
            both[role] = replace(own, cut=cut)
            notes.append(
                f"The {role} lists no box below {cut:.3f}, as when a cut is baked into an export. "
                "The other model's boxes below that score are not counted as lost."
            )
    return both["reference"], both["candidate"], notes


def _lowest_tau(rule: Rule) -> float:
    if rule.tau is None:
        return math.inf
    return min(rule.tau.values()) if isinstance(rule.tau, dict) else rule.tau
