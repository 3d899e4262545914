"""How far figures on a dataset can be trusted: their basis, and any leak into the data."""

from typing import TypedDict

from visado.analysis.copies import holds_sketch, shared_with
from visado.evidence.records import Basis
from visado.evidence.study import Study
from visado.plan.schema import Rule


class Standing(TypedDict):
    """Fields of a `Figure`."""

    basis: Basis
    doubt: str | None


def standing(study: Study, dataset: str, rule: Rule | None = None) -> Standing:
    leaks = {
        other: len(shared)
        for other in study.plan.seen_before(dataset)
        if (shared := shared_with(study, dataset, other))
    }
    fitted_here = rule is not None and _was_fitted_on(study, rule, dataset, set(leaks))
    unseen = study.plan.datasets[dataset].role == "test" and not fitted_here
    doubts = [f"{count} of the images of {dataset} also occur in {other}" for other, count in leaks.items()]
    doubt = f"{'; '.join(doubts)}, so the figure is optimistic. List them under `exclude`" if leaks else None
    return Standing(basis="held-out" if unseen else "apparent", doubt=doubt)


def _was_fitted_on(study: Study, rule: Rule, dataset: str, leaking: set[str]) -> bool:
    if rule.calibrate is not None and rule.calibrate.on in {dataset, *leaking}:
        return True
    if (fitted_on := rule.fitted_on) is None:
        return False
    # Archives redact the hash itself, so the answer is filed under the name of the rule.
    name = next(name for name, known in study.plan.rules.items() if known is rule)
    return study.observe(f"{name} fitted on {dataset}", lambda live: holds_sketch(live, dataset, fitted_on))
