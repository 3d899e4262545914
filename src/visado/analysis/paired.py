"""Two sets of decisions on the same images: how many flip, and what each metric loses."""

from typing import Any, NamedTuple

import numpy as np

from visado.analysis import classes, display, screening
from visado.analysis.gates import DROP, PairedGate
from visado.analysis.standing import standing
from visado.evidence.records import Figure, Support, Table
from visado.evidence.study import Source, Study
from visado.stats import binary, multiclass
from visado.stats.estimate import Estimate
from visado.stats.proportions import proportion
from visado.stats.ranking import auc_difference

METHOD = (
    "A drop is the reference's figure minus the candidate's, on the same images. Drops in a proportion have "
    "Tango's score interval, and the others a paired bootstrap. Where no decision flips, a drop passes only "
    "with the flip rate, on its exact bound."
)


class Pairing(NamedTuple):
    """Per unit. Decisions and truths are booleans in screening, and class indices otherwise."""

    before: np.ndarray
    after: np.ndarray
    truth: np.ndarray | None
    drops: dict[tuple[str, str | None], Estimate]


def pair(study: Study, gate: PairedGate, before: Source, after: Source) -> Pairing:
    cohort = study.cohort(gate.dataset, after.sample)
    units = screening.judged_units(study, gate.dataset, cohort)
    sampling, cases = study.sampling(cohort).select(units), study.cases(gate.dataset)
    if gate.screens(study.plan):
        old, new = (screening.outcome(study, source, gate.own_rule(study.plan)) for source in (before, after))
        if cases.positive is None:
            return Pairing(old.predicted, new.predicted, None, {})
        truth = new.worst_truth
        drops = binary.drops(truth[units], old.predicted[units], new.predicted[units], sampling)
        drops["auc"] = auc_difference(truth[units], old.score[units], new.score[units], sampling)[0]
        return Pairing(
            old.predicted, new.predicted, truth, {(metric, None): drop for metric, drop in drops.items()}
        )
    first, second = map(classes.probabilities, study.load([before, after]))
    if cases.labels is None:
        return Pairing(first.argmax(axis=1), second.argmax(axis=1), None, {})
    truth, names = (
        classes.true_classes(study, gate.dataset, cohort.first_case, second),
        study.plan.model.classes,
    )
    by_class = multiclass.drops(truth[units], first[units], second[units], sampling)
    named = {(metric, None if at is None else names[at]): drop for (metric, at), drop in by_class.items()}
    return Pairing(first.argmax(axis=1), second.argmax(axis=1), truth, named)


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
    for (metric, name), drop in pairing.drops.items():
        needs = None if flipped.any() or metric in ("auc", "cross_entropy", "ece") else "flip_rate"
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
    labels = study.cases(dataset).labels
    rows = (
        [
            names[cohort.first_case[unit]],
            "" if labels is None else labels[cohort.first_case[unit]],
            _name(study, pairing, pairing.before[unit]),
            _name(study, pairing, pairing.after[unit]),
            "newly wrong" if newly_wrong[unit] else "",
        ]
        for unit in order
    )
    return display.listed_cases(
        "Decisions that flipped", ["label", "reference", "candidate", "effect"], rows, len(order)
    )


def _name(study: Study, pairing: Pairing, decision: Any) -> str:
    return (("cleared", "flagged") if pairing.after.dtype == bool else study.plan.model.classes)[
        int(decision)
    ]
