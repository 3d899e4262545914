"""A classifier's stored logits or probabilities."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
from scipy.special import softmax

from visado.datasets.cases import Cases
from visado.datasets.predictions import PredictionTable, Rows
from visado.datasets.spelling import fold_header
from visado.errors import DataError
from visado.plan.model_spec import ModelSpec
from visado.tasks.classification.probabilities import Probabilities

_SUM_TOLERANCE = 0.02  # Probabilities saved with two decimals miss 1 by about this much.
_LONE_SCORE = ("score", "logit", "probability")  # As from a model, it speaks for the second of two classes.


def read_probabilities(
    path: Path, cases: Cases, model: ModelSpec, excluded: Collection[str] = ()
) -> Probabilities:
    table = PredictionTable(path, cases, excluded, model.classes)
    rows = table.every_class() if table.is_long else table.wide(_score_columns(table, model))
    return _probabilities(rows, model)


def _score_columns(table: PredictionTable, model: ModelSpec) -> Collection[int]:
    # Beside any other column, a lone score could be one of two logits, or the winner's confidence.
    if len(model.classes) == len(used := table.sheet.used()) == 2:
        names = (fold_header(model.classes[1]), *_LONE_SCORE)
        if fold_header(table.sheet.name(used[1])) in names:
            return used[1:]
    return table.class_columns().values()


def _with_first_class(path: Path, second: np.ndarray, model: ModelSpec) -> np.ndarray:
    if model.output == "probabilities":
        return np.hstack([1 - second, second])
    if ((second >= 0) & (second <= 1)).all():
        raise DataError(
            f'{path}: every score is within 0 to 1, so these are not logits. Set output = "probabilities".'
        )
    return np.hstack([np.zeros_like(second), second])


def _probabilities(rows: Rows, model: ModelSpec) -> Probabilities:
    path, values = rows.path, rows.numbers
    rows.refuse(
        ~np.isfinite(values).all(axis=1), "a score is empty or not a finite number, or the row is truncated."
    )
    if values.shape[1] == 1:
        values = _with_first_class(path, values, model)
    total = values.sum(axis=1, keepdims=True)
    proper = ((values >= 0) & (values <= 1)).all(axis=1) & (np.abs(total[:, 0] - 1) <= _SUM_TOLERANCE + 1e-9)
    if model.output == "logits":
        if proper.all():
            raise DataError(
                f'{path}: every row sums to 1, so these are not logits. Set output = "probabilities".'
            )
        return Probabilities(softmax(values, axis=1))
    fault = 'the scores are not probabilities that sum to 1. If they are logits, set output = "logits".'
    rows.refuse(~proper, fault)
    # Only rounded rows are scaled: the others keep their exact values.
    return Probabilities(values / np.where(np.abs(total - 1) > 1e-6, total, 1))
