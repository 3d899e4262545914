"""Orders of cases in which every stretch is a fair sample."""

from collections.abc import Callable

import numpy as np
import pandas as pd


def interleaved(
    order: np.ndarray,
    strata: np.ndarray | None,
    in_proportion: bool = False,
    start: Callable[[], float] = lambda: 0,
) -> np.ndarray:
    """`order`, taking each stratum in turn, or each as often as its size asks. `strata` is by case.

    `start` gives each stratum's first turn, from 0 to 1.
    """
    if strata is None or not len(order):
        return order
    _, stratum, sizes = np.unique(strata[order], return_inverse=True, return_counts=True)
    turn = np.empty(len(order))
    turns = [(np.arange(size) + start()) / (size if in_proportion else 1) for size in sizes]
    turn[np.argsort(stratum, kind="stable")] = np.concatenate(turns)
    return order[np.argsort(turn, kind="stable")]


def mixed_order(cases: int, strata: np.ndarray | None, seed: int) -> np.ndarray:
    """A seeded order, any stretch of which holds the strata in proportion."""
    return interleaved(np.random.RandomState(seed).permutation(cases), strata, in_proportion=True)


def order_by_group(cases: int, groups: np.ndarray | None, strata: np.ndarray | None, seed: int) -> np.ndarray:
    """A seeded order of whole groups, in which each is as likely as any other to come early.

    `mixed_order` starts with one of every stratum, which would bias a figure towards the rare ones.
    """
    random = np.random.RandomState(seed)
    group_of = np.arange(cases) if groups is None else pd.factorize(groups)[0]
    firsts = np.unique(group_of, return_index=True)[1]
    stratum = None if strata is None else pd.factorize(strata[firsts])[0]
    in_turn = interleaved(random.permutation(len(firsts)), stratum, True, random.random_sample)
    return np.argsort(np.argsort(in_turn)[group_of], kind="stable")


def ends_of_groups(order: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """How many cases there are up to the end of each group, in an order of whole groups."""
    in_turn = order if groups is None else groups[order]
    return np.flatnonzero(np.append(in_turn[1:] != in_turn[:-1], True)) + 1
