"""A measure of each image's map, between -1 and 1, with a long tail downwards. A flat map counts as -1."""

import numpy as np

from benchmarks.false_passes.population import Figure, Population
from visado.checks.explanations.explaining import ExplanationsCheck
from visado.stats import samples


def draw(chance, best, reach, skew, flat):
    values = np.where(chance.uniform() < flat, -1, best - reach * chance.uniform() ** skew)
    return [samples.mean(values, chance.sampling, (-1, 1))]


POPULATION = Population(
    dict.fromkeys(["stability", "faithfulness", "agreement"], Figure(list, True, ExplanationsCheck.version)),
    draw,
    {
        "ordinary": {"best": 0.8, "reach": 0.9, "skew": 1, "flat": 0},
        "skewed": {"best": 1, "reach": 1.5, "skew": 8, "flat": 0},
        "5% flat maps": {"best": 0.98, "reach": 0.2, "skew": 2, "flat": 0.05},
        "17% flat maps": {"best": 0.98, "reach": 0.02, "skew": 1, "flat": 0.17},
    },
    studies=2000,
    can_end_early=False,
)
