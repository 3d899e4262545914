"""What a family of figures gives the simulation: synthetic models, and a way to draw a study of one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from visado.stats import looks
from visado.stats.estimate import Sampling
from visado.stats.metric import DROP, Metric

REPEATED = 0.7  # How often a case is a copy of the first of its group.
GROUP_SIZES = {"independent": [1], "paired": [2], "uneven": [1, 1, 1, 1, 1, 2, 2, 3, 5, 12]}
DRAWS = 999  # A percentile of so many draws leaves exactly 2.5% outside; more only make it steadier.
EVEN_COLUMNS = 16


class Design(NamedTuple):
    cases: int
    groups: str = "independent"  # A key of GROUP_SIZES, or another word for ungrouped cases.


DESIGNS = (
    Design(20),
    Design(20, "paired"),
    *(Design(cases, groups) for cases in (100, 2000) for groups in GROUP_SIZES),
)


class Chance:
    """The luck of one study. Build every random value from `uniform`, so that groups are correlated."""

    def __init__(self, design, random):
        self.cases, self.random = design.cases, random
        own, sizes = np.arange(self.cases), GROUP_SIZES.get(design.groups, [1])
        clusters = np.repeat(own, random.choice(sizes, self.cases))[: self.cases]
        self._source = np.where(random.random(self.cases) < REPEATED, clusters.searchsorted(clusters), own)
        self.sampling = Sampling(
            seed=int(random.integers(2**31)),
            clusters=clusters if max(sizes) > 1 else None,
            draws=DRAWS,
        )

    def uniform(self, alone=False):
        """A new number between 0 and 1 for each case. `alone` makes it independent within groups too."""
        column = self._column()
        return column if alone else column[self._source]

    def _column(self):
        return self.random.random(self.cases)


class Start(Chance):
    """The first cases of a study, as a look of a sequential run sees them."""

    def __init__(self, study, columns, cases, confidence):
        """The looks at one study share `columns`."""
        self.cases, self._study, self._columns, self._taken = cases, study, columns, 0
        self._source = study._source[:cases]
        draws = DRAWS if cases == study.cases else Sampling.draws  # An early look reads the far tail.
        self.sampling = replace(study.sampling.select(np.arange(cases)), confidence=confidence, draws=draws)

    def _column(self):
        if self._taken == len(self._columns):
            self._columns.append(self._study._column())
        self._taken += 1
        return self._columns[self._taken - 1][: self.cases]


def looks_at(study):
    sizes, columns = [*looks.early_sizes(study.cases), study.cases], []
    levels = looks.levels(study.sampling.confidence, len(sizes) - 1)
    return [Start(study, columns, size, level) for size, level in zip(sizes, levels, strict=True)]


class Census(Chance):
    """A study so large, and so evenly spread (Sobol's sequence), that its estimates are the truth."""

    def __init__(self, cases):
        super().__init__(Design(cases), np.random.default_rng(0))
        self._even = iter(qmc.Sobol(EVEN_COLUMNS, bits=52, seed=0).random(cases).T)

    def _column(self):
        return next(self._even, super()._column())


class Figure(NamedTuple):
    estimates: Callable  # From what `draw` gives to a list of `Estimate`s, one for each class watched.
    higher_is_better: bool
    version: int = 1
    metric: Metric | None = None


@dataclass(frozen=True)
class Population:
    figures: Mapping[str, Figure]
    draw: Callable  # Takes a `Chance` and a scenario's keys.
    scenarios: Mapping[str, dict]  # The first is an ordinary model, which must be able to pass.
    designs: tuple[Design, ...] = DESIGNS
    studies: int = 1000  # For each cell.
    # Scenarios that no sample of this design can reveal. They are measured, and published as limits.
    limits: Mapping[str, tuple[dict, Design]] = field(default_factory=dict)
    census: int = 2**18  # A power of 2, and a hundred times the largest design or more.
    can_end_early: bool = True  # False for figures that are never judged at an early look.

    @property
    def largest_designs(self):
        return [design for design in self.designs if design.cases == self.easiest[1].cases]

    @property
    def easiest(self):
        """The first scenario, on the largest design."""
        return next(iter(self.scenarios)), max(self.designs, key=lambda design: design.cases)

    def keys(self, scenario):
        return self.scenarios[scenario] if scenario in self.scenarios else self.limits[scenario][0]


def figures_of(metrics):
    """Every metric and drop. `draw` gives two `Sample`s of the same cases: a model's, and a worse one's."""
    figures = {}
    for name, metric in metrics.items():
        figures[name] = Figure(partial(_estimates, metric), metric.higher_is_better, metric.version, metric)
        if metric.drops:
            figures[name + DROP] = Figure(partial(_drops, metric), False, metric.version, metric)
    return figures


def _estimates(metric, samples):
    return [metric.estimate(samples[0], name) for name in _watched(metric, samples[0])]


def _drops(metric, samples):
    return [metric.drop(*samples, name) for name in _watched(metric, samples[0])]


def _watched(metric, sample):
    """The first class and the last, which a scenario makes its commonest and its rarest."""
    return [sample.classes[0], sample.classes[-1]] if metric.per_class else [None]
