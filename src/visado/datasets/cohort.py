"""The units that are judged, images or groups, and which of them are not independent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from visado.datasets.cases import ABSENT, PRESENT, UNKNOWN, Cases


@dataclass(frozen=True)
class Cohort:
    truth: np.ndarray  # Per unit. False where ungradable, or where the dataset is not binary.
    ungradable: np.ndarray
    clusters: np.ndarray  # Units with one code share a fold and a bootstrap draw.
    unit_of: np.ndarray  # Per image.
    first_case: np.ndarray  # Per unit: its first image, as an index into the dataset's cases.
    findings: np.ndarray | None = None  # Units by classes, where the cases have `findings`.

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def wholly_ungradable(self) -> np.ndarray:
        """A unit whose truth is unknown for some classes still counts for the others."""
        return self.ungradable if self.findings is None else (self.findings == UNKNOWN).all(axis=1)

    def pool(self, per_image: np.ndarray) -> np.ndarray:
        """Each unit's highest value: a group is positive if any of its images is."""
        return _highest(per_image, self.unit_of, len(self))

    def truth_if(self, ungradable_are: np.ndarray) -> np.ndarray:
        return np.where(self.ungradable, ungradable_are, self.truth)


def build_cohort(cases: Cases, kept: np.ndarray, digests: Sequence[str] | None, by_group: bool) -> Cohort:
    """The cohort of the `kept` cases. Images of one group, and byte-identical images, form a cluster."""
    each_alone = np.arange(len(kept))
    groups = each_alone if cases.groups is None else pd.factorize(cases.groups[kept])[0]
    clusters = groups if digests is None else _connect(groups, pd.factorize(np.array(digests, object))[0])
    unit_of = groups if by_group else each_alone
    first = np.unique(unit_of, return_index=True)[1]
    positive = np.zeros(len(kept), bool) if cases.positive is None else cases.positive[kept]
    truth = _highest(positive, unit_of, len(first))
    ungradable = _highest(cases.ungradable[kept], unit_of, len(first)) & ~truth
    cohort = Cohort(truth, ungradable, clusters[first], unit_of, kept[first])
    if not cases.findings:
        return cohort
    cells = np.column_stack(list(cases.findings.values()))[kept]
    pooled = np.select(
        [cohort.pool(cells == PRESENT), cohort.pool(cells == UNKNOWN)], [PRESENT, UNKNOWN], ABSENT
    )
    return replace(cohort, ungradable=(pooled == UNKNOWN).any(axis=1), findings=pooled)


def _connect(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Codes, in order of appearance, for the sets that share a code in either array."""
    if second.max() + 1 == len(second):
        return first
    return pd.factorize(components(np.column_stack([first, second + len(first)]), 2 * len(first))[first])[0]


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    """One code per item, the same for items that a chain of pairs links."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs), bool), (pairs[:, 0], pairs[:, 1])), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _highest(per_image: np.ndarray, unit_of: np.ndarray, units: int) -> np.ndarray:
    if units == len(unit_of):
        return per_image
    pooled = np.empty((units, *per_image.shape[1:]), per_image.dtype)
    pooled[unit_of] = per_image  # Not 0, since a value may be negative.
    np.maximum.at(pooled, unit_of, per_image)
    return pooled
