"""Screening: should this image be flagged? Any task with a score per class can answer."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from visado.datasets.folds import Folds
from visado.exhibits.parts import Exhibits, Table
from visado.plan.rule_spec import Rule
from visado.screening.fitting import Calibrator, Thresholds
from visado.screening.rules import Scores, fixed_tau, shipped
from visado.stats import binary
from visado.stats.estimate import ratio
from visado.stats.flag_metrics import FLAG_METRICS, RULE_AUC, Flags
from visado.stats.metric import Metric, by_name
from visado.tasks import flag_exhibits
from visado.tasks.decisions import FLAG, Decisions
from visado.tasks.question import GROUPS_METHOD, Answers, Material, Question

LEAST_TAU = 1e-12  # So that a tau of 0 can divide.


class Ruling(NamedTuple):
    """What made the decisions."""

    rule: Rule
    tau: np.ndarray  # A row for each fold, or a single row.
    folds: Folds | None = None

    def fit_of(self, units: Any) -> Any:
        """The row of `tau` that decided each."""
        return np.zeros_like(units) if self.folds is None else self.folds.of_unit[units]


@dataclass(frozen=True, eq=False)
class Flagged(Answers[Flags]):
    material: Material
    decisions: np.ndarray
    score: np.ndarray
    tau: dict[str, float] | None = None
    over_tau: np.ndarray | None = None
    abstained: np.ndarray | None = None
    ruling: Ruling | None = None
    seen: Scores | None = None  # What the decisions were made from. A person's have none.

    @property
    def rule_score(self) -> np.ndarray:
        return self.score if self.over_tau is None else self.over_tau

    @property
    def truth(self) -> np.ndarray | None:
        return None if self.material.cases.positive is None else self.material.cohort.truth

    def of(self, class_name: str | None) -> "Flagged":
        """The answers to one of the task's `screened`."""
        return self

    def sample(self, units: np.ndarray, prevalence: float | None = None) -> Flags:
        return self._sample(~self.decisions, units, prevalence)

    def worst(self, judged: Flags, units: np.ndarray, metric: Metric[Flags], class_name: str | None) -> Flags:
        if metric.reads == "decisions":
            return judged
        if metric.reads == "values":
            return self._sample(self.score < 0.5, units)
        return self._least_area(units, self.rule_score if metric is RULE_AUC else self.score)

    def paired(self, reference: Self, units: np.ndarray) -> tuple[Flags, Flags]:
        if reference.abstained is not None and self.abstained is not None:
            # The worst case for a drop is that the reference was right where it alone abstained.
            alone = reference.abstained & ~self.abstained
            truth = self.material.cohort.truth_if(~self.decisions)
            decisions, score = (np.where(alone, truth, own) for own in (reference.decisions, reference.score))
            reference = replace(reference, decisions=decisions, score=score)
        return reference._sample(~self.decisions, units), self.sample(units)

    def flips(self, before: Self) -> np.ndarray:
        old, new = (False if own.abstained is None else own.abstained for own in (before, self))
        return super().flips(before) | (old != new)

    def screenings(self) -> Mapping[str, Flags]:
        return {"": self.sample(~self.material.cohort.ungradable)}

    def at_best(self, unseen: np.ndarray) -> Self:
        return replace(self, decisions=self.decisions | (unseen & self.material.cohort.truth))

    def counts(self, units: np.ndarray) -> binary.Counts:
        """Ungradable units count as errors."""
        return binary.count(self.material.cohort.truth_if(~self.decisions)[units], self.decisions[units])

    def tally(self, units: np.ndarray) -> dict[str, float]:
        return binary.tally(self.counts(units))

    def missed(self) -> np.ndarray:
        return self.material.cohort.truth & ~self.decisions

    def misfits(self) -> np.ndarray:
        lowest, highest = flag_exhibits.span(self.score)
        return np.abs((self.score - lowest) / (highest - lowest) - self.material.cohort.truth)

    def name_of(self, decision: Any) -> str:
        return "flagged" if decision else "cleared"

    def detail(self, whole: Flags, metric: str, at: int | None) -> str:
        material = self.material
        missed = Counter(material.labels[self.missed()].tolist())
        if not missed or len(set(material.labels[material.cohort.truth].tolist())) < 2:
            return whole.detail(metric, at)
        label, count = missed.most_common(1)[0]
        return whole.detail(metric, at, f", {count} of them {material.dataset.label or 'label'}={label}")

    def metrics_table(self, judged: Flags, basis: str) -> Table:
        """The judged figures, and beside them what else the ungradable units could mean."""
        ungradable, prevalence = self.material.cohort.ungradable, judged.prevalence
        if not ungradable.any():
            return flag_exhibits.metrics_table({basis: (judged,) * 3})
        everyone, graded = np.ones(len(ungradable), bool), self.sample(~ungradable, prevalence)
        least, most = (
            [self._least_area(everyone, sign * own) for own in (self.score, self.rule_score)]
            for sign in (1, -1)
        )
        worst = self.sample(everyone, prevalence), *least
        best = self._sample(self.decisions, everyone, prevalence), *most
        return flag_exhibits.metrics_table(
            {
                f"judged ({basis})": worst if len(judged.truth) == len(everyone) else (judged,) * 3,
                "gradable only": (graded,) * 3,
                "worst case": worst,
                "best case": best,
            }
        )

    def summary(self, judged: Flags, basis: str, subject: str) -> tuple[str, list[Table]]:
        graded = self.sample(~self.material.cohort.ungradable)
        tables = [self.metrics_table(judged, basis), flag_exhibits.confusion_table(graded, judged)]
        return flag_exhibits.answer(graded, judged, subject), tables

    def exhibits(self, judged: Flags, basis: str, case_names: Sequence[str]) -> Exhibits:
        graded = self.sample(~self.material.cohort.ungradable)
        return Exhibits(
            answer=flag_exhibits.answer(graded, judged),
            tables=[
                self.metrics_table(judged, basis),
                flag_exhibits.confusion_table(graded, judged),
                flag_exhibits.per_label_table(self.material, self.decisions),
            ],
            charts=flag_exhibits.charts(graded, judged, self.tau),
            worst=flag_exhibits.worst_errors(self.material, self.decisions, self.score, case_names),
        )

    def _least_area(self, units: np.ndarray, score: np.ndarray) -> Flags:
        """With the truths for ungradable units that give `score` its lowest AUC.

        For any number of positives among them, the lowest scores are the worst choice. Each number is tried.
        """
        cohort, ranks = self.material.cohort, pd.Series(score).where(units).rank().to_numpy()
        graded, unknown = units & ~cohort.ungradable, np.flatnonzero(units & cohort.ungradable)
        if len(np.unique(cohort.truth[graded])) < 2:
            return self.sample(graded)
        unknown = unknown[np.argsort(ranks[unknown], kind="stable")]
        positives = cohort.truth[units].sum() + np.arange(len(unknown) + 1)
        rank_sums = ranks[units & cohort.truth].sum() + np.append(0, ranks[unknown].cumsum())
        areas = ratio(rank_sums - positives * (positives + 1) / 2, positives * (units.sum() - positives))
        return self._sample(np.isin(np.arange(len(units)), unknown[: areas.argmin()]), units)

    def _sample(
        self, ungradable_are: np.ndarray, units: np.ndarray, prevalence: float | None = None
    ) -> Flags:
        truth, sampling = self.material.cohort.truth_if(ungradable_are), self.material.sampling.select(units)
        over_tau = None if self.over_tau is None else self.over_tau[units]
        return Flags(
            truth[units], self.decisions[units], self.score[units], prevalence, over_tau, sampling=sampling
        )


