"""How far figures on a dataset can be trusted: their basis, and any leak into the data."""

from visado.checks.check import About, checks_of
from visado.checks.common.copies import SharedCases, holds_sketch, observe_shared
from visado.evidence.runner import Runner
from visado.evidence.store import Observation, Store, derived
from visado.plan.schema import Plan


class FittedHere(Observation):
    """Whether a rule's `fitted_on` names a dataset's images. Archives redact the hash itself."""

    kind = "fitted_here"
    found: bool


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
    for other in _seen_before(runner.store, dataset):
        observe_shared(runner, dataset, other)
    if rule is not None and (fitted_on := runner.plan.rules[rule].fitted_on):
        runner.observe(
            FittedHere, lambda: FittedHere(found=holds_sketch(runner, dataset, fitted_on)), rule, dataset
        )


def standing(store: Store, dataset: str, rule: str | None = None) -> About:
    leaks = {
        other: len(shared)
        for other in _seen_before(store, dataset)
        if (shared := store.observed(SharedCases, dataset, other).cases)
    }
    fitted_here = rule is not None and _was_fitted_on(store, rule, dataset, set(leaks))
    unseen = store.plan.datasets[dataset].role == "test" and not fitted_here
    doubts = [f"{count} of the images of {dataset} also occur in {other}" for other, count in leaks.items()]
    doubt = f"{'; '.join(doubts)}, so the figure is optimistic. List them under `exclude`" if leaks else None
    return {"basis": "held-out" if unseen else "apparent", "doubt": doubt}


def _was_fitted_on(store: Store, name: str, dataset: str, leaking: set[str]) -> bool:
    rule = store.plan.rules[name]
    if rule.calibrate is not None and rule.calibrate.on in {dataset, *leaking}:
        return True
    return rule.fitted_on is not None and store.observed(FittedHere, name, dataset).found
