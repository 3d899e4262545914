import numpy as np

from visado.datasets.cases import Cases
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec

SPEC = ModelSpec(output="logits", classes=("none", "mild", "severe"))
DATASET = Dataset.model_construct(positive=("mild", "severe"), negative=("none",))


def cases(images):
    truth = np.arange(images) % 3
    labels = np.take(SPEC.classes, truth)
    return Cases([], np.arange(images), None, labels, truth > 0, np.zeros(images, bool))


def raw(case, right):
    answer = (case + (not right)) % 3
    return {"logits": np.eye(3, dtype=np.float32)[[answer]] * (6 + case % 5 / 4)}