class Screen:
    """A dataset's scores as rules see them. It fits thresholds, and decides by them."""

    abstained: np.ndarray | None = None  # Per unit.

    def __init__(self, material: Material, scores: Scores, faint: Scores | None = None) -> None:
        """`faint` are scores too low for any rule. They still rank the images, for AUC."""
        self.material, self.scores, self.classes = material, scores, scores.classes
        self._ranked = scores.top if faint is None else np.maximum(scores.top, faint.top)
        self.highest = material.cohort.pool(self._ranked.max(axis=1))
        self._fitted: dict[tuple[Rule, bytes], Thresholds] = {}

    def of(self, class_name: str | None) -> "Screen":
        """What one of the task's `screened` sees."""
        return self

    def answers(self, rule: Rule, tau: np.ndarray) -> Flagged:
        return replace(self.deciding(self.scores.decide(tau, rule), tau), ruling=Ruling(rule, tau[None]))

    def deciding(self, flagged_images: np.ndarray, tau: np.ndarray | None = None) -> Flagged:
        named = None if tau is None else named_tau(self.classes, tau)
        over_tau = self._over(tau) if tau is not None and len(set(shipped(tau))) > 1 else None
        return Flagged(
            self.material,
            self.material.cohort.pool(flagged_images),
            self.highest,
            named,
            over_tau,
            abstained=self.abstained,
            seen=self.scores,
        )

    def calibrate(self, rule: Rule, training: np.ndarray) -> Thresholds:
        """One fit for each row of `training`, a mask of the units. A fixed tau is the same for all."""
        if rule.calibrate is None:
            tau = np.tile(fixed_tau(rule, self.classes), (len(training), 1))
            return Thresholds(tau, np.zeros(tau.shape, bool))
        if (key := (rule, training.tobytes())) not in self._fitted:
            self._fitted[key] = self._calibrator(rule).fit(training)
        return self._fitted[key]

    def out_of_fold(self, rule: Rule, fitted: Thresholds, folds: Folds) -> Flagged:
        """Each unit decided by the thresholds that were fitted without its fold."""
        by_fold = [self.answers(rule, tau) for tau in fitted.tau]
        decisions = np.select(list(folds.held_out), [each.decisions for each in by_fold], False)
        pooled = replace(by_fold[0], decisions=decisions, ruling=Ruling(rule, fitted.tau, folds))
        if rule.calibrate is None or len(self.classes) == 1:
            return replace(pooled, tau=None if rule.calibrate else by_fold[0].tau)
        over_tau = np.select(list(folds.held_out), [self._over(tau) for tau in fitted.tau])
        return replace(pooled, tau=None, over_tau=over_tau)

    def tau_bounds(self, rule: Rule) -> np.ndarray:
        """Rows low and high of a bootstrap of the calibration, by class."""
        return self._calibrator(rule).bootstrap(self.material.sampling.confidence)

    @cached_property
    def class_samples(self) -> dict[str, Flags]:
        """Each class's highest score alone, on the gradable units. No threshold has a part in them."""
        cohort = self.material.cohort
        graded = ~cohort.ungradable
        truth, sampling = cohort.truth[graded], self.material.sampling.select(graded)
        tops = zip(self.classes, cohort.pool(self._ranked)[graded].T, strict=True)
        return {name: Flags(truth, top > 0, top, sampling=sampling) for name, top in tops}

    def _over(self, tau: np.ndarray) -> np.ndarray:
        return self.material.cohort.pool((self._ranked / np.maximum(shipped(tau), LEAST_TAU)).max(axis=1))

    def _calibrator(self, rule: Rule) -> Calibrator:
        return Calibrator(rule, self.scores, self.material.cohort, self.material.sampling.seed)


def named_tau(classes: tuple[str, ...], tau: np.ndarray) -> dict[str, float]:
    return {name: value for name, value in zip(classes, tau.tolist(), strict=True) if not np.isnan(value)}


def flagged_by_reader(material: Material, column: str = FLAG) -> Flagged:
    """An image that the reader could not grade counts as rightly decided: the worst case for a drop."""
    assert isinstance(material.outputs, Decisions)
    flagged, unanswered = material.outputs.flags(column)
    if material.cases.positive is not None:
        flagged |= unanswered & material.cases.positive
    flagged = material.cohort.pool(flagged)
    return Flagged(material, flagged, flagged.astype(float))


def screening(without_a_rule: Callable[[Material], Flagged], *more: Metric[Flags]) -> Question:
    metrics = FLAG_METRICS | by_name(RULE_AUC, *more)
    return Question(
        metrics,
        ("mcc", "sensitivity", "specificity"),
        GROUPS_METHOD,
        without_a_rule,
        by_group=True,
        of_reader=flagged_by_reader,
    )
