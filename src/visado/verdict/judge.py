"""From a figure and its limit to a result."""

import math
from collections.abc import Callable, Iterator

from visado.checks.check import Check, checks_of
from visado.evidence.records import Result
from visado.evidence.store import Store
from visado.exhibits.parts import Figure
from visado.experiments.entries import REPORT, Entry, entries_of
from visado.plan.schema import Plan
from visado.stats.estimate import Estimate
from visado.stats.sample_size import cases_to_settle
from visado.verdict import messages
from visado.verdict.statuses import doubted_status, or_else, status_of

APPARENT = (
    "the figure is apparent, since the dataset is not a test set, or the rule has values that were "
    "fitted or swept on it. Gate the same rule and figure on a test dataset, or by cross_validation"
)

Figures = Callable[[Entry], Figure | None]  # Those of the other entries, which may vouch for this one.


def judge(store: Store, entry: Entry, figure: Figure, others: Figures) -> Result:
    plan, gate = store.plan, checks_of(store.plan)[entry.gate]
    if entry.metric == REPORT and gate.report_only:
        return Result(gate=gate.name, metric=REPORT, status="PASS")
    result, level = _against_limits(plan, entry, figure), plan.visado.confidence
    if gate.needs_outputs and not figure.exact and store.confidence(gate.dataset) != level:
        result.confidence = level = store.confidence(gate.dataset)
    if result.status == "PASS":
        result.doubt = figure.doubt or _doubt(store, gate, entry, result, others)
        result.status = doubted_status(result)
    elif result.status == "INCONCLUSIVE":
        result.more_cases = _more_cases(result, level)
    result.message = messages.explain(result, level)
    result.shortfall = messages.shortfall(result)
    return result


def unmeasured(plan: Plan, entry: Entry, why: str) -> Result:
    result = _against_limits(plan, entry, Figure(metric=entry.metric, slice=entry.slice.name, detail=why))
    result.status, result.message = "INCOMPLETE", f"{messages.entry_name(result)} was not measured"
    return result


def figure_in(result: Result) -> Figure:
    """As its experiment gave it, without the doubts that other entries raised."""
    figure = Figure(**{name: getattr(result, name) for name in Figure.model_fields})
    return figure.model_copy(update={"doubt": None}) if figure.doubt == APPARENT else figure


def method_of(plan: Plan, entry: Entry) -> str:
    gate = checks_of(plan)[entry.gate]
    metric = gate.metric(entry.metric, plan)
    return f"{gate.version}.{metric.version if metric else 1}"


def _against_limits(plan: Plan, entry: Entry, figure: Figure) -> Result:
    gate = checks_of(plan)[entry.gate]
    result = Result(
        **dict(figure),
        gate=gate.name,
        status="INCOMPLETE",
        min=gate.floor(entry.metric, entry.slice.name),
        max=gate.always_max.get(entry.metric, gate.ceiling(entry.metric, entry.slice.name)),
        gate_on=gate.gate_on or plan.visado.gate_on,
        method=method_of(plan, entry),
        among=_among(gate, entry),
    )
    result.status = status_of(result)
    return result


def _among(gate: Check, entry: Entry) -> str | None:
    """A column's value says little without the column."""
    (part, class_name), columns = entry.slice, gate.columns()
    if part is not None and len(columns) == 1:
        part = f"{columns[0]} {part}"
    return ", ".join(each for each in (part, class_name and f"class {class_name}") if each) or None


def _doubt(store: Store, gate: Check, entry: Entry, result: Result, others: Figures) -> str | None:
    def passing(entries: Iterator[Entry]) -> Iterator[Result]:
        judged = (_against_limits(store.plan, e, figure) for e in entries if (figure := others(e)))
        return (other for other in judged if other.status == "PASS")

    if gate.needs_unseen_data and result.basis == "apparent":
        own_limits = result.model_dump(include={"min", "max", "gate_on"})
        vouchers = (
            other.model_copy(update=own_limits) for other in passing(_rivals(store, gate, entry, result))
        )
        if not any(other.basis != "apparent" and doubted_status(other) == "PASS" for other in vouchers):
            return APPARENT
    return None


def _rivals(store: Store, gate: Check, entry: Entry, result: Result) -> Iterator[Entry]:
    """Other gates' entries for the same rule and figure, at that limit or a stricter one."""
    for other in checks_of(store.plan).values():
        if (
            other is not gate
            and other.needs_unseen_data
            and other.meaning(store.plan) == gate.meaning(store.plan)
            and or_else(other.floor(entry.metric, result.slice), -math.inf) >= or_else(result.min, -math.inf)
            and or_else(other.ceiling(entry.metric, result.slice), math.inf) <= or_else(result.max, math.inf)
            and (same := entry._replace(gate=other.name)) in entries_of(store, other)
        ):
            yield same


def _more_cases(result: Result, confidence: float) -> int | None:
    if result.support is None or result.estimate is None:
        return None
    estimate = Estimate(result.estimate, or_else(result.low, math.nan), or_else(result.high, math.nan))
    limit = messages.nearest_limit(result)
    needed = cases_to_settle(estimate, limit, result.support.cases, confidence, result.support.proportion)
    return None if needed is None else needed - result.support.cases
