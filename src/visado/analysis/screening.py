"""A rule's decisions on a dataset, and how good they are."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from visado.datasets.cohort import Cohort
from visado.datasets.folds import assign_folds
from visado.errors import PlanError
from visado.evidence.study import Source, Study
from visado.plan.schema import Rule
from visado.screening.fitting import Calibrator, Thresholds
from visado.screening.rules import Scores, UndefinedError, fixed_tau, positive_classes, score, unservable
from visado.stats import binary
from visado.stats.estimate import Estimate, Sampling
from visado.stats.ranking import auc
from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.outputs import Outputs

FIGURES = (*binary.METRICS, "auc")


@dataclass(frozen=True)
class Outcome:
    """Per unit: the decision, and the highest score, which no threshold has touched."""

    cohort: Cohort
    predicted: np.ndarray
    score: np.ndarray
    tau: dict[str, float] | None = None

    @property
    def worst_truth(self) -> np.ndarray:
        """The truth if every ungradable unit was decided wrongly."""
        return self.cohort.truth_if(~self.predicted)


class Assessment(NamedTuple):
    counts: binary.Counts
    estimates: dict[str, Estimate]


def scores_of(study: Study, source: Source, min_area: float) -> Scores:
    """Only the latest `min_area` is kept beside 0, since each is a copy of the detections."""
    if not min_area:
        return study.once(_scores, source, 0.0)
    latest = study.once(_latest_scores)
    if (source, min_area) not in latest:
        latest.clear()
        latest[source, min_area] = _scores(study, source, min_area)
    return latest[source, min_area]


def calibrator(study: Study, dataset: str, rule: Rule, reference: str | None = None) -> Calibrator:
    study.outputs(dataset, reference)  # Refuses a pass that was cut short.
    scores = scores_of(study, Source(dataset, reference), rule.min_area)
    return Calibrator(rule, scores, study.cohort(dataset), study.plan.visado.seed)


def thresholds(study: Study, rule: Rule, reference: str | None = None) -> Thresholds:
    """A calibrated rule is fitted for each model on its own outputs."""
    return study.once(_thresholds, rule, reference)


def tau_bounds(study: Study, dataset: str, rule: Rule) -> np.ndarray:
    """Rows low and high of a bootstrap of the calibration, by class."""
    if rule.calibrate and rule.calibrate.method in ("fpr", "youden"):  # These fit each class alone.
        rule = rule.model_copy(update={"min_classes": 1, "min_detections": 1})
    return study.once(_tau_bounds, dataset, rule)


def folds_of(study: Study, dataset: str, folds: int) -> np.ndarray:
    return study.once(_folds, dataset, folds)


def fold_decisions(
    study: Study, dataset: str, rule: Rule, fold_of: np.ndarray
) -> tuple[Thresholds, list[np.ndarray]]:
    """For each fold, the thresholds fitted on the other folds, and their decisions on every unit."""
    fitted = calibrator(study, dataset, rule).fit(fold_of != np.arange(fold_of.max() + 1)[:, None])
    scores, cohort = scores_of(study, Source(dataset), rule.min_area), study.cohort(dataset)
    return fitted, [cohort.pool(scores.decide(tau, rule)) for tau in fitted.tau]


def outcome(study: Study, source: Source, rule: Rule | None) -> Outcome:
    """Without a rule, a classifier flags an image whose most probable class is a positive one."""
    tau = None if rule is None else thresholds(study, rule, source.reference).tau
    (outputs,) = study.load([source])
    require_servable(study, source.dataset, rule, outputs)
    scores = scores_of(study, source, rule.min_area if rule else 0)
    cohort = study.cohort(source.dataset, source.sample)
    if rule is None or tau is None:
        assert isinstance(outputs, Probabilities)
        is_positive = positive_classes(study.plan.model, study.plan.datasets[source.dataset].positive)
        flagged, named = is_positive[outputs.values.argmax(axis=1)], None
    else:
        flagged, named = scores.decide(tau, rule), named_tau(scores.classes, tau)
    return Outcome(cohort, cohort.pool(flagged), cohort.pool(scores.top.max(axis=1)), named)


def named_tau(classes: tuple[str, ...], tau: np.ndarray) -> dict[str, float]:
    return {name: value for name, value in zip(classes, tau.tolist(), strict=True) if not np.isnan(value)}


def require_servable(study: Study, dataset: str, rule: Rule | None, outputs: Outputs) -> None:
    if rule is not None and (reason := unservable(rule, outputs)):
        raise PlanError(f"datasets.{dataset}: {reason}", public=reason)


def judged_units(study: Study, dataset: str, cohort: Cohort) -> np.ndarray:
    """Ungradable units count, as errors, unless the plan limits their share through `coverage`."""
    own = (gate for gate in study.plan.gates.values() if (gate.dataset, gate.check) == (dataset, "metrics"))
    gated = any("coverage" in gate.min for gate in own)
    return ~cohort.ungradable if gated else np.ones(len(cohort), bool)


def assess(
    found: Outcome, truth: np.ndarray, units: np.ndarray, sampling: Sampling, prevalence: float | None = None
) -> Assessment:
    truth, predicted, sampling = truth[units], found.predicted[units], sampling.select(units)
    estimates = binary.estimates(truth, predicted, sampling, prevalence)
    return Assessment(
        binary.count(truth, predicted), estimates | {"auc": auc(truth, found.score[units], sampling)}
    )


def assess_rule(study: Study, dataset: str, rule: Rule | None, prevalence: float | None) -> Assessment:
    """The figures that gates judge."""
    found = outcome(study, Source(dataset), rule)
    units = judged_units(study, dataset, found.cohort)
    return assess(found, found.worst_truth, units, study.sampling(found.cohort), prevalence)


def count(cohort: Cohort, predicted: np.ndarray, units: np.ndarray) -> binary.Counts:
    """Ungradable units count as errors."""
    return binary.count(cohort.truth_if(~predicted)[units], predicted[units])


def tally(cohort: Cohort, predicted: np.ndarray, units: np.ndarray) -> dict[str, float]:
    """Counts and point values, without intervals."""
    counts = count(cohort, predicted, units)
    return {**counts._asdict(), **binary.values(counts)}


def _latest_scores(_study: Study) -> dict[tuple[Source, float], Scores]:
    return {}


def _scores(study: Study, source: Source, min_area: float) -> Scores:
    (outputs,) = study.load([source])
    return score(outputs, study.plan.model, study.plan.datasets[source.dataset].positive, min_area)


def _thresholds(study: Study, rule: Rule, reference: str | None) -> Thresholds:
    classes = study.plan.model.findings
    if rule.calibrate is None:
        return Thresholds(fixed_tau(rule, classes), np.zeros(len(classes), bool))
    dataset = rule.calibrate.on
    require_servable(study, dataset, rule, study.outputs(dataset, reference))
    everyone = np.ones((1, len(study.cohort(dataset))), bool)
    try:
        fitted = calibrator(study, dataset, rule, reference).fit(everyone)
    except UndefinedError as reason:  # The gate that shows it may judge another dataset.
        raise UndefinedError(f"in calibration on {dataset}, {reason}") from None
    return Thresholds(fitted.tau[0], fitted.at_floor[0])


def _tau_bounds(study: Study, dataset: str, rule: Rule) -> np.ndarray:
    return calibrator(study, dataset, rule).bootstrap(study.plan.visado.confidence)


def _folds(study: Study, dataset: str, folds: int) -> np.ndarray:
    return assign_folds(study.cohort(dataset), folds, study.plan.visado.seed)
