"""How far figures on a dataset can be trusted: their basis, any leak, and subjects that are not declared."""

from collections.abc import Iterator
from contextlib import suppress

from visado.checks.check import About, checks_of
from visado.checks.common import asking
from visado.checks.common.copies import SAME_ID, SharedCases, holds_sketch, observe_shared
from visado.datasets.subjects import signs_of_subjects
from visado.errors import UndefinedError, VisadoError
from visado.evidence.runner import Runner
from visado.evidence.store import Observation, Store, derived
from visado.inference.passes import Source
from visado.plan.rule_spec import Rule
from visado.plan.schema import Plan
from visado.screening.rules import fixed_tau

COPIED_TAU = 1e-3  # The report rounds a tau to three decimals, and one may be pasted from there.


class FittedHere(Observation):
    """Whether a rule's `fitted_on` names a dataset's images. Archives redact the hash itself."""

    kind = "fitted_here"
    found: bool


class SubjectSigns(Observation):
    """What shows that the images of a dataset without groups are not each of another subject."""

    kind = "subject_signs"
    signs: list[str]


def seen_before(plan: Plan, name: str) -> list[str]:
    """The other datasets whose images would make figures on this one optimistic."""
    roles = {"test": ("training", "calibration"), "calibration": ("training",)}.get(
        plan.datasets[name].role, ()
    )
    rules = [rule for gate in checks_of(plan).values() if gate.dataset == name for rule in gate.rules(plan)]
    fitted_on = {rule.calibrate.on for rule in rules if rule.calibrate}
    return [
        key
        for key, other in plan.datasets.items()
        if key != name and (other.role in roles or key in fitted_on)
    ]


@derived
def _seen_before(store: Store, name: str) -> list[str]:
    return seen_before(store.plan, name)


def gather_standing(runner: Runner, dataset: str, rule: str | None) -> None:
    plan = runner.plan
    for other in _seen_before(runner.store, dataset):
        observe_shared(runner, dataset, other)
    if not (keys := plan.datasets[dataset]).has_groups:
        signs = signs_of_subjects(keys, runner.listed(dataset))
        runner.observe(SubjectSigns, lambda: SubjectSigns(signs=list(signs)), dataset)
    if rule is None:
        return
    if fitted_on := plan.rules[rule].fitted_on:
        runner.observe(
            FittedHere, lambda: FittedHere(found=holds_sketch(runner, dataset, fitted_on)), rule, dataset
        )
    # Whatever the rule may have been copied from must be known, whichever gate runs first.
    if any(other.calibrate and other.calibrate.on == dataset for other in plan.rules.values()):
        runner.load(Source(dataset))
    for gate in checks_of(plan).values():
        if gate.dataset == dataset and not gate.can_release and gate.needs_outputs:
            with suppress(VisadoError):  # That gate reports it.
                gate.load_outputs(runner)


def presume_sound(so_far: Store, dataset: str) -> None:
    """For a look. A leak or a copied tau forbids a PASS however many images are read, so it need not wait."""
    for other in _seen_before(so_far, dataset):
        so_far.record(SharedCases(cases=[]), dataset, other)
    for rule in so_far.plan.rules:
        so_far.record(FittedHere(found=False), rule, dataset)
    so_far.record(SubjectSigns(signs=[]), dataset)


def standing(store: Store, dataset: str, rule: str | None = None) -> About:
    leaking = leaks(store, dataset)
    fitted_here = rule is not None and _was_fitted_on(store, rule, dataset, set(leaking))
    unseen = store.plan.datasets[dataset].role == "test" and not fitted_here
    about = {"basis": "held-out" if unseen else "apparent"}
    return doubting(about, *_of_leaks(dataset, leaking), *_of_subjects(store, dataset))


def doubting(about: About, *doubts: str | None) -> About:
    """With these doubts beside any that it has."""
    return about | {"doubt": "; ".join(filter(None, (about.get("doubt"), *doubts))) or None}


def leaks(store: Store, dataset: str) -> dict[str, SharedCases]:
    found = {other: store.observed(SharedCases, dataset, other) for other in _seen_before(store, dataset)}
    return {other: shared for other, shared in found.items() if shared.cases}


def subject_signs(store: Store, dataset: str) -> list[str]:
    return store.observed(SubjectSigns, dataset).signs if store.holds(SubjectSigns, dataset) else []


def _of_leaks(dataset: str, leaking: dict[str, SharedCases]) -> Iterator[str]:
    if not leaking:
        return
    counts = (f"{len(x.cases)} of the images of {dataset} also occur in {key}" for key, x in leaking.items())
    by_id = any(case.how == SAME_ID for shared in leaking.values() for case in shared.cases)
    unless = ". If only their ids are alike, give both datasets' images, or ids that differ" if by_id else ""
    yield f"{'; '.join(counts)}, so the figure is optimistic. List them under `exclude`{unless}"


def _of_subjects(store: Store, dataset: str) -> Iterator[str]:
    if (signs := subject_signs(store, dataset)) and not store.plan.datasets[dataset].independent:
        yield (
            f"{signs[0]}, and images of one subject are not separate evidence. Under datasets.{dataset}, "
            "give `group`, `group_pattern` or `group_dicom`, or else independent = true"
        )


def _was_fitted_on(store: Store, name: str, dataset: str, leaking: set[str]) -> bool:
    rule = store.plan.rules[name]
    if rule.calibrate is not None and rule.calibrate.on in {dataset, *leaking}:
        return True
    if rule.fitted_on is not None and store.observed(FittedHere, name, dataset).found:
        return True
    return store.has(Source(dataset)) and _is_copied(store, name, dataset)


def _is_copied(store: Store, name: str, dataset: str) -> bool:
    """Whether the rule has values that this plan fits or chooses on the dataset."""
    plan = store.plan
    for other in plan.rules.values():
        with suppress(VisadoError, UndefinedError):  # What cannot be fitted cannot have been copied.
            if (
                other.calibrate
                and other.calibrate.on == dataset
                and has_tau_of(store, plan.rules[name], other)
            ):
                return True
    for gate in checks_of(plan).values():
        with suppress(VisadoError, UndefinedError):
            if gate.dataset == dataset and gate.chose(store, plan.rules[name]):
                return True
    return False


def has_tau_of(store: Store, rule: Rule, other: Rule, class_name: str | None = None) -> bool:
    """Whether a fixed rule has the other's tau, for all classes or for one fitted above the floor.

    With `class_name`, for that class.
    """
    if rule.tau is None:
        return False
    theirs = asking.thresholds(store, other)
    same = abs(fixed_tau(rule, store.task.rule_classes) - theirs.tau) < COPIED_TAU
    if class_name is not None:
        return bool(same[store.task.rule_classes.index(class_name)])
    return bool(same.all() or (other.calibrate and (same & ~theirs.at_floor).any()))
