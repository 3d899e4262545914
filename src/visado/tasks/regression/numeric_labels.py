"""Labels that are numbers, and the classes that cuts make of them."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.labels import with_labels
from visado.datasets.listing import Listing
from visado.datasets.reading import list_cases
from visado.datasets.spelling import Vocabulary, as_number
from visado.errors import DataError, some
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec
from visado.tasks.regression.quantities import cut

LARGEST = 1e15  # Past this a float no longer holds every whole number.
MOST_KINDS = 20
BANDS = 5
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_measured(
    name: str, dataset: Dataset, model: ModelSpec, columns: Sequence[str], labelled: bool
) -> Cases:
    """Each gradable label is a number in one spelling. With cuts, `meanings` gives its class."""
    cases, listing = list_cases(name, dataset, model.classes, columns)
    as_typed = dataset.model_copy(update={"positive": (), "negative": ()})
    cases = with_labels(name, as_typed, listing, cases, (), labelled or bool(dataset.positive))
    if cases.labels is None:
        if dataset.positive:
            raise DataError(f"datasets.{name} has no labels for `positive` and `negative`. Give `labels`.")
        return cases
    numbers = _numbers(listing, cases.labels, cases.ungradable, dataset)
    known = Vocabulary(model.classes)
    spelled = {label: repr(number + 0.0).removesuffix(".0") for label, number in numbers.items()}
    # Grades are their own classes, wherever cuts that were tuned for the model's values may lie.
    if are_grades := all(map(known.find, spelled.values())):
        spelled = {label: known.find(text) or text for label, text in spelled.items()}
    labels = np.array([spelled.get(label, label) for label in cases.labels.tolist()])
    meanings = {}
    if model.cuts and not are_grades:
        classes = cut(np.array(list(numbers.values())), model.cuts)
        meanings = {text: [model.classes[at]] for text, at in zip(spelled.values(), classes, strict=True)}
    own = {key: labels if listing.is_label_column(key) else x for key, x in cases.columns.items()}
    cases = replace(cases, labels=labels, meanings=meanings, columns=own)
    return _with_sides(name, dataset, known, cases) if dataset.positive else cases


def _numbers(
    listing: Listing, labels: np.ndarray, ungradable: np.ndarray, dataset: Dataset
) -> dict[str, float]:
    mapped, distinct = Vocabulary(dataset.label_map), dict.fromkeys(labels[~ungradable].tolist())
    texts = {label: dataset.label_map.get(mapped.find(label) or "", label) for label in distinct}
    read = {label: as_number(text) for label, text in texts.items()}
    numbers = {label: x for label, x in read.items() if x is not None and abs(x) <= LARGEST}

    def refuse(faulty: list[str], fault: str) -> DataError:
        where = listing.where(np.flatnonzero(np.isin(labels, faulty)).tolist())
        return DataError(f"{listing.source}, {where}: the label {some(map(repr, faulty))} {fault}")

    if strange := [label for label in distinct if label not in numbers]:
        fix = "Correct it, give its number in `label_map`, or list it under `ungradable`."
        raise refuse(strange, f"is not a number, or is past {LARGEST:g}. {fix}")
    commas = [label for label, text in texts.items() if "," in text]
    if commas and all(_THOUSANDS.fullmatch(texts[label]) for label in commas):
        raise refuse(commas, "has a comma for thousands or for decimals. Leave it out, or write a point.")
    return numbers


def _with_sides(name: str, dataset: Dataset, known: Vocabulary, cases: Cases) -> Cases:
    classes = class_names(cases)
    positive, negative = ([known.find(x) or x for x in side] for side in (dataset.positive, dataset.negative))
    if unplaced := sorted(set(classes[~cases.ungradable].tolist()) - {*positive, *negative}):
        raise DataError(f"datasets.{name}: add the class {some(unplaced)} to `positive` or `negative`.")
    return replace(cases, positive=np.isin(classes, positive) & ~cases.ungradable)


def class_names(cases: Cases) -> np.ndarray:
    """The class of each label. An ungradable label stands for itself."""
    assert cases.labels is not None
    return np.array([cases.classes_of(label)[0] for label in cases.labels.tolist()])


def true_values(labels: np.ndarray, ungradable: np.ndarray) -> np.ndarray:
    """NaN where ungradable."""
    distinct, at = np.unique(labels, return_inverse=True)
    return np.where(ungradable, np.nan, np.array(list(map(as_number, distinct.tolist())), float)[at])


def bands(labels: np.ndarray, ungradable: np.ndarray) -> np.ndarray:
    """The labels themselves if they are few, or else the fifth of the values that each lies in."""
    values = true_values(labels, ungradable)
    if len(np.unique(values[~ungradable])) <= MOST_KINDS:
        return labels
    edges = np.unique(np.nanquantile(values, np.linspace(0, 1, BANDS + 1)[1:-1], method="nearest"))
    names = [f"below {edges[0]:g}", *(f"from {edge:g}" for edge in edges)]
    return np.where(ungradable, labels, np.take(names, np.searchsorted(edges, values, side="right")))
