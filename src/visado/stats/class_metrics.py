"""The metrics of a choice among classes."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from visado.stats import multiclass
from visado.stats.binary import F1_METHOD
from visado.stats.bootstrap import BOOTSTRAP_METHOD, PAIRED_BOOTSTRAP_METHOD
from visado.stats.confidence import ECE_DROP_METHOD, ECE_METHOD, LOSS_DROP_METHOD, LOSS_METHOD
from visado.stats.metric import Estimates, Metric, Sample, Support, by_name
from visado.stats.proportions import PAIRED_METHOD, PROPORTION_METHOD

MOST_PAIRS = 5


@dataclass(frozen=True, eq=False)
class Choices(Sample):
    truth: np.ndarray  # Indexes `classes`.
    probabilities: np.ndarray
    averaged: np.ndarray | None = None  # By class: whether it counts in a mean over classes. Default: all do.
    grades: np.ndarray | None = None  # By class: its place from the lowest, where classes have an order.

    @property
    def averaged_classes(self) -> list[str]:
        return [name for at, name in enumerate(self.classes) if self.averaged is None or self.averaged[at]]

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
        if absent := [name for name in self.averaged_classes if not matrix[self.classes.index(name)].any()]:
            return f"{said}; no image is labelled {', '.join(absent[:5])}, which `ignore` would leave out"
        pairs = self.confused_pairs
        return said + (", most often {} taken for {} ({})".format(*pairs[0]) if pairs else "")


def _intervals(sample: Choices) -> Estimates:
    return multiclass.estimates(sample.truth, sample.probabilities, sample.sampling, sample.averaged)


def _drops(reference: Choices, candidate: Choices) -> Estimates:
    both = reference.probabilities, candidate.probabilities
    return multiclass.drops(candidate.truth, *both, candidate.sampling, candidate.averaged)


_metric = partial(Metric, intervals=_intervals, drops=_drops)
_share = partial(_metric, method=PROPORTION_METHOD, drop_method=PAIRED_METHOD, version=2)
_drawn = partial(_metric, method=BOOTSTRAP_METHOD, drop_method=PAIRED_BOOTSTRAP_METHOD, version=2)
_averaged = partial(
    _drawn,
    method=f"{BOOTSTRAP_METHOD}, never tighter than Clopper-Pearson's with the classes weighted equally",
    drop_method=f"{PAIRED_BOOTSTRAP_METHOD}, never tighter than Tango's with the classes weighted equally",
)
_loss = partial(_metric, higher_is_better=False, reads="values")
_log_loss = partial(_loss, method=LOSS_METHOD, drop_method=LOSS_DROP_METHOD, version=2)

CLASS_METRICS = by_name(
    _share("accuracy", "Accuracy", one_label="any"),
    _averaged("balanced_accuracy", "Balanced accuracy"),
    _averaged("macro_f1", "Macro-F1"),
    _drawn("mcc", "Matthews correlation coefficient", bounds=(-1, 1)),
    _drawn("kappa", "Cohen's kappa, unweighted", bounds=(-1, 1)),
    _log_loss("cross_entropy", "Cross-entropy", bounds=(0, math.inf), one_label="any"),
    _loss("ece", "Expected calibration error", method=ECE_METHOD, drop_method=ECE_DROP_METHOD),
    _share("recall", "Recall", per_class=True),
    _drawn("precision", "Precision", per_class=True, method=PROPORTION_METHOD),
    _drawn("f1", "F1 score", per_class=True, method=F1_METHOD),
)
