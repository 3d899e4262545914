"""Which class each of a model's outputs really stands for."""

from collections.abc import Iterator

import numpy as np

from visado.diagnosis.remedies import Remedy, reordering
from visado.diagnosis.sample import Sample
from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.detection.matching import SAME_BOX_IOU
from visado.tasks.outputs import Outputs


def likeliest_order(sample: Sample, outputs: Outputs) -> list[Remedy]:
    """The order that fits this sample best, unless it is the declared one. Other images must confirm it."""
    from scipy.optimize import linear_sum_assignment

    count = len(sample.model.classes)
    votes = np.eye(count) / 2  # A class with no evidence stays where it is.
    for said, meant in _pairs(sample, outputs):
        np.add.at(votes, (said, meant), 1)
    meaning = linear_sum_assignment(votes, maximize=True)[1]
    return [] if (meaning == np.arange(count)).all() else [reordering(sample.model.classes, meaning)]


def _pairs(sample: Sample, outputs: Outputs) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The classes that the model gives, beside those of the reference or the labels."""
    if isinstance(outputs, Probabilities):
        reference = sample.reference
        meant = (
            reference.values.argmax(axis=1) if isinstance(reference, Probabilities) else sample.label_classes
        )
        yield outputs.values.argmax(axis=1)[meant >= 0], meant[meant >= 0]
        return
    for case in range(outputs.cases):
        iou, meant, said = sample.overlaps(outputs, case)
        rows, columns = np.nonzero(iou >= SAME_BOX_IOU)
        yield said[columns], meant[rows]
