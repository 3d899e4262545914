"""A detector on images with up to four true boxes, whose misses and false boxes come in the same images."""

import numpy as np
from scipy import special

from benchmarks.false_passes.population import Population, figures_of
from visado.stats.average_precision import Matches
from visado.stats.box_metrics import AT_RULE, BOX_METRICS, FROC, MatchedBoxes

SLOTS = 4


def draw(chance, boxed, found, alarms, separation, false_boxes, hard=0.2, step=0):
    """In a `hard` image, half as many boxes are found, and every slot may hold a false box."""
    boxes = np.ceil((chance.uniform() - 1 + boxed) / boxed * SLOTS).clip(0)
    is_hard, shift = chance.uniform() < hard, special.ndtri(chance.uniform()) / 2
    columns = []
    for slot in range(SLOTS):
        hit, alarm = chance.uniform() / np.where(is_hard, found / 2, found), chance.uniform()
        alarm /= np.where(is_hard, 0.9, alarms)
        for is_hit, luck, is_there in ((True, hit, (hit < 1) & (slot < boxes)), (False, alarm, alarm < 1)):
            score = special.ndtri(luck[is_there]) + (shift[is_there] + separation * is_hit)
            columns.append([np.flatnonzero(is_there), score, np.full(len(score), is_hit)])
    image, score, is_hit = map(np.concatenate, zip(*columns, strict=True))
    score = np.round(score / step) * step if step else score
    true_image = np.repeat(np.arange(chance.cases), boxes.astype(int))

    def matches(kept):
        return [
            Matches(image[kept], [np.flatnonzero(is_hit[kept])], [np.empty(0, int)], true_image, score[kept])
        ]

    everything, at_rule = matches(score > -np.inf), matches(score > separation / 3)
    return [
        MatchedBoxes(
            chance.cases, everything, kept=at_rule, false_boxes=false_boxes, sampling=chance.sampling
        )
    ]


ORDINARY = {"boxed": 0.6, "found": 0.95, "alarms": 0.4, "separation": 1.5, "false_boxes": 0.5}
POPULATION = Population(
    figures_of({name: BOX_METRICS[name] for name in (*AT_RULE, FROC)}),
    draw,
    {
        "ordinary": ORDINARY,
        "near 1": {
            "boxed": 0.9,
            "found": 0.99,
            "alarms": 0.1,
            "separation": 6,
            "false_boxes": 1,
            "hard": 0.02,
        },
        "false boxes in bursts": ORDINARY | {"alarms": 0.01, "hard": 0.05, "false_boxes": 0.1},
        "rare boxes, tied scores": ORDINARY | {"boxed": 0.05, "step": 0.5},
    },
    studies=400,
)
