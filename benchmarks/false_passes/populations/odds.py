"""The model of `screening`, with a probability for a score: its likelihood ratios and Brier score."""

from dataclasses import replace

from scipy import special

from benchmarks.false_passes.population import Population, figures_of
from benchmarks.false_passes.populations import screening
from visado.stats.flag_metrics import BRIER, FLAG_METRICS
from visado.stats.likelihood import RATIOS


def draw(chance, separation, **keys):
    return [
        replace(own, score=special.expit(separation * (own.score - separation / 2)))
        for own in screening.draw(chance, separation=separation, **keys)
    ]


POPULATION = Population(
    figures_of({name: FLAG_METRICS[name] for name in RATIOS} | {BRIER.name: BRIER}),
    draw,
    {
        "ordinary": {"share": 0.5, "separation": 2.5, "blind": 0.03, "lost": 0.05},
        "near 1": {"share": 0.5, "separation": 5, "blind": 0.01, "lost": 0.005},
        "rare class": {"share": 0.04, "separation": 4, "blind": 0.05, "lost": 0.06},
    },
    studies=600,
)
