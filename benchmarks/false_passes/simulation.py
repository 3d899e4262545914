"""Draws studies with the limit on the true figure, where every pass is a false one."""

import math
import zlib
from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.false_passes.population import Census, Chance, looks_at
from benchmarks.false_passes.populations import POPULATIONS

TARGET = 0.025
CLEAR = 4  # Power is measured on a limit so many of the estimate's standard deviations short of the truth.
SECOND_LOOK = 5  # A cell above the target gets so many times the studies.


class Outcome(NamedTuple):
    cell: str
    studies: int
    false_passes: float
    power: float
    gap: float  # How far inside its limit the truth must be for 80% of the studies to pass.


def allowed(studies):
    """Three standard errors, since it is the worst of many cells that is held to it."""
    return TARGET + 3 * math.sqrt(TARGET * (1 - TARGET) / studies)


def cell_name(scenario, design):
    return f"{scenario}, {design.cases:,} {design.groups}"


@cache
def truth(family, scenario):
    population = POPULATIONS[family]
    everyone = population.draw(Census(population.census), **population.keys(scenario))
    return {
        name: np.array([estimate.value for estimate in figure.estimates(everyone)])
        for name, figure in population.figures.items()
    }


def simulate(family, scenario, design, studies, names=None, sequential=False):
    """Each figure's outcome, for its worst class. Every study counts, and an undefined one does not pass.

    A `sequential` study passes if any look does, even after one that would have refused the model.
    """
    population, cell = POPULATIONS[family], cell_name(scenario, design)
    random = np.random.default_rng([zlib.crc32(cell.encode()), studies])
    found = {name: [] for name in names or population.figures}
    for _ in range(studies):
        study = Chance(design, random)
        seen = looks_at(study) if sequential else [study]
        drawn = [population.draw(look, **population.keys(scenario)) for look in seen]
        for name, estimates in found.items():
            estimates.append([population.figures[name].estimates(each) for each in drawn])
    outcomes = {}
    for name, estimates in found.items():
        values, lows, highs = np.array(estimates).transpose(3, 1, 2, 0)  # By look, class and study.
        value, low, high = values[-1], np.fmax.reduce(lows), np.fmin.reduce(highs)
        true = truth(family, scenario)[name][:, None]
        assert np.isfinite(true).all(), f"{name} has no true value in {scenario}"
        room = low - true if population.figures[name].higher_is_better else true - high
        spread = np.ma.masked_invalid(value).std(axis=1, keepdims=True).filled(0)
        false_passes, power = (room >= 0).mean(axis=1), (room + CLEAR * spread >= 0).mean(axis=1)
        worst = false_passes.argmax()
        gap = np.quantile(np.where(np.isnan(room), np.inf, -room), 0.8, axis=1, method="higher").max()
        outcomes[name] = Outcome(cell, studies, *map(float, (false_passes[worst], power[worst], gap)))
    return outcomes


def measure(family, studies, sequential=False):
    """Each figure's outcomes. A cell that looks too high is measured afresh, so luck does not pick it."""
    population = POPULATIONS[family]
    outcomes = {name: [] for name in population.figures}
    for scenario in population.scenarios:
        for design in population.largest_designs if sequential else population.designs:
            found = simulate(family, scenario, design, studies, None, sequential)
            if high := [
                name for name, outcome in found.items() if outcome.false_passes > allowed(9 * studies)
            ]:
                found |= simulate(family, scenario, design, SECOND_LOOK * studies, high, sequential)
            for name, outcome in found.items():
                outcomes[name].append(outcome)
    return outcomes


def measure_limits(family, studies):
    """For each scenario that no sample can reveal, the figure that it misleads most, and its outcome."""
    found = [
        simulate(family, name, design, studies) for name, (_, design) in POPULATIONS[family].limits.items()
    ]
    return [max(each.items(), key=lambda item: item[1].false_passes) for each in found]
