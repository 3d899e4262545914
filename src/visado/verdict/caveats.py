"""What a PASS rests on: the choices of the plan that a reader of the verdict alone would not expect."""

from collections.abc import Iterator

from visado.checks.check import checks_of
from visado.checks.common.standing import subject_signs
from visado.evidence import views
from visado.evidence.records import NO_ACCURACY, ModelFile, Result
from visado.evidence.store import Store
from visado.exhibits.numbers import number
from visado.plan.schema import Plan, Settings
from visado.verdict.exclusions import estimates_with_excluded
from visado.verdict.limitations import NO_MODEL_JUDGED, on_estimate
from visado.verdict.messages import entry_name, nearest_limit
from visado.verdict.sequential import unchecked
from visado.verdict.statuses import status_of

MOST_MOVES_NAMED = 3


def rests_on(store: Store, results: list[Result], models: list[ModelFile]) -> Iterator[str]:
    plan = store.plan
    if not any(_limits_accuracy(plan, result) for result in results):
        yield NO_ACCURACY
    yield from unchecked(store, results)
    for name in store.known_cases:
        dataset, cases = plan.datasets[name], store.cases(name)
        if cases.excluded:
            yield _excluded(store, name, [r for r in results if plan.gates[r.gate].dataset == name])
        if dataset.leave_out_ungradable and (count := cases.ungradable.sum()):
            figures = "the classes whose truth they lack" if cases.findings else "every figure but coverage"
            yield f"{name}: {count} ungradable images are left out of {figures}."
        if dataset.independent and (signs := subject_signs(store, name)):
            yield f"{name} is declared independent, although {signs[0]}."
    yield from on_estimate(results)
    if (level := plan.visado.confidence) < (usual := Settings().confidence):
        yield f"The confidence level is {level:g}, below the usual {usual:g}."
    if plan.model.path is None:
        yield NO_MODEL_JUDGED
    for model in models:
        if model.is_code and model.weights is None:
            whose = "the model" if model.role == "candidate" else f"reference {model.role}"
            yield f"Only the source of {whose} is hashed, and not any weights that it loads."


def _limits_accuracy(plan: Plan, result: Result) -> bool:
    """A limit that even the worst model meets, such as a floor of 0, is none."""
    gate = checks_of(plan)[result.gate]
    if not gate.needs_unseen_data or (metric := gate.metric(result.metric, plan)) is None:
        return False
    if metric.higher_is_better:
        return result.min is not None and result.min > metric.bounds[0]
    return result.max is not None and result.max < metric.bounds[1]


def _excluded(store: Store, name: str, results: list[Result]) -> str:
    cases, known = store.listed(name), estimates_with_excluded(store, name)
    count = len(cases.excluded)
    said = f"{name}: {count} of {len(cases) + count} images are excluded."
    gates = checks_of(store.plan)
    own = [r for r in results if r.key in known or gates[r.gate].metric(r.metric, store.plan)]
    if moved := [(r, known[r.key]) for r in own if r.key in known and r.metric != "coverage"]:
        moved.sort(key=lambda pair: (_would_pass(*pair), -abs(pair[1] - (pair[0].estimate or 0))))
        return f"{said} With them, {'; '.join(_beside(*pair) for pair in moved[:MOST_MOVES_NAMED])}."
    beside = views.excluded_beside(store, name)
    unscored = "They could not all be scored." if store.read(name) is None else "They were not scored."
    shares = [(r, _all_wrong(r, beside)) for r in own if r.min and r.support and r.support.proportion]
    if not shares:
        return f"{said} {unscored}" if own else said
    worst = min(shares, key=lambda pair: pair[1] - nearest_limit(pair[0]))
    return f"{said} {unscored} If all were errors, {_beside(*worst)}."


def _would_pass(result: Result, estimate: float) -> bool:
    return status_of(result.model_copy(update={"estimate": estimate, "exact": True})) == "PASS"


def _all_wrong(result: Result, more: int) -> float:
    assert result.support is not None
    return (result.estimate or 0) * result.support.cases / (result.support.cases + more)


def _beside(result: Result, estimate: float) -> str:
    limit = nearest_limit(result)
    then, now = (number(value, [limit]) for value in (estimate, result.estimate))
    return f"{entry_name(result)} would be {then} and not {now}, against a limit of {limit:g}"
