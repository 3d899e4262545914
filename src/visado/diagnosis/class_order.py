"""Which class each of a model's outputs really stands for."""

import numpy as np

from visado.diagnosis.remedies import reordering
from visado.diagnosis.trials import Trials
from visado.tasks.outputs import Outputs
from visado.tasks.task import Remedy


def likeliest_order(sample: Trials, outputs: Outputs) -> list[Remedy]:
    """The order that fits this sample best, unless it is the declared one. Other images must confirm it."""
    from scipy.optimize import linear_sum_assignment

    count = len(sample.task.spec.classes)
    votes = np.eye(count) / 2  # A class with no evidence stays where it is.
    for said, meant in sample.task.class_pairs(outputs, sample.reference, sample.labelled):
        np.add.at(votes, (said, meant), 1)
    meaning = linear_sum_assignment(votes, maximize=True)[1]
    return [] if (meaning == np.arange(count)).all() else [reordering(sample.task.spec.classes, meaning)]
