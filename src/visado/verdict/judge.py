"""From a figure and its limit to a status."""

import math
from collections.abc import Callable

from visado.analysis.gates import DecisionGate
from visado.evidence.records import Figure, Findings, Result, Status
from visado.evidence.study import Study
from visado.plan.gate import Gate
from visado.plan.schema import Plan
from visado.stats.estimate import Estimate
from visado.stats.planning import cases_to_settle
from visado.verdict import messages
from visado.verdict.entries import REPORT, Entry
from visado.verdict.registry import findings_of

APPARENT = (
    "the figure is apparent, since the dataset is not a test set or the rule was fitted on it. "
    "Gate the same rule and figure on a test dataset, or by cross_validation"
)
NEEDS_FLIP_RATE = "no decision flips, so the drop rests on flip_rate, which needs a `max` and must pass too"


def status_of(figure: Figure, limits: Result) -> Status:
    """Judge the numbers alone."""
    if figure.estimate is None:
        return "INCOMPLETE" if figure.best_case else "INCONCLUSIVE"
    as_it_is = figure.exact or limits.gate_on == "estimate"
    low, high = (
        (figure.estimate,) * 2 if as_it_is else (_or(figure.low, -math.inf), _or(figure.high, math.inf))
    )
    floor, ceiling = _or(limits.min, -math.inf), _or(limits.max, math.inf)
    if figure.best_case:
        return "FAIL" if high < floor else "INCOMPLETE"
    if high < floor or low > ceiling:
        return "FAIL"
    return "PASS" if floor <= low and high <= ceiling else "INCONCLUSIVE"


def judge(study: Study, entry: Entry, findings: Findings, is_measured: Callable[[Entry], bool]) -> Result:
    """`is_measured` says which other entries may vouch for an apparent figure."""
    gate = study.plan.gates[entry.gate]
    if entry.metric == REPORT and gate.report_only:
        return _result(study, entry, Figure(metric=REPORT), "PASS")
    figure = _figure(study, entry, findings)
    result = _result(study, entry, figure, "INCOMPLETE")
    result.status = status_of(figure, result)
    if result.status == "PASS":
        result.doubt = figure.doubt or _doubt(study, gate, result, findings, is_measured)
        result.status = "INCONCLUSIVE" if result.doubt else "PASS"
    elif result.status == "INCONCLUSIVE":
        result.more_cases = _more_cases(result, study.plan.visado.confidence)
    result.message = messages.explain(result, study.plan.visado.confidence)
    return result


def unmeasured(study: Study, entry: Entry, why: str) -> Result:
    result = _result(study, entry, Figure(metric=entry.metric, slice=entry.slice, detail=why), "INCOMPLETE")
    result.message = f"{messages.subject(result)} was not measured"
    return result


def is_left_out(result: Result) -> bool:
    """A tau at floor is not judged, unless no other class is left to judge."""
    return result.at_floor and result.doubt is None


def _or(value: float | None, default: float) -> float:
    return default if value is None else value


def _indexes(_study: Study) -> dict[str, tuple[Findings, dict[tuple[str, str | None], Figure]]]:
    """By gate: its latest findings, and their figures by name. A gate may have thousands."""
    return {}


def _figure(study: Study, entry: Entry, findings: Findings) -> Figure:
    indexes = study.once(_indexes)
    if entry.gate not in indexes or indexes[entry.gate][0] is not findings:
        indexes[entry.gate] = findings, {(f.metric, f.slice): f for f in findings.figures}
    if (figure := indexes[entry.gate][1].get((entry.metric, entry.slice))) is not None:
        return figure
    cut_short = any(other.best_case for other in findings.figures[:1])
    detail = findings.answer if cut_short or not findings.figures else "no case has this figure"
    return Figure(metric=entry.metric, slice=entry.slice, detail=detail, best_case=cut_short)


def _result(study: Study, entry: Entry, figure: Figure, status: Status) -> Result:
    gate = study.plan.gates[entry.gate]
    return Result(
        **dict(figure),
        gate=gate.name,
        status=status,
        min=gate.min.get(entry.metric),
        max=(gate.max | gate.always_max).get(entry.metric),
        gate_on=gate.gate_on or study.plan.visado.gate_on,
    )


def _doubt(
    study: Study, gate: Gate, result: Result, findings: Findings, is_measured: Callable[[Entry], bool]
) -> str | None:
    if result.needs and result.gate_on == "bound" and not _is_under_ceiling(study, gate, result, findings):
        return NEEDS_FLIP_RATE
    if gate.needs_unseen_data and result.basis == "apparent":
        others = (
            other for other in study.plan.gates.values() if _asks_the_same(study.plan, other, gate, result)
        )
        if not any(_vouches(study, other, result, is_measured) for other in others):
            return APPARENT
    return None


def _is_under_ceiling(study: Study, gate: Gate, result: Result, findings: Findings) -> bool:
    """Whether the figure that `result` needs passes a `max`, on the slice that holds the result's."""
    if result.needs not in gate.max:
        return False
    needed = [
        Entry(gate.name, result.needs, whole)
        for whole in gate.slices(result.needs, study)
        if whole is None or f"{result.slice} / ".startswith(f"{whole} / ")
    ]
    return any(_passes(study, entry, _figure(study, entry, findings)) for entry in needed)


def _passes(study: Study, entry: Entry, figure: Figure) -> bool:
    return status_of(figure, _result(study, entry, figure, "INCOMPLETE")) == "PASS"


def _question(plan: Plan, gate: Gate) -> tuple[object, ...]:
    """What gives a figure's name its meaning. A classifier has one mcc by class and one in screening."""
    by_class = isinstance(gate, DecisionGate) and not gate.screens(plan)
    return by_class, *(getattr(gate, key, None) for key in ("rule", "prevalence", "by"))


def _asks_the_same(plan: Plan, other: Gate, gate: Gate, result: Result) -> bool:
    """The same rule and figure, at that limit or a stricter one."""
    return (
        other is not gate
        and other.needs_unseen_data
        and _question(plan, other) == _question(plan, gate)
        and other.min.get(result.metric, -math.inf) >= _or(result.min, -math.inf)
        and other.max.get(result.metric, math.inf) <= _or(result.max, math.inf)
    )


def _vouches(study: Study, other: Gate, result: Result, is_measured: Callable[[Entry], bool]) -> bool:
    entry = Entry(other.name, result.metric, result.slice)
    if not is_measured(entry):
        return False
    figure = _figure(study, entry, findings_of(study, other))
    passes = _passes(study, entry, figure) and status_of(figure, result) == "PASS"
    return passes and figure.basis != "apparent" and figure.doubt is None


def _more_cases(result: Result, confidence: float) -> int | None:
    if result.support is None or result.estimate is None:
        return None
    estimate = Estimate(result.estimate, _or(result.low, math.nan), _or(result.high, math.nan))
    limit = messages.nearest_limit(result)
    needed = cases_to_settle(estimate, limit, result.support.cases, confidence, result.support.proportion)
    return None if needed is None else needed - result.support.cases
