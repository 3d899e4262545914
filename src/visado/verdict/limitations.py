"""Limitations that follow from the plan and the run themselves."""

import math
from collections.abc import Iterator

import numpy as np

from visado.analysis.copies import can_compare_images, not_fingerprinted
from visado.errors import some
from visado.evidence.records import Result
from visado.evidence.study import Source, Study
from visado.plan.schema import Rule
from visado.tasks.detection.detections import Detections
from visado.tasks.detection.matching import FULL_LIST

ENOUGH_DETECTIONS = 100  # To tell a cut in the scores from chance.
CUT_MARGIN = 0.02


def limitations(study: Study, results: list[Result]) -> Iterator[str]:
    plan = study.plan
    judged = list(dict.fromkeys(gate.dataset for gate in plan.gates.values() if gate.needs_outputs))
    if plan.model.path is None:
        yield "The verdict rests on stored predictions: no model file was judged."
    if not judged:
        yield "No gate measures accuracy."
    elif sum(plan.datasets[name].role == "test" for name in judged) < 2:
        yield "One cohort only: the figures may not carry over to other sites, cameras or populations."
    if judged and all(dataset.role != "training" for dataset in plan.datasets.values()):
        yield "No training dataset is declared, so overlap with training was not checked."
    if apparent := dict.fromkeys(result.gate for result in results if result.basis == "apparent"):
        yield f"Apparent figures, which are optimistic: {some(apparent)}."
    if on_estimate := dict.fromkeys(r.gate for r in results if r.gate_on == "estimate" and not r.exact):
        yield f"Judged on the point estimate, which ignores sampling error: {some(on_estimate)}."
    for name in judged:
        yield from _of_dataset(study, name)
    for name in plan.datasets:
        if blank := not_fingerprinted(study, name):
            yield (
                f"{name}: {blank} images are too small or featureless to fingerprint, so they were not "
                "checked for near copies. Identical files are still found."
            )


def _of_dataset(study: Study, name: str) -> Iterator[str]:
    plan = study.plan
    if plan.datasets[name].group is None:
        yield f"{name} has no patient or group ids, so its images are taken to be independent."
    if excluded := len(plan.datasets[name].exclude):
        yield f"{name}: {excluded} images are excluded, and count in no figure but coverage."
    for other in plan.seen_before(name):
        if not can_compare_images(study, name, other):
            yield f"Copies between {name} and {other} were not checked, since that needs the images of both."
    yield from _of_scores(study, name)


def _of_scores(study: Study, name: str) -> Iterator[str]:
    plan, found = study.plan, study.known_outputs.get(Source(name))
    if not isinstance(found, Detections) or found.top_only or len(found.score) < ENOUGH_DETECTIONS:
        return
    is_full = np.bincount(found.case) >= FULL_LIST
    if is_full.any():
        full = is_full.sum()
        yield f"{name}: {full} images have a full list of {FULL_LIST} detections, which cuts lower scores."
    lowest = found.score.min()
    if lowest <= plan.model.min_score + CUT_MARGIN:
        return
    if np.count_nonzero(~is_full[found.case]) >= ENOUGH_DETECTIONS:  # Full lists explain a cut themselves.
        yield (
            f"{name}: no score is below {lowest:.3f}, although min_score is {plan.model.min_score:g}. "
            "The export may have a cut baked in."
        )
    if below := [key for key, rule in plan.rules.items() if _lowest_tau(rule) < lowest]:
        yield f"{name}: rule {some(below)} has a tau below the lowest reachable score, {lowest:.3f}."


def _lowest_tau(rule: Rule) -> float:
    if rule.tau is None:
        return math.inf
    return min(rule.tau.values()) if isinstance(rule.tau, dict) else rule.tau
