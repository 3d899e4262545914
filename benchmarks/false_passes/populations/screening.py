"""A screening model whose positives score higher, except some that it is blind to. Its export loses more."""

from scipy import special

from benchmarks.false_passes.population import Population, figures_of
from visado.stats.flag_metrics import FLAG_METRICS, Flags
from visado.stats.likelihood import RATIOS


def draw(chance, share, separation, blind, lost, prevalence=None):
    truth = chance.uniform() < share
    noise, sight = special.ndtri(chance.uniform()), chance.uniform()
    scores = noise + separation * (truth & (sight >= blind))
    # The export goes blind to more positives, and takes a tenth as many negatives for positives.
    exported = noise + separation * ((truth & (sight >= blind + lost)) | (~truth & (sight < lost / 10)))
    return [
        Flags(truth, own > separation / 2, own, prevalence, sampling=chance.sampling)
        for own in (scores, exported)
    ]


POPULATION = Population(
    figures_of({name: metric for name, metric in FLAG_METRICS.items() if name not in RATIOS}),
    draw,
    {
        "ordinary": {"share": 0.5, "separation": 2.5, "blind": 0.03, "lost": 0.05},
        "near 1": {"share": 0.5, "separation": 6, "blind": 0.01, "lost": 0.005},
        "rare class": {"share": 0.02, "separation": 5, "blind": 0.05, "lost": 0.06},
        "stated prevalence": {"share": 0.3, "separation": 3.5, "blind": 0.1, "lost": 0.2, "prevalence": 0.05},
    },
    studies=400,
)
