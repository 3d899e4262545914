"""How well several graders agree: Fleiss' kappa."""

import numpy as np

from visado.stats.bootstrap import BOOTSTRAP_METHOD, interval, resample
from visado.stats.estimate import Estimate, Sampling, ratio

FLEISS_METHOD = f"Fleiss' kappa, with {BOOTSTRAP_METHOD}"


def fleiss_kappa(votes: np.ndarray, sampling: Sampling) -> Estimate:
    """`votes` is cases by answers: how many of the graders gave each. The first two are no and yes."""
    graders, answers = int(votes[0].sum()), np.eye(votes.shape[1], dtype=int)
    split = [yes * answers[1] + (graders - yes) * answers[0] for yes in (1, graders // 2, graders - 1)]
    imagined = np.array([*split, *(graders * answers[:2])])
    kinds, kind = np.unique(np.vstack([imagined, votes]), axis=0, return_inverse=True)
    placings, seen = np.split(kind.ravel(), [len(imagined)])
    draws = resample(seen[:, None], len(kinds), votes.argmax(axis=1), sampling)
    drawn = [_kappa(kinds, draws.plus(at)) for at in placings]
    value = _kappa(kinds, np.bincount(seen, minlength=len(kinds))[:, None]).item()
    return interval(value, drawn[: len(split)], drawn[len(split) :], sampling.confidence)


def _kappa(kinds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`weights` has a row for each kind of vote, and a column for each draw."""
    graders, shares = kinds[0].sum(), weights / weights.sum(axis=0)
    agreeing = (kinds * (kinds - 1)).sum(axis=1) @ shares / (graders * (graders - 1))
    by_chance = np.square(kinds.T @ shares / graders).sum(axis=0)
    return ratio(agreeing - by_chance, 1 - by_chance)
