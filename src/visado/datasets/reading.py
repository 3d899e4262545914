"""A dataset of the plan as `Cases`: first its images, every one accounted for, and then their truth."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from visado.datasets.boxes.truth import read_boxes
from visado.datasets.cases import Cases
from visado.datasets.labels import with_labels
from visado.datasets.listing import (
    Listing,
    check_repeats,
    find_excluded,
    list_folder,
    list_split,
    list_table,
    with_files,
)
from visado.datasets.spelling import Vocabulary, fold, unify
from visado.errors import DataError, some
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec

BLANK = "(blank)"  # The value of an empty cell in a column that results are split by.


def read_cases(
    name: str,
    dataset: Dataset,
    model: ModelSpec,
    columns: Sequence[str] = (),
    *,
    labelled: bool = True,
    label_classes: Sequence[str] = (),
) -> Cases:
    """The images with one label each, or with boxes. Unless `labelled`, sub-folders are not classes.

    `label_classes` are the model's classes, where labels name them.
    """
    if dataset.label_map and not label_classes and dataset.boxes is None:
        raise DataError(f"datasets.{name}: `label_map` is for a classifier's labels, or for `boxes`.")
    cases, listing = list_cases(name, dataset, label_classes, columns)
    wanted = labelled and (dataset.boxes is None or bool(dataset.positive))
    cases = with_labels(name, dataset, listing, cases, label_classes, wanted)
    if dataset.boxes is None:
        return cases
    boxes = read_boxes(name, dataset, listing, cases, model.classes)
    if cases.labels is not None or listing.is_table:
        return replace(cases, boxes=boxes)
    positive = np.isin(np.arange(len(cases)), boxes.case[model.is_counted[boxes.label]])
    return replace(cases, boxes=boxes, positive=positive, labels=np.where(positive, "positive", "negative"))


def list_cases(
    name: str, dataset: Dataset, classes: Sequence[str] = (), columns: Sequence[str] = ()
) -> tuple[Cases, Listing]:
    """The images with their groups and `columns`, but no truth: a task reads that from the listing.

    `classes` only tell a table's first row of data from a header.
    """
    listed = list_dataset(name, dataset, classes, columns)
    excluded = find_excluded(name, listed, dataset.exclude)
    listing = listed.without(excluded)
    if not listing.ids:
        cause = "every image is excluded" if excluded else f"{listing.source} has no image"
        raise DataError(f"Dataset {name!r} is empty: {cause}.")
    if listing.is_table:
        check_repeats(listing)
    listing = with_files(listing, dataset.images)
    cases = Cases(
        ids=listing.ids,
        rows=np.array(listing.rows),
        paths=None if dataset.images is None else [dataset.images / file for file in listing.files],
        labels=None,
        positive=None,
        ungradable=np.zeros(len(listing.ids), bool),
        groups=_groups(listing),
        columns={
            column: np.array([value or BLANK for value in unify(listing.values(at))])
            for column, at in listing.columns.items()
        },
        excluded=[dataset.exclude[key] for key in dict.fromkeys(excluded.values())],
        id_header=listing.id_header,
    )
    cases.note("images in the folder that the dataset does not list", len(listing.unlisted))
    return cases, listing


def list_dataset(
    name: str, dataset: Dataset, classes: Sequence[str] = (), columns: Sequence[str] = ()
) -> Listing:
    if dataset.labels is not None:
        labels = (*classes, *dataset.positive, *dataset.negative, *dataset.ungradable, *dataset.label_map)
        return list_table(dataset.labels, dataset, columns, Vocabulary(map(fold, labels)))
    if columns:
        raise DataError(f"Dataset {name!r} has no `labels` table, so it has no column {some(columns)}.")
    if dataset.images is None:
        assert dataset.masks is not None  # The plan has one of the three.
        return list_folder(dataset.masks)
    if dataset.data is not None:
        return list_split(dataset.images, dataset.data, dataset.split)
    return list_folder(dataset.images)


def _groups(listing: Listing) -> np.ndarray | None:
    if listing.groups is None:
        return None
    listing.require(
        listing.groups, "group", "Fill it in; an image that stands alone needs a value of its own."
    )
    # Folded, so that a patient has one spelling in every dataset.
    return np.array([fold(group) for group in listing.groups])
