"""Whom a dataset holds: its images and groups by each of its `subgroups`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.subgroups import FEWEST_SUBJECTS, RARE, band_names, cuts_of
from visado.evidence.store import Store
from visado.exhibits import display
from visado.exhibits.parts import Table

POOLED = "(rare values)"
NOTE = f"Values that fewer than {FEWEST_SUBJECTS} subjects share are counted together, as {POOLED}."


def population_tables(store: Store) -> Iterator[Table]:
    for name, dataset in store.plan.datasets.items():
        if not dataset.subgroups or name not in store.known_cases:
            continue
        cases, rows = store.cases(name), []
        for column in dataset.subgroups:
            values = np.where(np.char.startswith(cases.columns[column], RARE), POOLED, cases.columns[column])
            for value in dict.fromkeys([*band_names(cuts_of(dataset, column)), *np.unique(values).tolist()]):
                own = values == value
                rows.append({"subgroup": f"{column}: {value}"} | _row(cases, own))
        has_rare = any(row["subgroup"].endswith(POOLED) for row in rows)
        everyone = {"subgroup": "all"} | _row(cases, np.ones(len(cases), bool))
        yield display.records_table(f"Population of {name}", [everyone, *rows], NOTE if has_rare else None)


def _row(cases: Cases, own: np.ndarray) -> dict[str, Any]:
    return cases.sizes(own) | {"share of images": own.mean()}
