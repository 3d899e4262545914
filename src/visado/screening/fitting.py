"""Fitting tau. A fit weighs the units, so one routine serves the whole sample, folds and a bootstrap."""

from bisect import bisect_left
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from visado.datasets.cohort import Cohort
from visado.errors import UndefinedError
from visado.plan.rule_spec import Rule
from visado.screening.rules import NO_THRESHOLD, Scores

BOOTSTRAP_DRAWS = 1000
CELLS_AT_ONCE = 250_000
NEVER = np.int32(2**31 - 1)


class Thresholds(NamedTuple):
    """The last axis is the class. tau is NaN where the data supports no threshold."""

    tau: np.ndarray
    at_floor: np.ndarray


@cache
def errors_allowed(cases: int, rate: float, confidence: float | None) -> int:
    """The most errors that keep to `rate`: in the sample, or with `confidence` in the population.

    It is -1 where even a sample without errors is too small for the guarantee.
    """
    if confidence is None:
        return int(rate * cases + 1e-9)
    return bisect_left(range(cases + 1), True, key=lambda k: bdtr(k, cases, rate) > 1 - confidence) - 1


class _Curve:
    """Weighted counts at each distinct score of one class, highest first, for each row of weights."""

    def __init__(self, ranking: "_Levels", weights: np.ndarray) -> None:
        self._thresholds = ranking.thresholds
        ordered = weights.take(ranking.order, axis=1)
        self.flagged = ranking.running_total(ordered)
        self.false = ranking.running_total(ordered * ranking.negative)

    def lowest_within(self, allowed: np.ndarray) -> Thresholds:
        """The lowest observed score with no more than `allowed` false positives."""
        last = (self.false <= allowed[:, None]).sum(axis=1) - 1
        flagged = np.take_along_axis(self.flagged, last.clip(min=0)[:, None], axis=1)
        # Scores whose units weigh nothing in this row were not observed in it.
        return self._at((self.flagged >= flagged).argmax(axis=1))

    def prices(self) -> np.ndarray:
        """By `_Levels.of` a score: the false positives to allow, for `lowest_within` to reach down to it."""
        prices = np.full((len(self.false), self.false.shape[1] + 1), NEVER)
        np.copyto(prices[:, 1:-1], self.false[:, 1:], where=self.flagged[:, 1:] > self.flagged[:, :-1])
        prices[:, 0] = 0
        return np.minimum.accumulate(prices[:, ::-1], axis=1)[:, ::-1]

    def youden(self, positives: np.ndarray, negatives: np.ndarray) -> Thresholds:
        # Youden's J times positives times negatives: whole numbers, so ties are exact.
        gain = self.flagged * negatives[:, None] - self.false * (positives + negatives)[:, None]
        return self._at(gain.argmax(axis=1))

    def _at(self, index: np.ndarray) -> Thresholds:
        flagged = self.flagged[np.arange(len(index)), index]
        return Thresholds(self._thresholds[index], (index > 0) & (flagged == self.flagged[:, -1]))


class _Levels:
    """One class's units by falling score. Threshold 0 is NaN, and flags nothing."""

    def __init__(self, top: np.ndarray, truth: np.ndarray) -> None:
        self.order = np.argsort(-top, kind="stable")[: np.count_nonzero(top)]
        self.negative = ~truth[self.order]
        scores = top[self.order]
        self._ends = np.flatnonzero(np.diff(scores, prepend=np.inf, append=-np.inf))
        self.thresholds = np.append(np.nan, scores)[self._ends]

    def of(self, scores: np.ndarray) -> np.ndarray:
        """The first threshold that flags each score, or one past the last. 0 if it is flagged without any."""
        return np.where(scores >= NO_THRESHOLD, 0, 1 + np.searchsorted(-self.thresholds[1:], -scores))

    def running_total(self, ordered: np.ndarray) -> np.ndarray:
        totals = np.zeros((len(ordered), len(self.order) + 1), np.int32)
        np.cumsum(ordered, axis=1, out=totals[:, 1:])
        return totals.take(self._ends, axis=1)


