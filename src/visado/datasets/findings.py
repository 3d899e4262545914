"""Several findings an image: a 0/1 column for each class, or one label that lists them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from visado.datasets.cases import ABSENT, PRESENT, UNKNOWN, Cases
from visado.datasets.labels import split_findings
from visado.datasets.listing import Listing, label_by_folder
from visado.datasets.meanings import ClassMap
from visado.datasets.spelling import Vocabulary, as_answer
from visado.errors import DataError, some
from visado.plan.dataset_spec import Dataset

NO_FINDING = "(none)"


def with_findings(
    name: str, dataset: Dataset, listing: Listing, cases: Cases, classes: Sequence[str], judged: Sequence[str]
) -> Cases:
    """`judged` are those of the model's `classes` that need a truth. With no labels, the cases get none."""
    by_name = ClassMap(name, classes, dataset.label_map)
    if columns := _class_columns(dataset, listing, by_name):
        if lacking := [own for own in judged if own not in columns]:
            raise DataError(
                f"{listing.source} has no column for {some(lacking)}. Add it, give its header in "
                "`label_map`, or list the class in `ignore`."
            )
        findings = {own: _read_column(dataset, listing, cases, columns[own]) for own in judged}
        used = {columns[own] for own in judged}
    elif (typed := (listing if listing.is_table else label_by_folder(listing)).labels) is not None:
        findings, used = _read_lists(name, dataset, listing, typed, by_name, judged), set()
    elif listing.is_table and (spare := listing.spare_columns()):
        raise DataError(
            f"{listing.source}: head a 0/1 column with each class, or name the column that lists the "
            f"findings with `label` and `separator`. It has: {some(spare.values(), 30)}"
        )
    else:
        return cases
    if split := [key for key, at in listing.columns.items() if at in used or listing.is_label_column(key)]:
        raise DataError(f"datasets.{name}: `by` cannot be {split[0]!r}; each class has its own figures.")
    return of_findings(cases, findings)


def of_findings(cases: Cases, findings: Mapping[str, np.ndarray]) -> Cases:
    """A label lists what an image has, and with a question mark what it may have."""
    cells = np.column_stack(list(findings.values()))
    kinds, kind = np.unique(cells, axis=0, return_inverse=True)
    labels = [
        " + ".join(name + "?" * (cell == UNKNOWN) for name, cell in zip(findings, row, strict=True) if cell)
        for row in kinds.tolist()
    ]
    return replace(
        cases,
        labels=np.array([label or NO_FINDING for label in labels])[kind.ravel()],
        positive=(cells == PRESENT).any(axis=1),
        ungradable=(cells == UNKNOWN).any(axis=1),
        findings=dict(findings),
    )


def _class_columns(dataset: Dataset, listing: Listing, by_name: ClassMap) -> dict[str, int]:
    if not listing.is_table or dataset.separator:
        return {}
    columns: dict[str, int] = {}
    headers = listing.spare_columns() if listing.table and listing.table.header_line else {}
    for at, header in headers.items():
        if (own := by_name.of_header(header)) and not (dataset.label and at != listing.label_at):
            if own in columns:
                raise DataError(
                    f"{listing.source}: the columns {headers[columns[own]]!r} and {header!r} are both about "
                    f"{own}. Keep one."
                )
            columns[own] = at
    return columns


def _stated(dataset: Dataset, text: str) -> int | None:
    """What the plan says that this cell or label means."""
    sides = ((dataset.positive, PRESENT), (dataset.negative, ABSENT), (dataset.ungradable, UNKNOWN))
    meant = [code for side, code in sides if Vocabulary(side).position(text) is not None]
    if len(meant) > 1:
        raise DataError(f"The label {text!r} is in two of `positive`, `negative` and `ungradable`.")
    return meant[0] if meant else None


def _read_column(dataset: Dataset, listing: Listing, cases: Cases, at: int) -> np.ndarray:
    values, header, codes = listing.values(at), listing.spare_columns()[at], {}
    for value in dict.fromkeys(values):
        stated, answer = _stated(dataset, value), as_answer(value)
        cell = repr(value) if value else "an empty cell"
        if stated is None and answer is None:
            rows = listing.where(row for row, own in enumerate(values) if own == value)
            raise DataError(
                f"{listing.source}, {rows}: the column {header!r} holds {cell}, which is neither 0 nor 1. "
                f"If the truth is unknown there, set ungradable = [{json.dumps(value)}]. "
                "Otherwise correct it, or list it under `negative` or `positive`."
            )
        codes[value] = int(bool(answer)) if stated is None else stated
        if stated not in (None, UNKNOWN, answer):
            cases.note(f"{header}: {cell} read as {'present' if stated else 'absent'}", values.count(value))
    return np.array([codes[value] for value in values], np.int8)


def _read_lists(
    name: str, dataset: Dataset, listing: Listing, typed: list[str], by_name: ClassMap, judged: Sequence[str]
) -> dict[str, np.ndarray]:
    lists = {label: split_findings(label, dataset.separator) for label in dict.fromkeys(typed)}
    if dataset.positive or any(map(by_name.find, dataset.negative + dataset.ungradable)):
        raise DataError(
            f"datasets.{name}: each class that a label lists is present. Remove `positive`, and keep in "
            '`negative` only the labels that are no class. If a label lists several, set separator = "|", '
            "or whatever stands between them."
        )
    parts = dict.fromkeys(part for own in lists.values() for part in own)
    named, stated = {x: by_name.find(x) for x in parts}, {x: _stated(dataset, x) for x in parts}
    if strange := [part for part in parts if named[part] is None and stated[part] is None]:
        rows = listing.where(at for at, label in enumerate(typed) if strange[0] in lists[label])
        fault = by_name.classes.why_not("class", strange[0]) if strange[0] else "the label is empty."
        raise DataError(
            f"{listing.source}, {rows}: {fault}\nCorrect it, or give its class in `label_map`. If it names "
            f"none of the model's classes, set negative = {json.dumps(strange[:30], ensure_ascii=False)}; "
            "if the truth is unknown, `ungradable`."
            + (" If a label lists several findings, set `separator`." * (not dataset.separator))
        )
    rows_of = {}
    for label, own in lists.items():
        present, rest = {named[x] for x in own}, UNKNOWN if UNKNOWN in map(stated.get, own) else ABSENT
        rows_of[label] = [PRESENT if each in present else rest for each in judged]
    return dict(zip(judged, np.array([rows_of[label] for label in typed], np.int8).T, strict=True))
