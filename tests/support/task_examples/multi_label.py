import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.findings import of_findings
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec

SPEC = ModelSpec(task="multi-label", output="logits", classes=("dent", "rust"))
DATASET = Dataset.model_construct()


def cases(images):
    case = np.arange(images)
    unlabelled = Cases([], case, None, None, None, np.zeros(images, bool))
    return of_findings(unlabelled, {"dent": case % 2, "rust": (case % 3 > 0).astype(int)})


def raw(case, right):
    flagged = np.array([[case % 2 > 0, case % 3 > 0]]) == right
    return {"logits": np.where(flagged, 1, -1).astype(np.float32) * (6 + case % 5 / 4)}
