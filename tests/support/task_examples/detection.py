import numpy as np

from visado.datasets.cases import Cases, TrueBoxes
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec

SPEC = ModelSpec(output="yolo-end2end", classes=("spot", "bleed"))
DATASET = Dataset.model_construct(positive=("1",), negative=("0",))
BOX = [4, 4, 20, 24]


def cases(images):
    positive = np.arange(images) % 3 > 0
    case = np.flatnonzero(positive)
    boxes = TrueBoxes(case, case % 2, np.tile(BOX, (len(case), 1)), np.zeros(len(case), bool), False)
    labels = positive.astype(int).astype(str)
    return Cases([], np.arange(images), None, labels, positive, np.zeros(images, bool), boxes=boxes)


def raw(case, right):
    score = 0.6 + case % 5 / 20 if (case % 3 > 0) == right else 0
    return {"boxes": np.array([[[*BOX, score, case % 2]]], np.float32)}
