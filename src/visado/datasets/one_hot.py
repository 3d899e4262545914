"""A label table with a 0/1 column for each class, as ISIC and Roboflow write it."""

from collections.abc import Callable, Sequence

import numpy as np

from visado.datasets.listing import Listing
from visado.datasets.spelling import as_answer
from visado.errors import DataError, some


def yes_or_no(listing: Listing, at: int) -> np.ndarray:
    """A column as 1 for yes, 0 for no, and -1 for anything else."""
    values = listing.values(at)
    codes = {value: -1 if (answer := as_answer(value)) is None else int(answer) for value in set(values)}
    return np.array([codes[value] for value in values], np.int8)


def one_hot_labels(
    listing: Listing, label_of: Callable[[str], str | None], labels: Sequence[str]
) -> list[str] | None:
    """None unless two columns or more are headed by a label.

    A row of zeros is of the only one among `labels` that has no column.
    """
    headers = listing.spare_columns()
    names = {at: label for at, header in headers.items() if (label := label_of(header))}
    if len(names) < 2:
        return None
    marks = {at: yes_or_no(listing, at) for at in headers}
    for at in names:
        if len(strange := np.flatnonzero(marks[at] < 0)):
            raise DataError(
                f"{listing.source}, {listing.where(strange.tolist())}: the column {headers[at]!r} must hold "
                "0 or 1. If another column holds the labels, name it with `label`."
            )
    unmarked = ~np.any([marks[at] for at in names], axis=0)
    # A column that marks only rows with no other mark is a label too, though the plan may lack it.
    for at, own in marks.items():
        if at not in names and own.min() == 0 and own.any() and not own[~unmarked].any():
            names[at] = headers[at]
    table = np.column_stack([marks[at] for at in names])
    if len(several := np.flatnonzero(table.sum(axis=1) > 1)):
        raise DataError(
            f"{listing.source}, {listing.where(several.tolist())}: more than one of {some(names.values())} "
            'is 1. Name one column with `label`, or set task = "multi-label" if an image may have several.'
        )
    rest = [label for label in labels if label not in names.values()]
    if len(empty := np.flatnonzero(~table.any(axis=1))) and len(rest) != 1:
        raise DataError(
            f"{listing.source}, {listing.where(empty.tolist())}: none of {some(names.values())} is 1. "
            "Mark one, add a column for the label that is meant, or list the images under `exclude`."
        )
    choices = [*names.values(), *rest]
    return [choices[at] for at in np.where(table.any(axis=1), table.argmax(axis=1), len(names))]
