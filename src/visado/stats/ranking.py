"""How well scores rank positives above negatives: the ROC curve and the area under it."""

import math

import numpy as np

from visado.stats.estimate import UNDEFINED, Estimate, Sampling, beta_floor, bounded, score_margin, worth

_VARIANCE = "DeLong's variance, or Obuchowski's for groups where that is larger"
_SIZE = "n is the effective number of groups in the scarcer class"
AUC_METHOD = (
    "percentiles of a beta distribution fitted to the mean and variance of AUC x Beta(n, 1), and of "
    f"(1 - AUC) x Beta(n, 1) for the upper bound, where {_SIZE} and the AUC has {_VARIANCE}. "
    "It is wider than the normal interval of pROC's ci.auc"
)
AUC_DROP_METHOD = (
    f"the margin h + sqrt(h² + z²V), with h = z² / 2n, where {_SIZE} and V is, for the paired "
    f"difference, {_VARIANCE}"
)


def auc_value(truth: np.ndarray, scores: np.ndarray) -> float:
    """The area alone. NaN with one class, all-tied scores or a NaN score."""
    truth = np.asarray(truth, dtype=bool)
    return float(_placements(truth, scores)[truth].mean()) if ranks_anything(truth, scores) else math.nan


def auc(truth: np.ndarray, scores: np.ndarray, sampling: Sampling) -> Estimate:
    """The area, with bounds from a beta distribution that has DeLong's variance."""
    truth = np.asarray(truth, dtype=bool)
    if not ranks_anything(truth, scores):
        return UNDEFINED
    placements, codes = _placements(truth, scores), sampling.codes(len(truth))
    area = float(placements[truth].mean())
    variance, clusters = _variance(truth, placements - area, codes), fewest_clusters(truth, codes)
    low = beta_floor(area, variance, clusters, sampling.confidence)
    high = 1 - beta_floor(1 - area, variance, clusters, sampling.confidence)
    return bounded(area, low, high).at_size(clusters)


def auc_difference(truth: np.ndarray, first: np.ndarray, second: np.ndarray, sampling: Sampling) -> Estimate:
    """First minus second on the same cases, with DeLong's paired variance."""
    truth = np.asarray(truth, dtype=bool)
    if not (ranks_anything(truth, first) and ranks_anything(truth, second)):
        return UNDEFINED
    change, codes = _placements(truth, first) - _placements(truth, second), sampling.codes(len(truth))
    difference = auc_value(truth, first) - auc_value(truth, second)
    variance, clusters = _variance(truth, change - difference, codes), fewest_clusters(truth, codes)
    margin = score_margin(variance, 1 / clusters, sampling.confidence)
    return bounded(difference, max(-1.0, difference - margin), min(1.0, difference + margin)).at_size(
        clusters
    )


def auc_influence(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """How much each case moves the area, which must be defined."""
    placements = _placements(truth, scores)
    return (placements - placements[truth].mean()) / np.where(truth, truth.sum(), (~truth).sum())


def roc_points(truth: np.ndarray, scores: np.ndarray, limit: int = 120) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates at up to `limit` points spread along the curve; none if undefined."""
    truth = np.asarray(truth, dtype=bool)
    if not ranks_anything(truth, scores):
        return np.empty(0), np.empty(0)
    _, negatives, positives = score_levels(truth, scores)
    fpr, tpr = (np.append(0, np.cumsum(counts[::-1])) / counts.sum() for counts in (negatives, positives))
    if len(fpr) <= limit:
        return fpr, tpr
    # Both ends of the step that each mark falls on are kept, so a long run of ties keeps its corners.
    ends = np.searchsorted(fpr + tpr, np.linspace(0, 2, limit // 2)[1:-1])
    kept = np.unique(np.concatenate([[0, len(fpr) - 1], ends - 1, ends]))
    return fpr[kept], tpr[kept]


def ranks_anything(truth: np.ndarray, scores: np.ndarray) -> bool:
    return bool(truth.any() and not truth.all() and np.min(scores) < np.max(scores))


def score_levels(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each case's rank among the distinct scores, and the negatives and positives at each of them."""
    distinct, level = np.unique(scores, return_inverse=True)
    negatives, positives = (np.bincount(level[side], minlength=len(distinct)) for side in (~truth, truth))
    return level, negatives, positives


def _placements(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each case, the share of the other class that it is rightly ordered against. Ties count half."""
    level, negatives, positives = score_levels(truth, scores)
    negatives_below = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    positives_above = 1 - (np.cumsum(positives) - positives / 2) / positives.sum()
    return np.where(truth, negatives_below[level], positives_above[level])


def _variance(truth: np.ndarray, residuals: np.ndarray, codes: np.ndarray) -> float:
    """Obuchowski's variance for clusters, and never less than DeLong's for independent cases."""
    independent = clustered = 0.0
    sums = []
    for side in (truth, ~truth):
        shares = residuals[side] / side.sum()
        sums.append(np.bincount(codes[side], shares, minlength=codes.max() + 1))
        independent += _bessel(len(shares)) * np.square(shares).sum()
        clustered += _bessel(np.count_nonzero(np.bincount(codes[side]))) * np.square(sums[-1]).sum()
    clustered += 2 * _bessel(len(sums[0])) * (sums[0] * sums[1]).sum()
    return float(max(independent, clustered))


def _bessel(count: int | np.integer) -> float:
    return int(count) / max(int(count) - 1, 1)


def fewest_clusters(truth: np.ndarray, codes: np.ndarray) -> float:
    """How many clusters of typical size the scarcer class has."""
    return min(worth(codes[side]) for side in (truth, ~truth))
