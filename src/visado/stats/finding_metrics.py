"""The metrics of findings: each class is a screening question of its own, on the same units."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from visado.errors import some
from visado.stats import precision_recall
from visado.stats.estimate import UNDEFINED, Estimate, bounded, z_score
from visado.stats.flag_metrics import BRIER, FLAG_METRICS, Flags
from visado.stats.metric import Estimates, Metric, Sample, Support, by_name
from visado.stats.ranking import auc_influence

MACRO_METHOD = (
    "the classes' own margins, combined: up to z standard errors of each add as the classes' errors "
    "correlate by group (never less than in squares), and the rest of each adds in full"
)


@dataclass(frozen=True, eq=False)
class Findings(Sample):
    """A class may lack the units whose truth is unknown for it. Cluster codes mean the same in all."""

    flags: Sequence[Flags]  # In the order of `classes`.

    @cached_property
    def each(self) -> Mapping[str, Flags]:
        return {
            name: replace(own, sampling=replace(self.sampling, clusters=own.sampling.clusters))
            for name, own in zip(self.classes, self.flags, strict=True)
        }

    def counts(self, at: int | None) -> dict[str, int] | None:
        return None if at is None else self.flags[at].counts(None)

    def support(self, metric: str, at: int | None) -> Support:
        if at is None:
            return Support(max(len(own.truth) for own in self.flags))
        return self.flags[at].support(metric, None)

    def detail(self, metric: str, at: int | None) -> str:
        if at is not None:
            return self.flags[at].detail(metric, None)
        averaged = FLAG_METRICS[metric.removeprefix("macro_")]
        values = {name: averaged.estimate(own).value for name, own in self.each.items()}
        if undefined := [name for name, value in values.items() if np.isnan(value)]:
            return f"{some(undefined)} has no {averaged.name}; `ignore` would leave it out"
        lowest = min(values, key=values.__getitem__)
        return f"of {len(values)} classes, {lowest} has the lowest {averaged.name}, {values[lowest]:.3f}"


@dataclass(frozen=True)
class OfEachClass(Metric[Any]):
    """A metric of `Flags`, asked of one class's."""

    of_one: Metric[Flags] = field(kw_only=True)

    def estimate(self, sample: Findings, class_name: str | None = None) -> Estimate:
        return self.of_one.estimate(sample.each[str(class_name)])

    def drop(self, reference: Findings, candidate: Findings, class_name: str | None = None) -> Estimate:
        return self.of_one.drop(reference.each[str(class_name)], candidate.each[str(class_name)])


def _of_each_class(metric: Metric[Flags]) -> OfEachClass:
    same = {key.name: getattr(metric, key.name) for key in fields(Metric)}
    return replace(OfEachClass(**same, of_one=metric), per_class=True, one_label=None)


def _average_precision(sample: Flags) -> Estimates:
    found = precision_recall.average_precision(sample.truth, sample.score, sample.sampling)
    return {("average_precision", None): found}


def _average_precision_drop(reference: Flags, candidate: Flags) -> Estimates:
    both = reference.score, candidate.score
    drop = precision_recall.average_precision_drop(candidate.truth, *both, candidate.sampling)
    return {("average_precision", None): drop}


AVERAGE_PRECISION = Metric(
    "average_precision",
    "Average precision",
    _average_precision,
    _average_precision_drop,
    reads="ranks",
    drop_needs_truth=True,
    method=precision_recall.AP_METHOD,
    drop_method=precision_recall.AP_DROP_METHOD,
)

Influence = Callable[[Flags], np.ndarray]  # How much each unit moves a class's figure.


def _on_auc(own: Flags) -> np.ndarray:
    return auc_influence(own.truth, own.score)


def _on_f1(own: Flags) -> np.ndarray:
    if own.prevalence is not None:  # With no influence known, the margins add in full.
        return np.zeros(len(own.truth))
    hits, marks = 2.0 * (own.truth & own.flagged), own.truth.astype(float) + own.flagged
    return (hits - marks * hits.sum() / marks.sum()) / marks.sum()


def _mean_over_classes(
    sample: Findings, estimates: Sequence[Estimate], influence: Callable[[str], np.ndarray]
) -> Estimate:
    """Undefined if any class is, so that the mean never leaves out a class that was not tested."""
    value, low, high = np.array(estimates).T
    if np.isnan(value).any():
        return UNDEFINED
    codes = {
        name: np.arange(len(own.truth)) if own.sampling.clusters is None else own.sampling.clusters
        for name, own in sample.each.items()
    }
    clusters = max(own.max() for own in codes.values()) + 1
    pulls = np.array([np.bincount(own, influence(name), clusters) for name, own in codes.items()])
    errors = np.linalg.norm(pulls, axis=1)
    directions = pulls / np.where(errors > 0, errors, 1)[:, None]

    def margin(margins: np.ndarray) -> float:
        # What a class allows for cases that the sample lacks may be needed by all classes at once.
        seen = np.minimum(margins, z_score(sample.sampling.confidence) * errors)
        together = max(np.linalg.norm(seen @ directions), np.linalg.norm(seen))
        return float((margins - seen).sum() + together) / len(margins)

    return bounded(value.mean(), value.mean() - margin(value - low), value.mean() + margin(high - value))


def _macro(one: Metric[Flags], influence: Influence, sample: Findings) -> Estimates:
    each = sample.each
    mean = _mean_over_classes(sample, list(map(one.estimate, each.values())), lambda x: influence(each[x]))
    return {(f"macro_{one.name}", None): mean}


def _macro_drop(
    one: Metric[Flags], influence: Influence, reference: Findings, candidate: Findings
) -> Estimates:
    before, after = reference.each, candidate.each
    drops = [one.drop(before[name], after[name]) for name in after]
    mean = _mean_over_classes(candidate, drops, lambda x: influence(before[x]) - influence(after[x]))
    return {(f"macro_{one.name}", None): mean}


def _averaged(name: str, label: str, influence: Influence) -> Metric[Findings]:
    one = FLAG_METRICS[name]
    return Metric(
        f"macro_{name}",
        label,
        partial(_macro, one, influence),
        partial(_macro_drop, one, influence),
        reads=one.reads,
        drop_needs_truth=one.reads != "decisions",
        version=one.version,
        method=MACRO_METHOD,
        drop_method=MACRO_METHOD,
    )


MACRO_METRICS = by_name(_averaged("auc", "Macro-AUC", _on_auc), _averaged("f1", "Macro-F1", _on_f1))
FINDING_METRICS = MACRO_METRICS | by_name(
    *map(_of_each_class, [*FLAG_METRICS.values(), AVERAGE_PRECISION, BRIER])
)
