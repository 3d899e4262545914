"""From a score for each class, raw or stored, to probabilities; and the signs that it is something else."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
from scipy.special import expit

from visado.datasets.cases import Cases
from visado.datasets.predictions import PredictionTable
from visado.errors import DataError, refusal
from visado.plan.model_spec import ModelSpec
from visado.tasks.classification.logits import SECOND_SIGMOID
from visado.tasks.raw import ROUNDING, Probes, Raw, ending_of, finite, in_unit_range, offered, only_fitting

SOFTMAX = (
    'task = "multi-label", but the model ends in a softmax, so its classes exclude each other. '
    "Remove `task`, or export it with a sigmoid."
)


def select(spec: ModelSpec, raw: Raw) -> list[np.ndarray]:
    count = len(spec.classes)

    def fits(values: np.ndarray) -> bool:
        return values.size == count and values.squeeze().ndim <= 1

    return finite(raw, [only_fitting(spec, raw, offered(spec, raw), (1, count), fits)])


def probabilities(spec: ModelSpec, raw: Raw) -> np.ndarray:
    values = select(spec, raw)[0].astype(np.float64).ravel()
    if spec.output == "logits":
        return expit(values)
    if not in_unit_range(values):
        raise refusal(
            f'output = "probabilities" needs values in 0..1, but the output runs from {values.min():.4g} '
            f'to {values.max():.4g}. For logits, set output = "logits".'
        )
    return values.clip(0, 1)


def refuse_other_ending(spec: ModelSpec, raw: Raw, probes: Probes) -> None:
    (selected,) = select(spec, raw)
    ending = ending_of(raw, selected)
    if ending == "softmax":
        raise refusal(SOFTMAX)
    if spec.output != "logits" or ending == "linear" or not in_unit_range(selected):
        return
    # True logits fall in 0..1 now and then. Only squashed ones do so on every picture.
    if ending == "sigmoid" or all(in_unit_range(select(spec, probe)[0]) for probe in probes()):
        raise refusal(SECOND_SIGMOID)


def is_squashed_twice(values: np.ndarray) -> bool:
    """A sigmoid of probabilities stays between that of 0 and that of 1."""
    return bool(values.min() >= expit(0) - ROUNDING and values.max() <= expit(1) + ROUNDING)


def read_scores(path: Path, cases: Cases, model: ModelSpec, excluded: Collection[str]) -> np.ndarray:
    """A wide table may lack the classes in `ignore`, which then score 0."""
    table = PredictionTable(path, cases, excluded, model.classes, model.ignore)
    if table.is_long:
        rows, given = table.every_class(), list(range(len(model.classes)))
    else:
        columns = table.class_columns()
        rows, given = table.wide(columns.values()), list(columns)
    scores = rows.numbers
    rows.refuse(
        ~np.isfinite(scores).all(axis=1), "a score is empty or not a finite number, or the row is truncated."
    )
    proper = np.all((scores >= 0) & (scores <= 1), axis=1)
    if model.output == "probabilities":
        rows.refuse(~proper, 'a score is outside 0 to 1. If they are logits, set output = "logits".')
    elif proper.all():
        raise DataError(
            f'{path}: every score is within 0 to 1, so these are not logits. Set output = "probabilities".'
        )
    values = np.zeros((len(scores), len(model.classes)))
    values[:, given] = expit(scores) if model.output == "logits" else scores
    return values
