"""Two sets of decisions on the same images: how many flip, and what each metric loses."""

from typing import Any, NamedTuple

import numpy as np

from visado.analysis import classes, display, screening
from visado.analysis.gates import DROP, PairedGate
from visado.analysis.standing import standing
from visado.analysis.units import unit_labels
from visado.evidence.records import Figure, Support, Table
from visado.evidence.study import Source, Study
from visado.stats import binary, multiclass
from visado.stats.estimate import Estimate, Sampling
from visado.stats.proportions import proportion
from visado.stats.ranking import auc_difference

METHOD = (
    "A drop is the reference's figure minus the candidate's, on the same images. Drops in a proportion have "
    "Tango's score interval, and the others a paired bootstrap. Where no decision flips, a drop passes only "
    "with the flip rate, on its exact bound."
)
MOST_FLIPS_LISTED = 1000

Drops = dict[tuple[str, str | None], Estimate]


class Pairing(NamedTuple):
    """Per unit. Decisions and truths are booleans in screening, and class indices otherwise."""

    before: np.ndarray
    after: np.ndarray
    truth: np.ndarray | None
    drops: Drops


def pair(study: Study, gate: PairedGate, before: Source, after: Source) -> Pairing:
    return (_pair_screening if gate.screens(study.plan) else _pair_classes)(study, gate, before, after)


def _pair_screening(study: Study, gate: PairedGate, before: Source, after: Source) -> Pairing:
    old, new = (screening.outcome(study, source, gate.own_rule(study.plan)) for source in (before, after))
    if study.cases(gate.dataset).positive is None:
        return Pairing(old.predicted, new.predicted, None, {})
    truth = new.worst_truth
    units, sampling = _judged(study, after, old.predicted != new.predicted)
    drops = binary.drops(truth[units], old.predicted[units], new.predicted[units], sampling)
    drops["auc"] = auc_difference(truth[units], old.score[units], new.score[units], sampling)[0]
    named: Drops = {(metric, None): drop for metric, drop in drops.items()}
    return Pairing(old.predicted, new.predicted, truth, named)


def _pair_classes(study: Study, gate: PairedGate, before: Source, after: Source) -> Pairing:
    first, second = map(classes.probabilities, study.load([before, after]))
    old, new = first.argmax(axis=1), second.argmax(axis=1)
    if study.cases(gate.dataset).labels is None:
        return Pairing(old, new, None, {})
    cohort, names = study.cohort(gate.dataset, after.sample), study.plan.model.classes
    # The worst case for a drop is that an ungradable image is what the reference took it for.
    truth = np.where(
        cohort.ungradable, old, classes.true_classes(study, gate.dataset, cohort.first_case, second)
    )
    units, sampling = _judged(study, after, old != new)
    drops = multiclass.drops(truth[units], first[units], second[units], sampling)
    named = {(metric, None if at is None else names[at]): drop for (metric, at), drop in drops.items()}
    return Pairing(old, new, truth, named)


def _judged(study: Study, source: Source, flipped: np.ndarray) -> tuple[np.ndarray, Sampling]:
    """An ungradable unit counts only where it flips: those on which both agree would dilute a drop."""
    cohort = study.cohort(source.dataset, source.sample)
    units = screening.judged_units(study, source.dataset, cohort) & (flipped | ~cohort.ungradable)
    return units, study.sampling(cohort).select(units)


def figures(
    study: Study, gate: PairedGate, pairing: Pairing, sample: int | None = None, part: str | None = None
) -> list[Figure]:
    flipped = pairing.before != pairing.after
    detail = f"{gate.dataset}: {flipped.sum()} of {len(flipped)} decisions flip"
    if flipped.any():
        commonest = np.bincount(pairing.after[flipped]).argmax()
        detail += (
            f", {(pairing.after[flipped] == commonest).sum()} of them to {_name(study, pairing, commonest)}"
        )
    rate = proportion(flipped, study.sampling(study.cohort(gate.dataset, sample)))
    support = Support(cases=len(flipped), proportion=True)
    made = [display.figure("flip_rate", rate, slice=part, support=support, detail=detail)]
    if not pairing.drops:
        return made
    fields: dict[str, Any] = {"support": Support(cases=len(flipped)), "detail": detail}
    fields |= standing(study, gate.dataset, gate.own_rule(study.plan))
    graded = screening.judged_units(study, gate.dataset, study.cohort(gate.dataset, sample))
    agree = not flipped[graded].any()
    for (metric, name), drop in pairing.drops.items():
        needs = "flip_rate" if agree and metric not in ("auc", "cross_entropy", "ece") else None
        made.append(
            display.figure(metric + DROP, drop, slice=classes.join_slices(part, name), needs=needs, **fields)
        )
    return made


def flipped_cases(study: Study, dataset: str, pairing: Pairing) -> Table | None:
    """Newly missed positives come first, then other new errors."""
    flipped = np.flatnonzero(pairing.before != pairing.after)
    cohort, names, truth = study.cohort(dataset), study.case_names(dataset), pairing.truth
    newly_wrong = (
        np.zeros(len(cohort), bool) if truth is None else (pairing.before == truth) & ~cohort.ungradable
    )
    cleared = ~pairing.after if pairing.after.dtype == bool else newly_wrong
    order = flipped[np.lexsort((~cleared[flipped], ~newly_wrong[flipped]))]
    labels = None if study.cases(dataset).labels is None else unit_labels(study, dataset, cohort)
    newly_right = (
        np.zeros(len(cohort), bool) if truth is None else (pairing.after == truth) & ~cohort.ungradable
    )
    missed = newly_wrong & cleared & (pairing.after.dtype == bool)
    effects = np.select(
        [missed, newly_wrong, newly_right], ["newly missed", "newly wrong", "newly right"], ""
    )
    rows = (
        [
            names[cohort.first_case[unit]],
            "" if labels is None else labels[unit],
            _name(study, pairing, pairing.before[unit]),
            _name(study, pairing, pairing.after[unit]),
            effects[unit],
        ]
        for unit in order[:MOST_FLIPS_LISTED]
    )
    return display.listed_cases(
        "Decisions that flipped", ["label", "reference", "candidate", "effect"], rows, len(order)
    )


def _name(study: Study, pairing: Pairing, decision: Any) -> str:
    return (("cleared", "flagged") if pairing.after.dtype == bool else study.plan.model.classes)[
        int(decision)
    ]
