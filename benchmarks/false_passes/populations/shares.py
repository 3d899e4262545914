"""The figures that are a plain share of the cases."""

from dataclasses import replace

import numpy as np

from benchmarks.false_passes.population import Design, Figure, Population
from visado.stats.proportions import proportion


def draw(chance, faulty, hard=0):
    is_faulty = chance.uniform() < faulty
    if not hard:
        return is_faulty, chance.sampling
    is_hard = chance.uniform() < hard
    patients = np.repeat(np.arange(chance.cases), np.where(is_hard, 20, 1))
    return (is_faulty | is_hard)[patients], replace(chance.sampling, clusters=patients)


_faulty = Figure(lambda drawn: [proportion(*drawn)], higher_is_better=False)
_sound = Figure(lambda drawn: [proportion(~drawn[0], drawn[1])], higher_is_better=True)

POPULATION = Population(
    {
        "flip_rate": _faulty,
        "abstention_rate": _faulty,
        "coverage": _sound,
        "pointing": _sound,
    },
    draw,
    {"ordinary": {"faulty": 0.17}, "near 1": {"faulty": 0.037}, "nearer 1": {"faulty": 0.002}},
    studies=4000,
    limits={
        "2% of patients have 20 images, all wrong": ({"faulty": 0.05, "hard": 0.02}, Design(100, "patients")),
    },
)
