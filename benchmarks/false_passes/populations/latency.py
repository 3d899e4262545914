"""Skewed timings that follow one another (autoregressive), perhaps with spikes or with slow images."""

import numpy as np
from scipy import signal, special

from benchmarks.false_passes.population import Design, Figure, Population
from visado.checks.latency import IMAGES, QUANTILES, LatencyCheck
from visado.stats.timings import TimingSeries

CONFIDENCE = 0.95


def draw(chance, memory=0, spread=0.2, jitter=0, spikes=0, slow_images=0, repeats=1):
    """The timings, and their ratios to a reference's. Slow images are timed end to end."""
    steps = special.ndtri(chance.random.permutation(chance.uniform()))  # A census has an order of its own.
    steps[1:] *= np.sqrt(1 - memory**2)
    load = signal.lfilter([1], [1, -memory], steps)
    ms = 10 * np.exp(spread * load + jitter * special.ndtri(chance.uniform()))
    ms *= np.where(chance.uniform() < spikes, 5, 1)
    images = chance.cases // repeats if slow_images else IMAGES
    ms *= np.resize(np.where(chance.uniform()[:images] < slow_images, 3, 1), chance.cases)
    reference = 10 * np.exp(spread * load / 2 + 0.02 * special.ndtri(chance.uniform()))
    return [TimingSeries(values, images, by_image=slow_images > 0) for values in (ms, ms / reference)]


def _figure(estimate, higher_is_better=False):
    return Figure(lambda drawn: [estimate(*drawn)], higher_is_better, LatencyCheck.version)


POPULATION = Population(
    {
        **{name: _figure(lambda ms, _, q=q: ms.quantile(q, CONFIDENCE)) for name, q in QUANTILES.items()},
        "mean_ms": _figure(lambda ms, _: ms.mean(CONFIDENCE)),
        "fps": _figure(lambda ms, _: ms.rate(CONFIDENCE), higher_is_better=True),
        "slowdown": _figure(lambda _, ratios: ratios.quantile(0.5, CONFIDENCE)),
    },
    draw,
    {
        "ordinary": {},
        "autocorrelation 0.5": {"memory": 0.5},
        "autocorrelation 0.9": {"memory": 0.9},
        "drift under noise": {"memory": 0.9, "jitter": 0.2},
        "3% spikes": {"spikes": 0.03},
        "8% slow images": {"slow_images": 0.08},
        "8% slow images, timed 6 times": {"slow_images": 0.08, "repeats": 6},
    },
    designs=tuple(Design(rounds, "timings") for rounds in (144, 736, 2000)),
    limits={
        "3% spikes, unseen": ({"spikes": 0.03}, Design(72, "timings")),
        "a drift longer than the run": ({"memory": 0.99, "jitter": 0.2}, Design(144, "timings")),
    },
    census=2**20,
    can_end_early=False,
)
