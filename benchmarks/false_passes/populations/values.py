"""A predicted quantity, with noise and now and then a wild answer. Its export adds more of each."""

import numpy as np
from scipy import special

from benchmarks.false_passes.population import Design, Population, figures_of
from visado.stats.value_metrics import VALUE_METRICS, Readings


def draw(chance, noise, added, skew=0, wild=0, spoiled=0, far=1):
    """The truths run from 0 to 1. A wild answer is anywhere in `far` times that range."""
    measured, normal = chance.uniform(), special.ndtri(chance.uniform())
    predicted = measured + noise * (np.expm1(skew * normal) if skew else normal)
    anywhere, luck = far * chance.uniform(), chance.uniform()
    predicted = np.where(luck < wild, anywhere, predicted)
    exported = np.where(luck > 1 - spoiled, anywhere, predicted + added * special.ndtri(chance.uniform()))
    return [Readings(measured=measured, predicted=x, sampling=chance.sampling) for x in (predicted, exported)]


POPULATION = Population(
    figures_of(VALUE_METRICS),
    draw,
    {
        "ordinary": {"noise": 0.15, "added": 0.08},
        "log-normal errors": {"noise": 0.1, "added": 0.01, "skew": 0.75},
        "2% wild": {"noise": 0.01, "added": 0, "wild": 0.02, "spoiled": 0.005},
    },
    studies=400,
    limits={
        "1% of values ten times the range": (
            {"noise": 0.05, "added": 0, "wild": 0.01, "spoiled": 0.01, "far": 10},
            Design(100),
        )
    },
)
