"""Values of a label table's columns, per judged unit."""

import numpy as np

from visado.datasets.cohort import Cohort
from visado.errors import DataError
from visado.evidence.study import Study


def require_labels(study: Study, dataset: str) -> np.ndarray:
    labels = study.cases(dataset).labels
    if labels is None:
        reason = (
            f"datasets.{dataset} has no labels; give `labels`, or put its images in one sub-folder per class"
        )
        raise DataError(reason, reason)
    return labels


def unit_labels(study: Study, dataset: str, cohort: Cohort) -> np.ndarray:
    """A group takes the highest of the labels that decide its truth."""
    labels = require_labels(study, dataset)
    if study.plan.datasets[dataset].unit == "image":
        return labels[cohort.first_case]
    cases = study.cases(dataset)
    names, code = np.unique(labels, return_inverse=True)
    deciding = np.where(False if cases.positive is None else cases.positive, 2, cases.ungradable)
    return names[cohort.pool(deciding * len(names) + code) % len(names)]


def is_label_column(study: Study, dataset: str, column: str) -> bool:
    cases = study.cases(dataset)
    return cases.labels is not None and np.array_equal(cases.columns[column], cases.labels)


def unit_column(study: Study, dataset: str, cohort: Cohort, column: str) -> np.ndarray:
    if is_label_column(study, dataset, column):
        return unit_labels(study, dataset, cohort)
    values = study.cases(dataset).columns[column]
    per_unit = values[cohort.first_case]
    if (per_unit[cohort.unit_of] != values).any():
        reason = (
            f'datasets.{dataset}: {column!r} differs within a group, so unit = "group" cannot split by it'
        )
        raise DataError(reason, reason)
    return per_unit
