"""The metrics of screening: each unit is flagged or cleared."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from visado.stats import binary, likelihood, ranking, samples
from visado.stats.bootstrap import BOOTSTRAP_METHOD, PAIRED_BOOTSTRAP_METHOD
from visado.stats.metric import Estimates, Metric, Sample, Support, by_name
from visado.stats.proportions import PAIRED_METHOD, PROPORTION_METHOD


@dataclass(frozen=True, eq=False)
class Flags(Sample):
    truth: np.ndarray
    flagged: np.ndarray
    score: np.ndarray  # The highest, which no threshold has touched.
    prevalence: float | None = None
    over_tau: np.ndarray | None = None  # The highest of each class's score over its tau, where taus differ.

    @cached_property
    def confusion(self) -> binary.Counts:
        return binary.count(self.truth, self.flagged)

    @property
    def rule_score(self) -> np.ndarray:
        """What rule_auc ranks by. One tau for all classes changes no rank."""
        return self.score if self.over_tau is None else self.over_tau

    def counts(self, at: int | None) -> dict[str, int]:
        return self.confusion._asdict()

    def support(self, metric: str, at: int | None) -> Support:
        tp, fp, fn, tn = self.confusion
        return {
            "sensitivity": Support(tp + fn, "positives", proportion=True),
            "specificity": Support(tn + fp, "negatives", proportion=True),
            "accuracy": Support(len(self.truth), proportion=self.prevalence is None),
            "ppv": Support(tp + fp, "flagged cases"),
            "npv": Support(tn + fn, "cleared cases"),
        }.get(metric, Support(len(self.truth)))

    def detail(self, metric: str, at: int | None, among_misses: str = "") -> str:
        tp, fp, fn, tn = self.confusion
        missed = f"{fn} of {tp + fn} positives missed{among_misses}"
        flagged = f"{fp} of {fp + tn} negatives flagged"
        both = f"{missed}; {flagged}"
        is_tied = tp + fn and fp + tn and self.score.min() == self.score.max()
        return {
            "sensitivity": missed,
            "specificity": flagged,
            "ppv": f"{fp} of {tp + fp} flagged cases are negative",
            "npv": f"{fn} of {tn + fn} cleared cases are positive",
            "auc": "every case has the same score" if is_tied else both,
        }.get(metric, both)


def _of_counts(sample: Flags) -> Estimates:
    cases = sample.truth, sample.flagged, sample.sampling
    draws = binary.redrawn(*cases) if len(sample.truth) else None
    found = binary.estimates(*cases, sample.prevalence, draws)
    found |= likelihood.likelihood_ratios(sample.confusion, draws, sample.sampling.confidence)
    return {(name, None): estimate for name, estimate in found.items()}


def _drops_of_counts(reference: Flags, candidate: Flags) -> Estimates:
    found = binary.drops(candidate.truth, reference.flagged, candidate.flagged, candidate.sampling)
    return {(name, None): estimate for name, estimate in found.items()}


def _auc(sample: Flags) -> Estimates:
    return {("auc", None): ranking.auc(sample.truth, sample.score, sample.sampling)}


def _rule_auc(sample: Flags) -> Estimates:
    return {("rule_auc", None): ranking.auc(sample.truth, sample.rule_score, sample.sampling)}


def _auc_drop(reference: Flags, candidate: Flags) -> Estimates:
    drop = ranking.auc_difference(candidate.truth, reference.score, candidate.score, candidate.sampling)
    return {("auc", None): drop}


def _squared_errors(sample: Flags) -> np.ndarray:
    return np.square(sample.score - sample.truth)


def _brier(sample: Flags) -> Estimates:
    return {("brier", None): samples.mean(_squared_errors(sample), sample.sampling, (0, 1))}


def _brier_drop(reference: Flags, candidate: Flags) -> Estimates:
    rises = _squared_errors(candidate) - _squared_errors(reference)
    return {("brier", None): samples.mean(rises, candidate.sampling, (-1, 1))}


_ratio = partial(Metric, intervals=_of_counts, bounds=(0, math.inf), method=likelihood.RATIO_METHOD)
_counted = partial(Metric, intervals=_of_counts, drops=_drops_of_counts, version=2)
_share = partial(_counted, method=PROPORTION_METHOD, drop_method=PAIRED_METHOD)
_drawn = partial(_counted, method=BOOTSTRAP_METHOD, drop_method=PAIRED_BOOTSTRAP_METHOD)
_RESTATED = f". At a stated prevalence, {BOOTSTRAP_METHOD}"
_predictive = partial(_drawn, method=PROPORTION_METHOD + _RESTATED)
_ranked = partial(Metric, reads="ranks", method=ranking.AUC_METHOD, drop_method=ranking.AUC_DROP_METHOD)

FLAG_METRICS = by_name(
    _share("sensitivity", "Sensitivity", one_label="positive"),
    _share("specificity", "Specificity", one_label="negative"),
    _predictive("ppv", "Positive predictive value"),
    _predictive("npv", "Negative predictive value"),
    _share("accuracy", "Accuracy", one_label="any", method=PROPORTION_METHOD + _RESTATED),
    _drawn("f1", "F1 score", method=binary.F1_METHOD + _RESTATED),
    _drawn("mcc", "Matthews correlation coefficient", bounds=(-1, 1)),
    _drawn("youden_j", "Youden's J", bounds=(-1, 1)),
    _ratio("lr_positive", "Positive likelihood ratio"),
    _ratio("lr_negative", "Negative likelihood ratio", higher_is_better=False),
    _ranked("auc", "Area under the ROC curve", _auc, _auc_drop),
)

# Only where one decision rests on several classes.
RULE_AUC = Metric(
    "rule_auc",
    "Area under the ROC curve of score over tau",
    _rule_auc,
    reads="ranks",
    method=ranking.AUC_METHOD,
)

# Only where the score is the probability that the unit is positive.
BRIER = Metric(
    "brier",
    "Brier score",
    _brier,
    _brier_drop,
    higher_is_better=False,
    reads="values",
    drop_needs_truth=True,
    method=samples.MEAN_METHOD,
    drop_method=f"on the paired differences, {samples.MEAN_METHOD}",
)
