"""The columns that results are split by, as they may be printed: numbers in bands, and no rare value."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from visado.datasets.cases import Cases
from visado.datasets.reading import BLANK
from visado.datasets.sheets import at_rows
from visado.datasets.spelling import as_number, fold_header
from visado.errors import DataError
from visado.plan.dataset_spec import Dataset

FEWEST_SUBJECTS = 5  # A value that fewer share, such as an age of 97, could name one of them.
RARE = "(rare, as in row "
GROUP_NOUNS = ("patient", "subject", "participant", "lesion", "exam", "video", "plant", "site")


def with_subgroups(name: str, dataset: Dataset, cases: Cases) -> Cases:
    """A rare value keeps its own slice, so that hiding it changes no verdict."""
    columns = {}
    for column, values in cases.columns.items():
        cuts = cuts_of(dataset, column)
        if cases.is_label_column(column):
            if cuts:
                raise DataError(f"datasets.{name}: `bands` cannot split the labels, {column!r}. Remove it.")
            columns[column] = values
        else:
            columns[column] = _banded(dataset, cases, column, cuts) if cuts else _without_rare(cases, values)
    return replace(cases, columns=columns)


def group_noun(dataset: Dataset) -> str:
    """The owner's word for a group, if the key that finds the groups has a usual one in it."""
    key = (dataset.group or dataset.group_dicom or dataset.group_pattern or "").lower()
    return next((noun for noun in GROUP_NOUNS if noun in key), "group")


def sizes(dataset: Dataset, cases: Cases, among: np.ndarray) -> dict[str, int]:
    """How many images, groups and positives a mask holds, as columns of a table."""
    found = {"images": int(among.sum())}
    if cases.groups is not None:
        found[f"{group_noun(dataset)}s"] = len(np.unique(cases.groups[among]))
    if cases.positive is not None and not cases.findings:
        found["positive images"] = int(cases.positive[among].sum())
    return found


def cuts_of(dataset: Dataset, column: str) -> Sequence[float]:
    return next((cuts for key, cuts in dataset.bands.items() if fold_header(key) == fold_header(column)), ())


def band_names(cuts: Sequence[float]) -> list[str]:
    edges = [f"{cut:.12g}" for cut in cuts]
    between = (f"{low} to under {high}" for low, high in pairwise(edges))
    return [f"under {edges[0]}", *between, f"{edges[-1]} or more"] if edges else []


def _banded(dataset: Dataset, cases: Cases, column: str, cuts: Sequence[float]) -> np.ndarray:
    values = cases.columns[column]
    numbers = np.array(list(map(as_number, values.tolist())), float)
    if (is_text := np.isnan(numbers) & (values != BLANK)).any():
        raise DataError(
            f"{dataset.labels}, {at_rows(cases.rows[is_text].tolist())}: {column!r} is split into `bands`, "
            f"but holds {str(values[is_text][0])!r}. Write a number, or leave the cell empty."
        )
    return np.where(
        values == BLANK, BLANK, np.array(band_names(cuts))[np.searchsorted(cuts, numbers, "right")]
    )


def _without_rare(cases: Cases, values: np.ndarray) -> np.ndarray:
    subjects = pd.Series(cases.rows if cases.groups is None else cases.groups).groupby(values)
    first_rows = pd.Series(cases.rows).groupby(values).transform("first")
    is_rare = (subjects.transform("nunique") < FEWEST_SUBJECTS).to_numpy() & (values != BLANK)
    return np.where(is_rare, [f"{RARE}{row})" for row in first_rows], values) if is_rare.any() else values