class _Side:
    """The positives or the negatives, and the lowest price at which the whole rule flags each."""

    def __init__(
        self, rule: Rule, scores: Scores, rankings: list[_Levels], cohort: Cohort, is_counted: np.ndarray
    ) -> None:
        self._rule, self._cohort, self.units = rule, cohort, np.flatnonzero(is_counted)
        self._images = np.flatnonzero(is_counted[cohort.unit_of])
        starts = np.cumsum([0, *(len(own.thresholds) + 1 for own in rankings)])
        tops = scores.top[self._images].T
        self._tops = np.array(
            [start + own.of(top) for start, own, top in zip(starts, rankings, tops, strict=False)]
        )
        if rule.min_detections > 1:
            found = scores.leading(rule.min_detections, is_counted[cohort.unit_of]).found
            self._case, self._levels = found.case.astype(np.int64), starts[found.label]
            for label, own in enumerate(rankings):
                self._levels[found.label == label] += own.of(found.score[found.label == label])

    def prices(self, by_level: np.ndarray) -> list[np.ndarray]:
        """For each row of the classes' prices, laid end to end."""
        return [self._of_units(row) for row in by_level]

    def _of_units(self, by_level: np.ndarray) -> np.ndarray:
        classes, detections = self._rule.min_classes, self._rule.min_detections
        prices, by_class = np.full(len(self._cohort.unit_of), NEVER), by_level.take(self._tops)
        if classes <= len(by_class):
            prices[self._images] = by_class.min(axis=0) if classes == 1 else np.sort(by_class, 0)[classes - 1]
        if detections > 1:
            cheapest_first = np.sort(self._case << 32 | by_level.take(self._levels)).astype(np.int32)
            counts = np.bincount(self._case, minlength=len(prices))
            last, has_enough = counts.cumsum() - counts + detections - 1, counts >= detections
            prices[has_enough] = np.maximum(prices[has_enough], cheapest_first[last[has_enough]])
            prices[~has_enough] = NEVER
        return -self._cohort.pool(-prices)[self.units]


