"""Positives score higher, except some that the model is blind to. A few negatives outrank them all."""

from scipy import special

from benchmarks.false_passes.population import Population, figures_of
from visado.stats.finding_metrics import AVERAGE_PRECISION
from visado.stats.flag_metrics import Flags
from visado.stats.metric import by_name

FOOLED = 20  # The score of a negative that the model is sure of.


def draw(chance, share, separation, blind, fooled, step=1e-9):
    truth = chance.uniform() < share
    noise, sight = special.ndtri(chance.uniform()), chance.uniform()

    def sample(worse):
        score = noise + separation * (truth & (sight >= worse * blind))
        score = ((score + FOOLED * (~truth & (sight < worse * fooled))) / step).round()
        return Flags(truth, score > 0, score, sampling=chance.sampling)

    return sample(1), sample(2)


POPULATION = Population(
    figures_of(by_name(AVERAGE_PRECISION)),
    draw,
    {
        "ordinary": {"share": 0.4, "separation": 2, "blind": 0.05, "fooled": 0},
        "rare class": {"share": 0.03, "separation": 2.5, "blind": 0.1, "fooled": 0},
        "confident false alarms": {"share": 0.3, "separation": 7, "blind": 0, "fooled": 0.02},
        "near 1": {"share": 0.3, "separation": 7, "blind": 0.01, "fooled": 0.001},
        "tied scores": {"share": 0.2, "separation": 2, "blind": 0.05, "fooled": 0, "step": 2},
    },
    studies=600,
)
