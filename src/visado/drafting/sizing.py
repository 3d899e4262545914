"""How many cases a plan's limits need, at an expected performance."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from visado.checks.check import Check, checks_of
from visado.errors import VisadoError, unknown
from visado.evidence.records import Evidence, Result
from visado.exhibits.numbers import number
from visado.plan.gate import StatedLimit
from visado.plan.schema import Plan
from visado.stats.estimate import Estimate, Sampling
from visado.stats.flag_metrics import FLAG_METRICS, Flags
from visado.stats.metric import Metric
from visado.stats.sample_size import MOST_CASES, cases_for_share, power_margin

# Plain proportions, with what they count.
SHARES = {
    "sensitivity": "positives",
    "specificity": "negatives",
    "recall": "images of each class",
    "accuracy": "cases",
    "flip_rate": "cases",
    "coverage": "images",
    "pointing": "explained images",
}
SCREENING = ("sensitivity", "specificity")
LARGEST_TRIED = 20_000  # Beyond it, a margin shrinks with the square root of the cases.
INDEPENDENT = "Without --pilot, cases are taken to be independent: count patients, not their images."


class Study(NamedTuple):
    expected: dict[str, float]
    prevalence: float | None
    power: float
    pilot: Evidence | None


class StudySize(NamedTuple):
    expected: float
    cases: float  # Infinite where the expected value does not clear the limit.
    noun: str
    in_all: float | None  # The size of the dataset that holds them, where that follows.
    is_piloted: bool = False


def sizes_in_words(plan: Plan, study: Study) -> Iterator[str]:
    gates = checks_of(plan).values()
    limits = [limit for gate in gates for limit in gate.each_limit()]
    known = {*SCREENING, *(name for limit in limits for name in (limit.figure, limit.name))}
    for name in study.expected.keys() - known:
        raise VisadoError(f"--expect: {unknown('figure', name, known)}")
    totals: dict[str, float] = {}
    for gate in gates:
        for stated in gate.each_limit():
            figure, side = stated.figure, "at least" if stated.is_floor else "at most"
            said, need = (
                f"{gate.name}: {stated.name} {side} {stated.value:g}",
                _need(plan, gate, stated, study),
            )
            if need is not None:
                yield f"{said}, expecting {number(need.expected)}: {_in_words(need)}"
                totals[gate.dataset] = max(totals.get(gate.dataset, 0), need.in_all or 0)
            elif gate.metric(figure, plan) or figure in SHARES:
                yield f"{said}: not sized. {_what_it_takes(gate.metric(figure, plan), figure)}"
    if not totals:
        raise VisadoError("no limit could be sized; give --expect FIGURE=X or --pilot evidence.zip")
    for dataset, total in totals.items():
        if 0 < total <= MOST_CASES:
            power = f"{study.power:.0%} power on each of these"
            yield f"Dataset {dataset} needs {math.ceil(total):,} cases for {power}."
    if study.pilot is None:
        yield INDEPENDENT


def _in_words(need: StudySize) -> str:
    if math.isinf(need.cases):
        return "no number of cases can pass it, since the model is not expected to clear the limit."
    if (need.in_all or need.cases) > MOST_CASES:
        return "the model sits at its limit, and no study of a usual size would settle it."
    whole = f", in {math.ceil(need.in_all):,} cases" if need.in_all and need.in_all != need.cases else ""
    return f"{math.ceil(need.cases):,} {need.noun}{whole}."


def _what_it_takes(metric: Metric[Any] | None, figure: str) -> str:
    if figure in SHARES:
        return f"Give --expect {figure}=X."
    if FLAG_METRICS.get(figure) is not metric:
        return "Give --pilot, the evidence.zip of a small run."
    return (
        f"Give --prevalence, and --expect for {'auc' if figure == 'auc' else 'sensitivity and specificity'}."
    )


def _need(plan: Plan, gate: Check, stated: StatedLimit, study: Study) -> StudySize | None:
    if stated.name in study.expected:
        study = study._replace(expected=study.expected | {stated.figure: study.expected[stated.name]})
    need = _need_within(plan, gate, stated, study)
    if need is None or stated.slice is None or need.is_piloted:
        return need
    # Only a pilot shows what share of the dataset the slice is.
    return need._replace(noun=f"{need.noun.removesuffix(' of each class')} in {stated.slice}", in_all=None)


def _need_within(plan: Plan, gate: Check, stated: StatedLimit, study: Study) -> StudySize | None:
    figure, slice_name, limit, is_floor = stated
    confidence, sign = plan.visado.confidence, 1 if is_floor else -1
    piloted = [r for r in study.pilot.gates if r.key[:2] == (gate.name, figure)] if study.pilot else []
    piloted = [result for result in piloted if slice_name in (None, result.slice)]
    if study.pilot and (
        bounded := [r for r in piloted if r.support and r.estimate is not None and not r.exact]
    ):
        listed = next(flow.listed for flow in study.pilot.datasets if flow.dataset == gate.dataset)
        needs = (_from_pilot(result, limit, sign, listed, confidence, study) for result in bounded)
        return max(needs, key=lambda need: need.in_all or 0)
    if figure in SHARES and (expected := study.expected.get(figure)) is not None:
        if not 0 <= expected <= 1:
            raise VisadoError(f"--expect: {figure} lies between 0 and 1; write 98% as 0.98")
        cases = cases_for_share(expected, limit, is_floor, confidence, study.power)
        share = {"positives": study.prevalence, "negatives": study.prevalence and 1 - study.prevalence}
        part = share.get(SHARES[figure], None if figure == "recall" else 1)
        return StudySize(expected, cases, SHARES[figure], part and cases / part)
    metric = gate.metric(figure, plan)
    if metric is None or FLAG_METRICS.get(figure) is not metric or study.prevalence is None:
        return None
    if not study.expected.keys() >= set(("auc",) if metric.reads == "ranks" else SCREENING):
        return None
    sampling, restated = Sampling(confidence, plan.visado.seed), getattr(gate, "prevalence", None)
    at_size = cache(lambda cases: metric.estimate(_typical(cases, study, restated, sampling)))
    cases = _smallest(at_size, limit, sign, partial(power_margin, confidence=confidence, power=study.power))
    return StudySize(at_size(LARGEST_TRIED).value, cases, "cases", cases)


def _from_pilot(
    result: Result, limit: float, sign: int, listed: int, confidence: float, study: Study
) -> StudySize:
    """The pilot's margin, which holds the effect of its groups, shrinks with the square root of the cases."""
    assert result.support is not None and result.estimate is not None
    expected, bound = (
        study.expected.get(result.metric, result.estimate),
        result.low if sign > 0 else result.high,
    )
    gap, cases = sign * (expected - limit), max(result.support.cases, 1)
    if result.support.proportion:
        worth = result.effective_size or cases
        needed = cases_for_share(expected, limit, sign > 0, confidence, study.power) * cases / worth
    elif gap <= 0 or bound is None:
        needed = math.inf if gap <= 0 else MOST_CASES + 1
    else:
        needed = cases * (power_margin(abs(result.estimate - bound), confidence, study.power) / gap) ** 2
    noun = result.support.noun + (f" in {result.slice}" if result.slice else "")
    return StudySize(expected, needed, noun, needed * listed / cases, is_piloted=True)


