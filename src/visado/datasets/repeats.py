"""Finds stored detections that were written twice, which a rule that counts them would take for more."""

import numpy as np
import pandas as pd

from visado.datasets.predictions import Rows


def count_repeats(rows: Rows, label: np.ndarray) -> int:
    """A single row may rightly occur twice. All the rows of an image may not."""
    own = np.flatnonzero(rows.case >= 0)
    case, keys = rows.case[own], np.zeros(len(own), np.uint64)
    for column in (case, label[own], *(numbers[own] for numbers in rows.numbers.T)):
        keys = pd.util.hash_array(keys) ^ pd.util.hash_array(column)
    code, distinct = pd.factorize(keys)
    if len(distinct) == len(keys):
        return 0
    case_of = np.empty(len(distinct), np.int64)
    case_of[code] = case
    kinds = np.bincount(case_of)
    np.gcd.at(copies := np.zeros_like(kinds), case_of, np.bincount(code))
    is_doubled = copies > 1
    # An image with one kind of row is suspect only if it comes back later in a file that is in image order.
    runs = np.bincount(case[np.flatnonzero(np.diff(case, prepend=-1))])
    comes_back = (runs > 1) & (runs[~is_doubled] <= 1).all()
    is_all = is_doubled.sum() == np.count_nonzero(kinds) > 1
    faulty = is_doubled & ((kinds > 1) | comes_back | is_all)
    rows.refuse(
        faulty[rows.case],
        f"every row of {faulty.sum()} images is repeated, as when predictions are appended to a file that "
        "already holds them. Write them again, to an empty file.",
    )
    return len(keys) - len(distinct)
