"""A classifier with noisy logits. Its export gives a wrong class a lead on some of the cases."""

import numpy as np
from scipy import special

from benchmarks.false_passes.population import Population, figures_of
from visado.stats.class_metrics import CLASS_METRICS, Choices


def draw(chance, shares, lead, sharpness, spoiled, mislabelled=0):
    """`spoiled` is by class. A `sharpness` above `lead` is overconfident: a few errors carry the loss."""
    classes = len(shares)
    truth = np.searchsorted(np.cumsum(shares)[:-1], chance.uniform())
    is_spoiled = chance.uniform() < np.array(spoiled)[truth]
    noise = special.ndtri(np.column_stack([chance.uniform() for _ in shares]))
    labels = (truth + (chance.uniform() < mislabelled)) % classes
    return [
        Choices(
            labels,
            special.softmax(sharpness * (noise + lead * np.eye(classes)[favoured]), axis=1),
            sampling=chance.sampling,
            classes=tuple(map(str, range(classes))),
        )
        for favoured in (truth, (truth + is_spoiled) % classes)
    ]


POPULATION = Population(
    figures_of(CLASS_METRICS),
    draw,
    {
        "ordinary": {"shares": [0.4, 0.35, 0.25], "lead": 2, "sharpness": 1, "spoiled": [0.06] * 3},
        "near 1, overconfident": {"shares": [0.5, 0.5], "lead": 3.3, "sharpness": 7, "spoiled": [0.005] * 2},
        "rare class": {"shares": [0.6, 0.37, 0.03], "lead": 3.5, "sharpness": 3.5, "spoiled": [0, 0, 0.15]},
        "1% mislabelled": {
            "shares": [0.5, 0.5],
            "lead": 5,
            "sharpness": 4,
            "spoiled": [0.02] * 2,
            "mislabelled": 0.01,
        },
    },
    studies=400,
)
