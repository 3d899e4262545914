"""A detector and an export that loses boxes, misplaces some and invents others; and its boxes by size."""

import numpy as np
from scipy import special

from benchmarks.false_passes.population import Design, Population, figures_of
from benchmarks.false_passes.populations.boxes import OVERLAPS
from visado.stats.average_precision import Matches
from visado.stats.box_metrics import AREAS, BOX_METRICS, MatchedBoxes
from visado.stats.metric import DROP


def draw(chance, rare, found, alarms, separation, lost):
    """Each image has one true box. Every class has one or more."""
    by_class = np.split(np.argsort(chance.uniform()), [chance.cases - max(1, int(rare * chance.cases))])
    sight, alarm, fate = chance.uniform(), chance.uniform(), chance.uniform()
    score, alarm_score = special.ndtri(chance.uniform()) + separation, special.ndtri(chance.uniform())
    overlap = 0.5 + 0.5 * np.sqrt(chance.uniform())
    area, alarm_area = (2 ** (8 + 7 * chance.uniform()) for _ in range(2))

    def matches(images, lost, areas=(0, np.inf)):
        is_invented, is_moved = fate > 1 - lost / 2, (lost < fate) & (fate < 3 * lost)
        hits = images[((sight < found) & (fate >= lost))[images]]
        false = images[((alarm < alarms) | is_invented)[images]]
        order = np.argsort(-np.append(score[hits], (alarm_score + separation * is_invented)[false]))
        overlaps = np.append((overlap - 0.1 * is_moved)[hits], np.zeros(len(false)))[order]
        is_sought, is_in_range = (
            (areas[0] <= own) & (own <= areas[1])
            for own in (area[images], np.append(area[hits], alarm_area[false])[order])
        )
        matched = [np.flatnonzero((overlaps >= least) & is_in_range) for least in OVERLAPS]
        ignored = [np.flatnonzero(~is_in_range)] * len(OVERLAPS)
        return Matches(np.append(hits, false)[order], matched, ignored, images[is_sought])

    return [
        MatchedBoxes(
            chance.cases,
            [matches(images, share) for images in by_class],
            lambda areas: [matches(images, 0, areas) for images in by_class],
            sampling=chance.sampling,
        )
        for share in (0, lost)
    ]


POPULATION = Population(
    {
        name: figure
        for name, figure in figures_of(BOX_METRICS).items()
        if name in AREAS or name.endswith(DROP)
    },
    draw,
    {
        "ordinary": {"rare": 0.5, "found": 0.85, "alarms": 0.5, "separation": 1.5, "lost": 0.05},
        "near 1": {"rare": 0.5, "found": 0.9695, "alarms": 0.02, "separation": 4, "lost": 0.01},
        "rare class": {"rare": 0.05, "found": 0.7, "alarms": 0.3, "separation": 2, "lost": 0.1},
    },
    designs=(Design(20), Design(100, "paired"), Design(100, "uneven"), Design(1000), Design(1000, "uneven")),
    studies=200,
    census=2**17,
)
