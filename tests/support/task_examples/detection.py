import numpy as np

from visado.datasets.cases import Cases, TrueBoxes
from visado.images.placement import Framing, Placement
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec

SPEC = ModelSpec(output="yolo-end2end", classes=("spot", "bleed"))
DATASET = Dataset.model_construct(positive=("1",), negative=("0",))
FRAMING = Framing((128, 128), (128, 128), Placement(128, 128), (0, 0, 128, 128))
BOXES = np.array([[4, 4, 20, 24], [4, 4, 60, 64], [4, 4, 120, 124]])  # Small, medium and large.


def cases(images):
    positive = np.arange(images) % 3 > 0
    case = np.flatnonzero(positive)
    boxes = TrueBoxes(case, case % 2, BOXES[case // 3 % 3], np.zeros(len(case), bool), False)
    labels = positive.astype(int).astype(str)
    return Cases([], np.arange(images), None, labels, positive, np.zeros(images, bool), boxes=boxes)


def raw(case, right):
    score = 0.6 + case % 5 / 20 if (case % 3 > 0) == right else 0
    return {"boxes": np.array([[[*BOXES[case // 3 % 3], score, case % 2]]], np.float32)}
