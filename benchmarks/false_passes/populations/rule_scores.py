"""A screening model with two classes whose scores lie on different scales, under fixed thresholds."""

import numpy as np
from scipy import special

from benchmarks.false_passes.population import Population, figures_of
from visado.stats.flag_metrics import RULE_AUC, Flags

TAU = np.array([0.6, 0.1])


def draw(chance, share, separation, blind):
    truth = chance.uniform() < share
    is_seen, shown_by = truth & (chance.uniform() >= blind), chance.uniform() < 0.5
    logits = [special.ndtri(chance.uniform()) + separation * (is_seen & (shown_by == at)) for at in range(2)]
    top = special.expit(np.column_stack(logits) - [1, 4])
    over_tau = (top / TAU).max(axis=1)
    return [Flags(truth, over_tau >= 1, top.max(axis=1), over_tau=over_tau, sampling=chance.sampling)]


POPULATION = Population(
    figures_of({RULE_AUC.name: RULE_AUC}),
    draw,
    {
        "ordinary": {"share": 0.5, "separation": 2.5, "blind": 0.03},
        "near 1": {"share": 0.5, "separation": 6, "blind": 0.01},
        "rare class": {"share": 0.02, "separation": 5, "blind": 0.05},
    },
)
