"""Whom a dataset holds: its images and groups by each of its `subgroups`."""

from typing import Any

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.subgroups import FEWEST_SUBJECTS, RARE, band_names, cuts_of, sizes
from visado.exhibits import display
from visado.exhibits.parts import Table
from visado.plan.dataset_spec import Dataset

RARE_VALUES = "(rare values)"
POOLED_NOTE = (
    f"Values that fewer than {FEWEST_SUBJECTS} subjects share are counted together, as {RARE_VALUES}."
)


def population_table(dataset: Dataset, cases: Cases) -> Table | None:
    if not dataset.subgroups:
        return None
    rows = [{"subgroup": "all"} | _row(dataset, cases, np.ones(len(cases), bool))]
    for column in dataset.subgroups:
        values = np.where(np.char.startswith(cases.columns[column], RARE), RARE_VALUES, cases.columns[column])
        for value in dict.fromkeys([*band_names(cuts_of(dataset, column)), *np.unique(values).tolist()]):
            rows.append({"subgroup": f"{column}: {value}"} | _row(dataset, cases, values == value))
    has_rare = any(row["subgroup"].endswith(RARE_VALUES) for row in rows)
    return display.records_table("Population", rows, POOLED_NOTE if has_rare else None)


def _row(dataset: Dataset, cases: Cases, own: np.ndarray) -> dict[str, Any]:
    return sizes(dataset, cases, own) | {"share of images": own.mean()}
