"""A segmenter on images of 1000 by 1000 pixels, whose structures have log-normal areas."""

import numpy as np
from scipy import special

from benchmarks.false_passes.population import Design, Population, figures_of
from visado.stats.mask_metrics import MASK_METRICS, Marks

DIAGONAL = 1000 * 2**0.5
DESIGNS = (Design(20), Design(20, "paired"), Design(100), Design(100, "uneven"), Design(400, "paired"))


def draw(chance, shares, spread, blur, missed, alarms, lost, large_missed=False, vast=1):
    """The worse model misses a further share `lost` of the structures altogether."""
    has = np.column_stack([chance.uniform() < share for share in shares])
    size, luck, quality, alarm, loss = (chance.uniform()[:, None] for _ in range(5))
    area = np.ceil(1000 * np.exp(spread * special.ndtri(size).clip(-3, 3)))
    is_missed = (1 - size if large_missed else luck) < missed
    true, error = area * has * np.where(is_missed, vast, 1), blur * quality**3
    false = ~has * (alarm < alarms) * area / 2

    def marks(found):
        hit = np.floor(true * (1 - error)) * found
        hd95 = np.broadcast_to(1 + 300 * error**2, has.shape)
        diagonal, classes = np.full(chance.cases, DIAGONAL), tuple(map(str, range(len(shares))))
        return Marks(
            true, true * found + false, hit, hd95, diagonal, sampling=chance.sampling, classes=classes
        )

    return [marks(~is_missed), marks(~is_missed & (loss >= lost))]


ORDINARY = {"shares": [0.9, 0.7], "spread": 0.5, "blur": 0.6, "missed": 0.05, "alarms": 0.2, "lost": 0.05}
LARGEST_MISSED = ORDINARY | {"spread": 1.5, "missed": 0.03, "large_missed": True}
VAST = {"spread": 0.1, "missed": 0.01, "vast": 100}

POPULATION = Population(
    figures_of(MASK_METRICS),
    draw,
    {
        "ordinary": ORDINARY,
        "near 1": ORDINARY | {"shares": [1, 1], "spread": 0.1, "blur": 0.02, "missed": 0.04, "lost": 0.04},
        "rare class": ORDINARY | {"shares": [0.9, 0.08], "missed": 0.15},
        "the largest are missed": LARGEST_MISSED,
    },
    designs=DESIGNS,
    studies=400,
    limits={"1% are 100 times as large, and missed": (LARGEST_MISSED | VAST, Design(100))},
    census=2**16,
)
