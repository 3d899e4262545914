"""A store's datasets as experiments see them: in order, in units and by name."""

from dataclasses import replace

import numpy as np

from visado.datasets.cohort import Cohort, build_cohort
from visado.datasets.order import mixed_order, order_by_group
from visado.evidence.store import Store, derived
from visado.inference.passes import UNSEEN, Source
from visado.stats.estimate import Sampling
from visado.tasks.question import Material


@derived
def listed_order(store: Store, dataset: str) -> np.ndarray:
    cases, settings = store.listed(dataset), store.plan.visado
    if settings.sequential:
        return order_by_group(len(cases), cases.groups, store.task.strata(cases), settings.seed)
    return mixed_order(len(cases), store.task.strata(cases), settings.seed)


def order(store: Store, dataset: str) -> np.ndarray:
    """Of the cases that are judged. Its start is the same wherever a pass ends."""
    listed, read = listed_order(store, dataset), store.read(dataset)
    return listed if read is None else np.searchsorted(read, listed[np.isin(listed, read)])


def excluded_beside(store: Store, dataset: str) -> int:
    """How many images are excluded, or where a pass ended early, as large a share of them as was read."""
    listed = store.listed(dataset)
    return -(-len(listed.excluded) * len(store.cases(dataset)) // len(listed))


def sampled(store: Store, dataset: str, size: int | None) -> np.ndarray:
    """Ascending cases: a seeded, stratified sample, or all of them for None."""
    return np.sort(order(store, dataset)[:size])


def cohort_of(store: Store, dataset: str, cases: np.ndarray, by_group: bool = False) -> Cohort:
    digests = store.digests(dataset)
    distinct = None if digests is None else [digests[case] for case in cases]
    return build_cohort(store.cases(dataset), cases, distinct, by_group)


@derived
def cohort(store: Store, dataset: str, size: int | None, by_group: bool) -> Cohort:
    return cohort_of(store, dataset, sampled(store, dataset, size), by_group)


def sampling(store: Store, units: Cohort | None = None) -> Sampling:
    settings = store.plan.visado
    return Sampling(settings.confidence, settings.seed, None if units is None else units.clusters)


@derived
def material(store: Store, source: Source, may_group: bool) -> Material:
    """Unless `may_group`, the units are images, whatever the dataset's `unit`."""
    name, dataset, outputs = source.dataset, store.plan.datasets[source.dataset], store.outputs(source)
    units = cohort(store, name, source.sample, may_group and dataset.unit == "group")
    drawn = sampling(store, units)
    if source.sample is None:  # A sample of a fixed size is looked at only once.
        drawn = replace(drawn, confidence=store.confidence(name))
    return Material(name, dataset, store.plan.model, store.cases(name), units, drawn, outputs)


@derived
def case_names(store: Store, dataset: str) -> list[str]:
    """What a report calls each case: a short content hash, or its row in the label table."""
    rows = store.cases(dataset).rows.tolist()
    digests = store.digests(dataset) or [UNSEEN] * len(rows)
    return [digest[:10] or f"row {row}" for digest, row in zip(digests, rows, strict=True)]
