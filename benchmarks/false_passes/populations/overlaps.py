"""How well two detectors' boxes overlap in each image: mostly very well, and now and then not at all."""

import numpy as np

from benchmarks.false_passes.population import Figure, Population
from visado.checks.comparison import ComparisonCheck
from visado.stats import samples


def draw(chance, best, reach, skew, astray):
    values = np.where(chance.uniform() < astray, 0, best - reach * chance.uniform() ** skew)
    return [samples.mean(values, chance.sampling, (0, 1))]


POPULATION = Population(
    {"box_iou": Figure(list, True, ComparisonCheck.version)},
    draw,
    {
        "ordinary": {"best": 0.98, "reach": 0.3, "skew": 1, "astray": 0},
        "skewed": {"best": 1, "reach": 0.6, "skew": 8, "astray": 0},
        "3% of boxes astray": {"best": 1, "reach": 0.001, "skew": 1, "astray": 0.03},
        "17% of boxes astray": {"best": 1, "reach": 0.02, "skew": 1, "astray": 0.17},
    },
)
