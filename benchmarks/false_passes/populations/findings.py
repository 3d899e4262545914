"""Three findings an image. On a poor image the model is blind to all of them at once."""

from scipy import special

from benchmarks.false_passes.population import Design, Population, figures_of
from visado.stats.finding_metrics import MACRO_METRICS, Findings
from visado.stats.flag_metrics import Flags


def draw(chance, shares, separation, blind, lost, alike=False):
    """With `alike`, the findings come together and score together, so they are worth only one."""
    sight = chance.uniform()
    luck = [(chance.uniform(), special.ndtri(chance.uniform())) for _ in shares]

    def sample(poor):
        flags = []
        for share, (sick, noise) in zip(shares, luck[:1] * len(shares) if alike else luck, strict=True):
            score = noise + separation * ((sick < share) & (sight >= poor))
            flags.append(Flags(sick < share, score > separation / 2, score, sampling=chance.sampling))
        return Findings(flags, sampling=chance.sampling, classes=("first", "second", "third"))

    return sample(blind), sample(blind + lost)


POPULATION = Population(
    figures_of(MACRO_METRICS),
    draw,
    {
        "ordinary": {"shares": (0.5, 0.3, 0.2), "separation": 2, "blind": 0.05, "lost": 0.1},
        "rare class": {"shares": (0.5, 0.1, 0.03), "separation": 3, "blind": 0.05, "lost": 0.1},
        "alike, near 1": {"shares": (0.5,) * 3, "separation": 6, "blind": 0.03, "lost": 0.02, "alike": True},
    },
    designs=(Design(20), Design(100), Design(100, "uneven"), Design(2000), Design(2000, "paired")),
    studies=300,
)