def _typical(cases: int, study: Study, restated: float | None, sampling: Sampling) -> Flags:
    """A sample that has the expected figures exactly. Its scores are binormal."""
    positives = round(cases * (study.prevalence or 0))
    ranks = [(np.arange(size) + 0.5) / size for size in (positives, cases - positives)]
    sensitivity, specificity, auc = (study.expected.get(name, 0.5) for name in (*SCREENING, "auc"))
    flagged = np.concatenate([ranks[0] < sensitivity, ranks[1] > specificity])
    truth = np.arange(cases) < positives
    score = special.ndtri(np.concatenate(ranks)) + truth * math.sqrt(2) * special.ndtri(min(auc, 1 - 1e-9))
    return Flags(truth, flagged, score, restated, sampling=sampling)


def _smallest(
    at_size: Callable[[int], Estimate], limit: float, sign: int, widened: Callable[[float], float]
) -> float:
    """The fewest cases at which the gate's own interval, widened for the power, clears the limit."""
    if not (gap := sign * (at_size(LARGEST_TRIED).value - limit)) > 0:
        return math.inf

    def margin(cases: int) -> float:
        found = at_size(cases)
        return widened(found.value - found.low if sign > 0 else found.high - found.value)

    if not margin(LARGEST_TRIED) <= gap:
        return LARGEST_TRIED * (margin(LARGEST_TRIED) / gap) ** 2
    too_few, enough = 4, LARGEST_TRIED
    while enough > 1.01 * too_few + 1:
        middle = round(math.sqrt(too_few * enough))
        too_few, enough = (too_few, middle) if margin(middle) <= gap else (middle, enough)
    return enough
