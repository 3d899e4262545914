import numpy as np

from visado.datasets.cases import Cases, TrueMasks
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec
from visado.tasks.segmentation import counting

SPEC = ModelSpec(task="segmentation", output="logits", classes=("ground", "spot", "disc"), ignore=("ground",))
DATASET = Dataset.model_construct()


def cases(images):
    return Cases(
        [], np.arange(images), None, None, None, np.zeros(images, bool), masks=TrueMasks([""] * images)
    )


def mask(case, shift=0):
    made = np.zeros((32, 32), np.uint8)
    made[2 : 6 + case % 5, 2 + shift : 8 + shift] = 1
    made[16:28, 10 + shift : 20 + case % 3 + shift] = 2
    return made


def raw(case, right):
    return {"logits": np.eye(3, dtype=np.float32)[mask(case, 0 if right else 5)].transpose(2, 0, 1)[None] * 6}


def tally(case, result):
    return counting.tally(result, mask(case), mask(case), np.array([False, True, True]))
