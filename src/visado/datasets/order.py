"""Orders of cases in which every stretch is a fair sample."""

import numpy as np


def interleaved(order: np.ndarray, strata: np.ndarray | None, in_proportion: bool = False) -> np.ndarray:
    """`order`, taking each stratum in turn, or each as often as its size asks. `strata` is by case."""
    if strata is None or not len(order):
        return order
    _, stratum, sizes = np.unique(strata[order], return_inverse=True, return_counts=True)
    turn = np.empty(len(order))
    turns = [np.arange(size) / (size if in_proportion else 1) for size in sizes]
    turn[np.argsort(stratum, kind="stable")] = np.concatenate(turns)
    return order[np.argsort(turn, kind="stable")]


def mixed_order(cases: int, strata: np.ndarray | None, seed: int) -> np.ndarray:
    """A seeded order, any stretch of which holds the strata in proportion."""
    return interleaved(np.random.RandomState(seed).permutation(cases), strata, in_proportion=True)
