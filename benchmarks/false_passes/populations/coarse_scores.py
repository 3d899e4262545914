"""The AUC of a coarse score with many ties: one class's detections, or a guess from an image's size."""

import numpy as np

from benchmarks.false_passes.population import Figure, Population
from visado.stats.ranking import auc


def draw(chance, share, among_positives, among_negatives):
    truth = chance.uniform() < share
    scored = chance.uniform() < np.where(truth, among_positives, among_negatives)
    return [auc(truth, scored * np.ceil(4 * chance.uniform() + truth), chance.sampling)]


POPULATION = Population(
    {"class_auc": Figure(list, higher_is_better=True), "shortcut_auc": Figure(list, higher_is_better=False)},
    draw,
    {
        "ordinary": {"share": 0.5, "among_positives": 0.6, "among_negatives": 0.3},
        "near 1": {"share": 0.5, "among_positives": 0.97, "among_negatives": 0.02},
        "rare class, seldom scored": {"share": 0.05, "among_positives": 0.15, "among_negatives": 0.02},
    },
    studies=2000,
    can_end_early=False,
)
