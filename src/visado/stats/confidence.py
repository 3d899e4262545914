"""How good a classifier's probabilities are: cross-entropy and expected calibration error."""

import math

import numpy as np

from visado.stats.estimate import Estimate, Sampling, bounded, cluster_size, score_margin
from visado.stats.samples import variance_of_mean

BINS = 15
_ROWS_AT_ONCE = 1024
_MARGIN = "the margin h + sqrt(h² + z²V), where V is the cluster-robust variance"
LOSS_METHOD = (
    f"{_MARGIN} and h = z²L / 2n, for n effective groups and a rare loss L: the largest of the worst seen, "
    "the mean loss of the classes not chosen, and ln(groups x classes)"
)
LOSS_DROP_METHOD = f"on the paired differences, {LOSS_METHOD}"
ECE_METHOD = (
    f"the top class in {BINS} equal bins, with {_MARGIN} under the worst signs of the bins' gaps and "
    "h = z² / 2n, for n effective groups. The lower bound also gives up the sum of the bins' expected noise"
)
ECE_DROP_METHOD = (
    "the difference of the two models' opposite bounds, capped by the upper bound of the summed differences "
    "between their bins"
)


def cross_entropy(truth: np.ndarray, probabilities: np.ndarray, sampling: Sampling) -> Estimate:
    loss = _mean_loss(_losses(truth, probabilities), _rare_loss(probabilities, sampling), sampling)
    return bounded(loss.value, np.maximum(0.0, loss.low), loss.high)


def cross_entropy_rise(
    truth: np.ndarray, reference: np.ndarray, candidate: np.ndarray, sampling: Sampling
) -> Estimate:
    """Candidate minus reference. However alike they are on the sample, one may yet err on its own."""
    unseen = max(_rare_loss(each, sampling) for each in (reference, candidate))
    return _mean_loss(_losses(truth, candidate) - _losses(truth, reference), unseen, sampling)


def ece(truth: np.ndarray, probabilities: np.ndarray, sampling: Sampling) -> Estimate:
    """The expected calibration error of the top class, over bins of equal width."""
    level, stated, correct = binned(truth, probabilities, BINS)
    error = _total_gap(level[None], (correct - stated)[None], sampling)
    return error._replace(high=min(1.0, error.high))


def ece_rise(truth: np.ndarray, reference: np.ndarray, candidate: np.ndarray, sampling: Sampling) -> Estimate:
    """Candidate minus reference. It cannot exceed how far the two models' gaps differ, bin by bin."""
    before, after = ece(truth, reference, sampling), ece(truth, candidate, sampling)
    levels, stated, correct = zip(*(binned(truth, p, BINS) for p in (reference, candidate)), strict=True)
    gaps = np.subtract(correct, stated) * [[-1], [1]]
    reach = _total_gap(np.array(levels), gaps, sampling).high
    low, high = max(after.low - before.high, -reach), min(after.high - before.low, reach)
    return bounded(after.value - before.value, low, high)


def binned(
    truth: np.ndarray, probabilities: np.ndarray, bins: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each case's bin (closed on the right), its top probability, and whether that class is the true one."""
    predicted = probabilities.argmax(axis=1)
    stated = probabilities[np.arange(len(truth)), predicted].astype(float)
    return np.searchsorted(np.arange(1, bins) / bins, stated), stated, predicted == truth


def _losses(truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return _surprise(probabilities[np.arange(len(truth)), truth].astype(float))


def _surprise(probabilities: np.ndarray) -> np.ndarray:
    return -np.log(np.clip(probabilities, np.finfo(float).eps, 1))


def _rare_loss(probabilities: np.ndarray, sampling: Sampling) -> float:
    """What an error that the sample does not show would cost.

    That is the mean loss of the classes that the model did not choose, and at least that of an outcome
    too unlikely for a sample of this size: 1 in clusters x classes.
    """
    cases, classes = probabilities.shape
    blocks = (_surprise(probabilities[at : at + _ROWS_AT_ONCE]) for at in range(0, cases, _ROWS_AT_ONCE))
    unchosen = sum(block.sum(dtype=float) - block.min(axis=1).sum(dtype=float) for block in blocks)
    return max(
        unchosen / (cases * max(classes - 1, 1)), math.log((sampling.codes(cases).max() + 1) * classes)
    )


def _mean_loss(losses: np.ndarray, unseen: float, sampling: Sampling) -> Estimate:
    """A few confident errors carry most of a loss, so allow for more like the worst seen, or `unseen`."""
    codes = sampling.codes(len(losses))
    centre, variance = float(losses.mean()), variance_of_mean(losses, codes)
    share = cluster_size(codes) / len(losses)
    down, up = (
        score_margin(variance, share * max(extreme, unseen), sampling.confidence)
        for extreme in (-losses.min(), losses.max())
    )
    return bounded(centre, centre - down, centre + up)


def _total_gap(levels: np.ndarray, gaps: np.ndarray, sampling: Sampling) -> Estimate:
    """The sum over bins of the absolute gap. Both arrays have a row a model and a column a case.

    Noise only inflates a sum of absolute values, so the upper bound needs no correction for bias
    and the lower one gives up all the noise to be expected.
    """
    cases = levels.shape[1]
    codes = sampling.codes(cases)
    cells = np.bincount((codes * BINS + levels).ravel(), gaps.ravel(), minlength=(codes.max() + 1) * BINS)
    shares = cells.reshape(-1, BINS) / cases
    total = float(np.abs(shares.sum(axis=0)).sum())
    variance = np.square(np.abs(shares).sum(axis=1)).sum()  # the most that any signs of the gaps give
    margin = score_margin(variance, cluster_size(codes) / cases, sampling.confidence)
    noise = math.sqrt(2 / math.pi) * np.sqrt(np.square(shares).sum(axis=0)).sum()
    return bounded(total, max(0.0, total - noise - margin), total + margin)