class Calibrator:
    def __init__(self, rule: Rule, scores: Scores, cohort: Cohort, seed: int) -> None:
        assert rule.calibrate
        self._rule, self._target, self._scores, self._cohort = rule, rule.calibrate, scores, cohort
        self._seed = seed
        self._rankings = [_Levels(top, cohort.truth) for top in cohort.pool(scores.top).T]
        self._eligible = ~cohort.ungradable
        if rule.calibrate.confidence is not None:
            self._eligible &= _one_per_cluster(cohort, seed)

    def fit(self, use: np.ndarray) -> Thresholds:
        """One fit per row of the boolean matrix `use`. Each must support a threshold for some class."""
        weights = (use & self._eligible).astype(np.int32)
        fitted = self._fit(weights)
        for tau, row in zip(fitted.tau, weights, strict=True):
            if np.isnan(tau).all():
                raise UndefinedError(f"the data cannot support any threshold: {self._why_not(row)}")
        return fitted

    def bootstrap(self, confidence: float) -> np.ndarray:
        """Low and high bounds of each class's tau. A draw that supports none counts as above every score."""
        clusters = self._cohort.clusters
        count = clusters.max() + 1
        random = np.random.RandomState(self._seed)
        step = max(1, CELLS_AT_ONCE // len(clusters))
        draws = []
        for done in range(0, BOOTSTRAP_DRAWS, step):
            picks = random.randint(count, size=(min(step, BOOTSTRAP_DRAWS - done), count))
            times = np.array([np.bincount(row, minlength=count) for row in picks], np.int32)
            draws.append(self._fit(times.take(clusters, axis=1) * self._eligible).tau)
        tail = (1 - confidence) / 2
        return np.sort(np.concatenate(draws), axis=0)[
            [round(q * (BOOTSTRAP_DRAWS - 1)) for q in (tail, 1 - tail)]
        ]

    def _fit(self, weights: np.ndarray) -> Thresholds:
        positives, negatives = self._sizes(weights)
        curves = [_Curve(ranking, weights) for ranking in self._rankings]

        def at_equal_fpr(allowed: np.ndarray) -> Thresholds:
            return _by_class([curve.lowest_within(allowed) for curve in curves])

        if self._target.method == "youden":
            fitted = _by_class([curve.youden(positives, negatives) for curve in curves])
        elif self._target.method == "fpr":
            fitted = at_equal_fpr(self._allowed(negatives))
        else:
            fitted = at_equal_fpr(self._for_whole_rule(weights, curves))
        fitted.tau[(positives == 0) | (negatives == 0)] = np.nan
        return fitted

    def _for_whole_rule(self, weights: np.ndarray, curves: list[_Curve]) -> np.ndarray:
        """The false positives that every class is allowed, so that the whole rule just meets its target."""
        positives, negatives = self._sizes(weights)
        for_sensitivity = self._target.method == "sensitivity"
        allowed = self._allowed(positives if for_sensitivity else negatives)
        prices = self._side.prices(np.hstack([curve.prices() for curve in curves]))
        found = []
        for row, (price, weight) in enumerate(zip(prices, weights[:, self._side.units], strict=True)):
            most = negatives[row]
            flagged = np.bincount(price.clip(max=most + 1), weight, most + 2).cumsum()[:-1]  # At each price.
            if for_sensitivity:
                is_enough = positives[row] - flagged <= allowed[row]
                found.append(is_enough.argmax() if is_enough.any() else -1)
            else:
                found.append((flagged <= allowed[row]).sum() - 1)
        return np.array(found)

    @cached_property
    def _side(self) -> _Side:
        is_counted = self._cohort.truth == (self._target.method == "sensitivity")
        return _Side(self._rule, self._scores, self._rankings, self._cohort, is_counted)

    def _sizes(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        positives = weights.sum(axis=-1, where=self._cohort.truth, dtype=np.int64)
        return positives, weights.sum(axis=-1, dtype=np.int64) - positives

    def _allowed(self, cases: np.ndarray) -> np.ndarray:
        target = self._target
        rate = target.max_fpr if target.min_sensitivity is None else 1 - target.min_sensitivity
        # Under a joint guarantee, each further threshold uses up one order statistic.
        spent = len(self._rankings) - 1 if target.confidence and target.method != "fpr" else 0
        return np.array([errors_allowed(int(n), rate, target.confidence) for n in cases]) - spent

    def _why_not(self, weights: np.ndarray) -> str:
        positives, negatives = self._sizes(weights)
        if not positives or not negatives:
            return f"it has {positives} positives and {negatives} negatives, and needs both"
        cases, noun = (
            (positives, "positives") if self._target.method == "sensitivity" else (negatives, "negatives")
        )
        if self._target.confidence and self._allowed(np.array([cases]))[0] < 0:
            return f"{cases} independent {noun} are too few to guarantee the limit"
        return "no observed score separates the two sides well enough"


def _by_class(fits: list[Thresholds]) -> Thresholds:
    return Thresholds(*(np.column_stack(part) for part in zip(*fits, strict=True)))


def _one_per_cluster(cohort: Cohort, seed: int) -> np.ndarray:
    """A guarantee needs independent cases: keep one positive and one negative of each cluster, at random."""
    shuffled = np.random.RandomState(seed).permutation(np.flatnonzero(~cohort.ungradable))
    first = np.unique(2 * cohort.clusters[shuffled] + cohort.truth[shuffled], return_index=True)[1]
    kept = np.zeros(len(cohort), bool)
    kept[shuffled[first]] = True
    return kept
