"""Stratified folds that never split a cluster."""

from typing import NamedTuple

import numpy as np

from visado.datasets.cases import PRESENT
from visado.datasets.cohort import Cohort
from visado.errors import UndefinedError

USUAL_FOLDS = 5


class Folds(NamedTuple):
    of_unit: np.ndarray

    @property
    def held_out(self) -> np.ndarray:
        """Folds by units: whether the unit is in the fold."""
        return self.of_unit == np.arange(self.of_unit.max() + 1)[:, None]

    @property
    def training(self) -> np.ndarray:
        return ~self.held_out


def assign_folds(cohort: Cohort, folds: int, seed: int) -> np.ndarray:
    """Each unit's fold. Where every unit stands alone, these are exactly StratifiedKFold's."""
    if cohort.findings is not None:
        return _dealt_by_rarest(cohort.findings == PRESENT, cohort.clusters, folds, seed)
    positive = np.bincount(cohort.clusters, cohort.truth) > 0
    graded = np.flatnonzero(np.bincount(cohort.clusters, ~cohort.ungradable))
    positives = int(positive.sum())
    if min(positives, len(graded) - positives) < folds:
        raise UndefinedError(
            f"{folds} folds need at least {folds} independent positives and as many negatives; "
            f"there are {positives} and {len(graded) - positives}"
        )
    fold_of = np.arange(len(positive)) % folds  # Stands for clusters that are wholly ungradable.
    # Each side takes its turn at the folds and shuffles its share. Importing scikit-learn would take longer.
    like_first, random = positive[graded] == positive[graded[0]], np.random.RandomState(seed)
    shares = np.split(np.arange(len(graded)) % folds, [like_first.sum()])
    for side, share in zip((like_first, ~like_first), shares, strict=True):
        fold_of[graded[side]] = random.permutation(np.sort(share))
    return fold_of[cohort.clusters]


def _dealt_by_rarest(present: np.ndarray, clusters: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Clusters are sorted by their findings, the rarest deciding first, and dealt out in turn."""
    if (count := clusters.max() + 1) < folds:
        raise UndefinedError(f"{folds} folds need at least {folds} independent cases; there are {count}")
    has = np.array([np.bincount(clusters, column) > 0 for column in present.T])
    commonest_first = has[np.argsort(-has.sum(axis=1), kind="stable")]
    order = np.lexsort((np.random.RandomState(seed).permutation(count), *commonest_first))
    return (np.argsort(order) % folds)[clusters]
