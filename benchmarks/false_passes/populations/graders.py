"""Graders who each see a finding through noise of their own."""

import numpy as np
from scipy import special

from benchmarks.false_passes.population import Figure, Population
from visado.stats.agreement import fleiss_kappa


def draw(chance, graders, share, noise):
    seen = special.ndtri(chance.uniform()) + noise * special.ndtri([chance.uniform() for _ in range(graders)])
    yes = (seen < special.ndtri(share) * np.hypot(1, noise)).sum(axis=0)
    return np.column_stack([graders - yes, yes]), chance.sampling


POPULATION = Population(
    {"grader_kappa": Figure(lambda drawn: [fleiss_kappa(*drawn)], higher_is_better=True)},
    draw,
    {
        "ordinary": {"graders": 5, "share": 0.3, "noise": 0.7},
        "near 1": {"graders": 2, "share": 0.5, "noise": 0.05},
        "rare class": {"graders": 3, "share": 0.03, "noise": 0.5},
    },
    studies=400,
    can_end_early=False,
)
