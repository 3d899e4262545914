"""`sequential`: where a pass may stop, whether every limit is decided there, and what that left unchecked."""

from collections.abc import Iterator
from contextlib import suppress

from visado.checks.check import Check, checks_of
from visado.checks.common.copies import can_compare_images
from visado.checks.common.standing import presume_sound, seen_before
from visado.datasets.order import ends_of_groups
from visado.errors import VisadoError, some
from visado.evidence import views
from visado.evidence.records import Result
from visado.evidence.store import Look, Store
from visado.experiments.entries import REPORT, Entry, entries_of
from visado.experiments.replay import figure_of
from visado.plan.schema import Plan
from visado.stats import looks
from visado.verdict.judge import judge
from visado.verdict.statuses import status_of


def judged_at_looks(plan: Plan, dataset: str) -> list[Check]:
    """The gates whose figures come from the pass over the dataset."""
    return [gate for gate in checks_of(plan).values() if gate.dataset == dataset and gate.needs_outputs]


def why_whole(plan: Plan, dataset: str) -> str | None:
    """Why no look could end the pass over the dataset."""
    if plan.datasets[dataset].predictions is not None:
        return "its predictions are stored"
    if any(rule.calibrate and rule.calibrate.on == dataset for rule in plan.rules.values()):
        return "a rule is calibrated on it"
    gates = checks_of(plan).values()
    if needing := [gate.name for gate in gates if gate.images_needed(plan, dataset) is None]:
        return f"gate {needing[0]} needs every image"
    judged = dict.fromkeys(gate.dataset for gate in gates if gate.dataset)
    if later := [name for name in judged if dataset in seen_before(plan, name)]:
        return f"it is searched for images of {later[0]}"
    if not any(gate.limited for gate in judged_at_looks(plan, dataset)):
        return "no limit rests on the pass over it"
    return None


def planned_looks(store: Store, dataset: str) -> list[Look]:
    """They follow from the plan and the groups alone. The last is at the whole dataset."""
    plan, cases = store.plan, store.listed(dataset)
    if not plan.visado.sequential or why_whole(plan, dataset):
        return []
    least = max(gate.images_needed(plan, dataset) or 0 for gate in checks_of(plan).values())
    ends = ends_of_groups(views.listed_order(store, dataset), cases.groups)
    # A number of groups is fixed, since stopping at a number of images would favour large groups.
    sizes = (int(ends[-(-size * len(ends) // len(cases)) - 1]) for size in looks.early_sizes(len(cases)))
    early = sorted({size for size in sizes if least <= size < len(cases)})
    levels = looks.levels(plan.visado.confidence, len(early))
    return [Look(images=n, confidence=level) for n, level in zip([*early, len(cases)], levels, strict=True)]


def limits_on(store: Store, dataset: str) -> list[Entry]:
    gates = judged_at_looks(store.plan, dataset)
    return [entry for gate in gates for entry in entries_of(store, gate) if entry.metric != REPORT]


def is_decided(so_far: Store, dataset: str, limits: list[Entry]) -> bool:
    """`limits` are those of the whole dataset, so a slice that has not come up yet is undecided."""
    presume_sound(so_far, dataset)
    with suppress(VisadoError):
        return limits_on(so_far, dataset) == limits and all(_is_settled(so_far, entry) for entry in limits)
    return False


def _is_settled(store: Store, entry: Entry) -> bool:
    figure, gate = figure_of(store, entry), checks_of(store.plan)[entry.gate]
    if figure is None or figure.estimate is None or not gate.stands_for_all(store, entry.metric, entry.slice):
        return False
    result = judge(store, entry, figure, lambda _: None)
    # An estimate is on one side of its limit from the first image on, so only bounds can end a pass.
    status = status_of(result.model_copy(update={"gate_on": "bound"}))
    is_enough = not result.exact or len(store.cases(gate.dataset)) >= looks.FAIR_SIZE
    return status == "FAIL" or (status == result.status == "PASS" and is_enough)


def _of(store: Store, dataset: str) -> str:
    return f" of {dataset}" * (len(store.plan.datasets) > 1)


def how_many_read(store: Store) -> Iterator[str]:
    for name in store.known_digests:
        if (read := store.read(name)) is not None:
            yield f"{len(read):,} of {len(store.listed(name)):,} images{_of(store, name)} were read."


def unchecked(store: Store, results: list[Result]) -> Iterator[str]:
    """A sentence for each dataset that was left early."""
    plan = store.plan
    for name in store.known_digests:
        if (read := store.read(name)) is None:
            continue
        gates = {gate.name for gate in judged_at_looks(plan, name)}
        compared = [other for other in seen_before(plan, name) if can_compare_images(store, name, other)]
        missed = [
            "damage",
            "faults of the model",
            *([f"near copies in {some(compared)}"] if compared else []),
            *dict.fromkeys(result.metric for result in results if result.exact and result.gate in gates),
        ]
        yield (
            f"The other {len(store.listed(name)) - len(read):,} images{_of(store, name)} were not checked "
            f"for {', '.join(missed[:-1])} or {missed[-1]}."
        )


def read_whole(store: Store) -> Iterator[str]:
    """So that `sequential` is never without effect and without a word."""
    plan = store.plan
    for name in plan.datasets if plan.visado.sequential else ():
        if name in store.known_cases and store.read(name) is None and store.unseen(name) is None:
            is_small = store.confidence(name) == plan.visado.confidence
            why = "it is too small for an early look" if is_small else "no early look decided every limit"
            yield f"{name} was used whole in spite of `sequential`: {why_whole(plan, name) or why}."


def look_methods(store: Store) -> Iterator[str]:
    for name in store.known_digests:
        if store.holds(Look, name) and store.confidence(name) != store.plan.visado.confidence:
            *early, last = planned_looks(store, name)
            yield (
                f"Whole groups of {name} were taken in a seeded, stratified order, until every limit was "
                f"decided. Looks were planned after {some(f'{look.images:,}' for look in early)} images, "
                f"with {100 * early[0].confidence:g}% intervals, and after all {last.images:,}, with "
                f"{100 * last.confidence:g}% intervals. Their error rates add up to that of one "
                f"{100 * store.plan.visado.confidence:g}% interval."
            )
