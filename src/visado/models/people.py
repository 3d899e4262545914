"""People's answers on a dataset, read as its labels are: a reader's decisions, or a grader's labels."""

from pathlib import Path
from typing import Any

import numpy as np

from visado.datasets.cases import UNKNOWN, Cases
from visado.datasets.ids import Index, assign
from visado.datasets.listing import Listing, check_repeats
from visado.datasets.reading import list_dataset
from visado.datasets.sheets import Sheet
from visado.datasets.spelling import Vocabulary, as_answer
from visado.errors import DataError, some
from visado.plan.dataset_spec import Dataset
from visado.tasks.decisions import CHOICE, FLAG, Decisions, finding
from visado.tasks.task import Task

MEANING_KEYS = ("separator", "label_map", "positive", "negative", "ungradable")


def read_decisions(
    task: Task[Any], path: Path, name: str, dataset: Dataset, cases: Cases, of_flags: bool
) -> Decisions:
    """With `of_flags`, a table of only 0 and 1 says which images are flagged, whatever the labels are."""
    own = _as_labels(task, path, dataset)
    listing = list_dataset(name, own, task.spec.classes)
    check_repeats(listing)
    case_of = np.array(assign(path, listing.ids, cases.ids, list(dataset.exclude)))
    if lacking := [cases.ids[at] for at in np.setdiff1d(np.arange(len(cases)), case_of)]:
        raise DataError(
            f"{path} has no answer for {len(lacking)} of the {len(cases)} images of {name}: {some(lacking)}. "
            "Add them, or list them under `exclude`."
        )
    if dataset.is_binary and not cases.findings and (of_flags or not dataset.positive) and _is_flags(listing):
        return _flags(dataset, listing.without(np.flatnonzero(case_of < 0).tolist()), case_of[case_of >= 0])
    index = Index(listing.ids)
    own = own.model_copy(update={"exclude": {k: why for k, why in dataset.exclude.items() if index.find(k)}})
    said = task.read_cases(name, own)
    row_of = np.argsort(case_of[np.searchsorted(listing.rows, said.rows)])[-len(cases) :]
    return _decisions(task, path, said).of(row_of)


def _as_labels(task: Task[Any], path: Path, dataset: Dataset) -> Dataset:
    """The plan's `id` and `label` columns where the table has them; otherwise the usual ones."""
    keys = {key: getattr(dataset, key) for key in MEANING_KEYS}
    if not task.labels_name_classes:
        del keys["label_map"]
    sheet = Sheet(path)
    named = {"id": dataset.id, "label": dataset.label}
    keys |= {key: column for key, column in named.items() if column and sheet.find(column) is not None}
    return Dataset.model_construct(labels=path, **keys)


def _is_flags(listing: Listing) -> bool:
    return listing.labels is not None and all(as_answer(text) is not None for text in set(listing.labels))


def _flags(dataset: Dataset, listing: Listing, case_of: np.ndarray) -> Decisions:
    assert listing.labels is not None
    if unclear := [
        x for x in set(listing.labels) if Vocabulary(dataset.positive).find(x) and not as_answer(x)
    ]:
        raise DataError(
            f"{listing.source}: {unclear[0]} could be the positive label of that name, or an image that is "
            "not flagged. Write yes for a flagged image, and no for the others."
        )
    return Decisions({FLAG: np.array(list(map(as_answer, listing.labels)), int)[np.argsort(case_of)]})


def _decisions(task: Task[Any], path: Path, said: Cases) -> Decisions:
    if said.findings:
        return Decisions({finding(name): values.astype(int) for name, values in said.findings.items()})
    columns = {}
    if said.positive is not None:
        columns[FLAG] = np.where(said.ungradable, UNKNOWN, said.positive)
    if task.labels_name_classes and said.labels is not None:
        chosen = said.class_indices(task.spec.classes)
        if (chosen[~said.ungradable] >= 0).all():
            columns[CHOICE] = np.where(said.ungradable, UNKNOWN, chosen)
    if not columns:
        raise DataError(f"{path} must give each image's label or class, or for screening a 0 or a 1.")
    return Decisions(columns)
