"""A dataset of the plan as `Cases`: every listed image accounted for, every label understood."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from visado.datasets import listing as listings
from visado.datasets.cases import Cases
from visado.datasets.listing import Listing
from visado.datasets.spelling import Vocabulary, fold, unify
from visado.datasets.true_boxes import read_boxes
from visado.errors import DataError, some, unknown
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
    """`columns` are read from the label table. Unless `labelled`, sub-folders are not classes.

    `label_classes` are the model's classes, where labels name them.
    """
    listed = list_dataset(name, dataset, label_classes, columns, labelled)
    excluded = listings.find_excluded(name, listed, dataset.exclude)
    listing = listed.without(excluded)
    if not listing.ids:
        cause = "every image is excluded" if excluded else f"{listing.source} has no image"
        raise DataError(f"Dataset {name!r} is empty: {cause}.")
    if listing.is_table:
        listings.check_repeats(listing)
    elif labelled and (dataset.boxes is None or dataset.positive):
        listing = _label_by_folder(listing, dataset)

    labels, positive, ungradable = _read_labels(name, listing, dataset, label_classes)
    files = _files(listing, dataset)
    cases = Cases(
        ids=listing.ids,
        rows=np.array(listing.rows),
        paths=None if dataset.images is None else [dataset.images / file for file in files],
        labels=labels,
        positive=positive,
        ungradable=ungradable,
        groups=_groups(listing),
        columns=_columns(listing, labels),
        excluded=[dataset.exclude[key] for key in dict.fromkeys(excluded.values())],
        id_header=listing.id_header,
    )
    if dataset.boxes is None:
        return cases
    boxes = read_boxes(dataset.boxes, files, model.classes, [listed.ids[at] for at in excluded])
    if labels is not None or listing.is_table:
        return replace(cases, boxes=boxes)
    is_finding = np.array([label not in model.ignore for label in model.classes])
    positive = np.isin(np.arange(len(cases)), boxes.case[is_finding[boxes.label]])
    return replace(cases, boxes=boxes, positive=positive, labels=np.where(positive, "positive", "negative"))


def list_dataset(
    name: str, dataset: Dataset, classes: Sequence[str], columns: Sequence[str], labelled: bool
) -> Listing:
    if dataset.labels is not None:
        known = Vocabulary(map(fold, (*classes, *dataset.positive, *dataset.negative, *dataset.ungradable)))
        return listings.list_table(dataset.labels, dataset, columns, known, labelled)
    if columns:
        raise DataError(f"Dataset {name!r} has no `labels` table, so it has no column {some(columns)}.")
    assert dataset.images is not None  # The plan has one or the other.
    return listings.list_folder(dataset.images)


def _label_by_folder(listing: Listing, dataset: Dataset) -> Listing:
    listing = listings.label_by_folder(listing)
    if listing.labels is None and dataset.positive:
        raise DataError(
            f"{listing.source} has no class folders for `positive` and `negative`. Give `labels`."
        )
    return listing


def _files(listing: Listing, dataset: Dataset) -> list[str]:
    """Each image's path within its folder; its id where there is no folder."""
    if dataset.images is None:
        return listing.ids
    files = listings.find_files(listing, dataset.images) if listing.is_table else listing.ids
    listings.check_supported(dataset.images, files)
    return files


def _read_labels(
    name: str, listing: Listing, dataset: Dataset, label_classes: Sequence[str]
) -> tuple[np.ndarray | None, np.ndarray | None, np.ndarray]:
    """The labels as the plan spells them, which are positive, and which are ungradable."""
    if listing.labels is None:
        return None, None, np.zeros(len(listing.ids), bool)
    listing.require(listing.labels, "label", "Fill it in, or list the image under `exclude`.")
    classes = Vocabulary(label_classes, indexed=True)
    positive, negative = (
        [classes.find(v) or v for v in side] for side in (dataset.positive, dataset.negative)
    )
    _check_disjoint(name, positive, negative, dataset.ungradable)
    gradable = classes if classes.names else Vocabulary(positive + negative)
    unsure = Vocabulary(dataset.ungradable)
    allowed = [*(positive + negative or classes.names), *dataset.ungradable]

    def spell(label: str) -> str | None:
        spelled = unsure.find(label) or gradable.find(label)
        if not gradable.names:
            return spelled or label
        spelled = unsure.find(spelled or label) or spelled
        return spelled if spelled in allowed else None

    labels = _spell_all(listing, listing.labels if gradable.names else unify(listing.labels), spell, allowed)
    return labels, np.isin(labels, positive) if positive else None, np.isin(labels, list(dataset.ungradable))


def _check_disjoint(name: str, *sides: Sequence[str]) -> None:
    labels = [label for side in sides for label in set(map(fold, side))]
    if shared := sorted({label for label in labels if labels.count(label) > 1}):
        raise DataError(
            f"datasets.{name}: {some(shared)} is in two of `positive`, `negative` and `ungradable`."
        )


def _spell_all(
    listing: Listing, labels: list[str], spell: Callable[[str], str | None], allowed: list[str]
) -> np.ndarray:
    spelled = {label: spell(label) for label in dict.fromkeys(labels)}
    if strange := [label for label, known in spelled.items() if known is None]:
        faults = [
            f"  {listing.where(at for at, label in enumerate(labels) if label == value)}: "
            + unknown("label" if listing.is_table else "class folder", value, allowed)
            for value in strange[:10]
        ]
        more = [f"  and {len(strange) - 10} more"] if len(strange) > 10 else []
        fix = "Correct them, or add them to `positive`, `negative`, `ungradable` or the model's `classes`."
        raise DataError("\n".join([f"{listing.source} has labels that the plan lacks:", *faults, *more, fix]))
    return np.array([spelled[label] for label in labels])


def _groups(listing: Listing) -> np.ndarray | None:
    if listing.groups is None:
        return None
    listing.require(
        listing.groups, "group", "Fill it in; an image that stands alone needs a value of its own."
    )
    # Folded, so that a patient has one spelling in every dataset.
    return np.array([fold(group) for group in listing.groups])


def _columns(listing: Listing, labels: np.ndarray | None) -> dict[str, np.ndarray]:
    return {
        name: np.asarray(labels if values is None else [value or BLANK for value in unify(values)])
        for name, values in listing.columns.items()
    }
