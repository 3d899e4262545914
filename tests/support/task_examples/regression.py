import numpy as np

from visado.datasets.cases import Cases
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec

SPEC = ModelSpec(output="value", classes=("-2", "0", "2"), cuts=(-1, 1))
DATASET = Dataset.model_construct(positive=("0", "2"), negative=("-2",))


def cases(images):
    truth = np.arange(images) % 3
    return Cases([], np.arange(images), None, np.take(SPEC.classes, truth), truth > 0, np.zeros(images, bool))


def raw(case, right):
    return {"value": np.array([[2 * ((case + (not right)) % 3) - 2]], np.float32)}
