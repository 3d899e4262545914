"""A detector on images with one true box each, which may also raise a false alarm of that box's class."""

import numpy as np
from scipy import special

from benchmarks.false_passes.population import Population, figures_of
from visado.stats.average_precision import Matches
from visado.stats.box_metrics import BOX_METRICS, MatchedBoxes

OVERLAPS = np.linspace(0.5, 0.95, 10)


def draw(chance, shares, found, alarms, separation, mixed=False):
    """Every class has a box or more. With `mixed`, the images of one group are of different classes."""
    counts = np.maximum(1, np.multiply(shares, chance.cases).astype(int))
    by_class = np.split(
        np.argsort(chance.uniform(alone=mixed)), chance.cases - np.cumsum(counts[:0:-1])[::-1]
    )
    is_found, has_alarm = chance.uniform() < found, chance.uniform() < alarms
    score, alarm_score = special.ndtri(chance.uniform()) + separation, special.ndtri(chance.uniform())
    overlap = 0.5 + 0.5 * np.sqrt(chance.uniform())
    matches = []
    for images in by_class:
        hits, false = images[is_found[images]], images[has_alarm[images]]
        order = np.argsort(-np.append(score[hits], alarm_score[false]))
        overlaps = np.append(overlap[hits], np.zeros(len(false)))[order]
        matched = [np.flatnonzero(overlaps >= least) for least in OVERLAPS]
        ignored = [np.empty(0, int)] * len(OVERLAPS)
        matches.append(Matches(np.append(hits, false)[order], matched, ignored, images))
    classes = tuple(map(str, range(len(shares))))
    return [MatchedBoxes(chance.cases, matches, sampling=chance.sampling, classes=classes)]


POPULATION = Population(
    {name: figures_of(BOX_METRICS)[name] for name in ("map50", "map50_95", "ap50")},
    draw,
    {
        "ordinary": {"shares": [0.25] * 4, "found": 0.85, "alarms": 0.5, "separation": 1.5, "mixed": True},
        "near 1": {"shares": [0.5] * 2, "found": 0.9695, "alarms": 0.02, "separation": 4},
        "rare class": {"shares": [0.49, 0.49, 0.02], "found": 0.7, "alarms": 0.3, "separation": 2},
        "ten weak classes": {"shares": [0.1] * 10, "found": 0.5, "alarms": 1, "separation": 0.3},
    },
    studies=400,
)
