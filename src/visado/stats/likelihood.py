"""Likelihood ratios: how far a flag, or its absence, moves the odds that a case is positive."""

import numpy as np

from visado.stats.binary import FN, FP, TN, TP, Counts
from visado.stats.bootstrap import BOOTSTRAP_METHOD, Draws, interval
from visado.stats.estimate import UNDEFINED, Estimate

RATIOS = ("lr_positive", "lr_negative")
RATIO_METHOD = (
    f"{BOOTSTRAP_METHOD}. Where the ratio would be infinite, its value counts half a case for the 0"
)


def likelihood_ratios(counts: Counts, draws: Draws | None, confidence: float) -> dict[str, Estimate]:
    tp, fp, fn, tn = counts
    if not (draws and tp + fn and fp + tn):
        return dict.fromkeys(RATIOS, UNDEFINED)
    positive = tp / (tp + fn) * (fp + tn) / (fp or 0.5) if tp + fp else np.nan
    negative = fn / (tp + fn) * (fp + tn) / (tn or 0.5) if fn + tn else np.nan
    # A ratio compares two samples, the positives and the negatives, and either may lack a kind of case.
    worse, better = (_ratios(draws.plus(cells)) for cells in ([FP, FN], [TP, TN]))
    return {
        "lr_positive": interval(positive, [worse[0]], [better[0]], confidence),
        "lr_negative": interval(negative, [better[1]], [worse[1]], confidence),
    }


def _ratios(totals: np.ndarray) -> np.ndarray:
    tp, fp, fn, tn = totals
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.array([tp / fp, fn / tn]) * (fp + tn) / (tp + fn)
