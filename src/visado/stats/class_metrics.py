"""The metrics of a choice among classes."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from visado.stats import multiclass
from visado.stats.metric import Estimates, Metric, Sample, Support, by_name

MOST_PAIRS = 5


@dataclass(frozen=True, eq=False)
class Choices(Sample):
    truth: np.ndarray  # Indexes `classes`.
    probabilities: np.ndarray

    @cached_property
    def confusion(self) -> np.ndarray:
        return multiclass.confusion(self.truth, self.probabilities.argmax(axis=1), len(self.classes))

    @cached_property
    def confused_pairs(self) -> list[tuple[str, str, int]]:
        """The commonest errors: the truth, what it is taken for, and how often."""
        matrix, names = self.confusion, self.classes
        true, chosen = np.nonzero(matrix - np.diag(matrix.diagonal()))
        order = np.argsort(-matrix[true, chosen], kind="stable")[:MOST_PAIRS]
        return [
            (names[a], names[b], int(matrix[a, b])) for a, b in zip(true[order], chosen[order], strict=True)
        ]

    def support(self, metric: str, at: int | None) -> Support:
        if at is None:
            return Support(len(self.truth), "images", proportion=metric == "accuracy")
        return Support(int(self.confusion[at].sum()), f"{self.classes[at]} images", metric == "recall")

    def detail(self, metric: str, at: int | None) -> str:
        matrix = self.confusion
        if at is not None:
            found, name = matrix[at, at], self.classes[at]
            others = matrix[:, at].sum() - found
            return f"{found} of {matrix[at].sum()} {name} images found, and {others} others taken for it"
        said = f"{len(self.truth) - np.trace(matrix)} of {len(self.truth)} images are wrong"
        if absent := [
            name for name, count in zip(self.classes, matrix.sum(axis=1), strict=True) if not count
        ]:
            return f"{said}; no image is labelled {', '.join(absent[:5])}"
        pairs = self.confused_pairs
        return said + (", most often {} taken for {} ({})".format(*pairs[0]) if pairs else "")


def _intervals(sample: Choices) -> Estimates:
    return multiclass.estimates(sample.truth, sample.probabilities, sample.sampling)


def _drops(reference: Choices, candidate: Choices) -> Estimates:
    both = reference.probabilities, candidate.probabilities
    return multiclass.drops(candidate.truth, *both, candidate.sampling)


_metric = partial(Metric, intervals=_intervals, drops=_drops)
_loss = partial(_metric, higher_is_better=False, reads="values")

CLASS_METRICS = by_name(
    _metric("accuracy", "Accuracy", one_label="any"),
    _metric("balanced_accuracy", "Balanced accuracy"),
    _metric("macro_f1", "Macro-F1"),
    _metric("mcc", "Matthews correlation coefficient", bounds=(-1, 1)),
    _metric("kappa", "Cohen's kappa, unweighted", bounds=(-1, 1)),
    _loss("cross_entropy", "Cross-entropy", bounds=(0, math.inf), one_label="any"),
    _loss("ece", "Expected calibration error"),
    _metric("recall", "Recall", per_class=True),
    _metric("precision", "Precision", per_class=True),
    _metric("f1", "F1 score", per_class=True),
)
