"""A grader that is mostly within one grade, and now and then at the far end. Its export is noisier."""

import numpy as np
from scipy import special

from benchmarks.false_passes.population import Population, figures_of
from visado.stats.class_metrics import Choices
from visado.stats.grade_metrics import QUADRATIC_KAPPA, TOP5_ACCURACY
from visado.stats.metric import by_name


def draw(chance, shares, noise, added, reversed_=0, spoiled=0):
    grades = np.arange(len(shares))
    truth, luck = np.searchsorted(np.cumsum(shares)[:-1], chance.uniform()), chance.uniform()
    opposite = np.where(truth < len(grades) / 2, grades[-1], 0)
    value = np.where(luck < reversed_, opposite, truth + noise * special.ndtri(chance.uniform()))
    exported = np.where(luck > 1 - spoiled, opposite, value + added * special.ndtri(chance.uniform()))
    return [
        Choices(
            truth,
            special.softmax(-np.abs(own[:, None] - grades - 1e-6), axis=1),
            sampling=chance.sampling,
            classes=tuple(map(str, grades)),
        )
        for own in (value, exported)
    ]


POPULATION = Population(
    figures_of(by_name(QUADRATIC_KAPPA, TOP5_ACCURACY)),
    draw,
    {
        "ordinary": {"shares": [0.125] * 8, "noise": 1.5, "added": 1},
        "2% at the far end": {
            "shares": [0.125] * 8,
            "noise": 0.25,
            "added": 0,
            "reversed_": 0.02,
            "spoiled": 0.005,
        },
        "rare high grades": {
            "shares": [0.7, 0.15, 0.08, 0.03, 0.02, 0.02],
            "noise": 0.5,
            "added": 0.2,
            "reversed_": 0.003,
            "spoiled": 0.003,
        },
    },
    studies=400,
)
