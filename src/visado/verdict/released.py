"""What the verdict is about: the rule that is released, how well it does, and what others would cost."""

from collections.abc import Sequence

from visado.checks.check import Check, checks_of
from visado.checks.common import asking
from visado.checks.common.thresholds import origin_of_tau, when_it_flags
from visado.evidence.records import Experiment, Headline, Mode, Result, RuleUsed
from visado.evidence.store import Store
from visado.exhibits.parts import Interval
from visado.plan.schema import Plan
from visado.screening.rules import shipped
from visado.verdict.overview import rule_rows, usable_rules

MOST_FIGURES = 4
ALWAYS_SHOWN = ("sensitivity", "specificity")  # Either one alone can be bought with the other.
EACH_CLASS_ALONE = "Flags each class on its own, when it reaches its threshold."


def deciding_gates(plan: Plan) -> list[Check]:
    """Those that limit accuracy, or without any, all that can release."""
    limiting = [gate for gate in checks_of(plan).values() if gate.can_release and gate.limited]
    return [gate for gate in limiting if gate.needs_unseen_data] or limiting


def rules_used(store: Store) -> list[RuleUsed]:
    """A rule that could not be calibrated is listed without thresholds."""
    released, usable, found = {gate.rule for gate in deciding_gates(store.plan)}, usable_rules(store), []
    for name, rule in store.plan.rules.items():
        tau = shipped(asking.thresholds(store, rule).tau).tolist() if name in usable else []
        found.append(
            RuleUsed(
                name=name,
                released=name in released,
                in_words=when_it_flags(rule) if None in store.task.screened else EACH_CLASS_ALONE,
                origin=origin_of_tau(rule),
                tau=dict(zip(store.task.rule_classes, tau, strict=False)),
                other_keys=rule.model_dump(exclude={"tau", "calibrate", "fitted_on"}, exclude_none=True),
                calibrated=rule.calibrate is not None,
            )
        )
    return found


def modes(store: Store) -> list[Mode]:
    """On the test sets, if there are any. Per 1,000 of each truth, which prevalence does not change."""
    rows = [row for row in rule_rows(store) if None in store.task.screened]
    on_tests = [row for row in rows if store.plan.datasets[row["dataset"]].role == "test"]
    return [
        Mode(
            rule=row["rule"],
            dataset=row["dataset"],
            basis=row["basis"],
            missed=_wrong_per_thousand(row["sensitivity"]),
            falsely_flagged=_wrong_per_thousand(row["specificity"]),
        )
        for row in on_tests or rows
    ]


def headlines(plan: Plan, results: Sequence[Result], experiments: Sequence[Experiment]) -> list[Headline]:
    """One for each dataset, check, rule and question. Primary endpoints come first, then unseen data."""
    parts, found = {part.gate: part for part in experiments}, []
    for gate in (gate for gate in deciding_gates(plan) if gate.needs_unseen_data):
        own = [result for result in results if result.gate == gate.name and not result.best_case]
        whole = {f.metric: f for f in [*parts[gate.name].figures, *own] if f.slice is None}
        names = [name for name in dict.fromkeys([*ALWAYS_SHOWN, *gate.limited]) if name in whole]
        figures = [whole[name] for name in names[:MOST_FIGURES] if whole[name].estimate is not None]
        if basis := next((result.basis for result in own if result.basis), None):
            rank = (gate.endpoint != "primary", ("held-out", "cross-validated", "apparent").index(basis))
            headline = Headline(gate=gate.name, basis=basis, figures=figures)
            found.append(
                ((*rank, not figures), (gate.dataset, gate.check, *gate.meaning(plan)[:2]), headline)
            )
    first: dict[object, Headline] = {}
    for _, key, headline in sorted(found, key=lambda each: each[0]):
        first.setdefault(key, headline)
    return list(first.values())


def _wrong_per_thousand(right: Interval) -> Interval:
    estimate, low, high = (
        None if x is None else 1000 * (1 - x) for x in (right.estimate, right.high, right.low)
    )
    return Interval(estimate=estimate, low=low, high=high)
