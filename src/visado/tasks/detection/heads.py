"""The raw heads of DETR and YOLOX, and the signs that a head is of another kind than the plan says."""

import numpy as np

from visado.errors import refusal
from visado.plan.model_spec import ModelSpec
from visado.tasks.raw import ROUNDING

USUAL_STRIDES = [(8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32)]
# Training leaves a softmax's logits centred near 0, so a query cannot have them all this low.
ALL_LOW, SHARE_ALL_LOW = -1.5, 0.25
MOST_CELLS_OFF = 8  # A typical offset or log size of YOLOX is near 1, and a typical pixel far above.
NEGATIVE_SIZE = -0.01


def require_softmax_head(logits: np.ndarray) -> None:
    low = logits[logits.max(axis=1) < ALL_LOW]
    unnormalised = np.abs(np.exp(low).sum(axis=1) - 1) > 10 * ROUNDING  # Not a log-softmax.
    if unnormalised.sum() >= max(SHARE_ALL_LOW * len(logits), 1):
        raise refusal(
            'output = "detr" takes a softmax, but many queries have no logit above '
            f"{ALL_LOW}: the head has a sigmoid for each class, as RT-DETR, RF-DETR and Deformable DETR "
            'do, and a softmax would inflate its scores. Set output = "detr-sigmoid".'
        )


def best_pairs(spec: ModelSpec, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The query, score and class of as many pairs as there are queries. A query may have two classes."""
    count = len(spec.classes)
    if (spare := logits[:, count:] > 0).any():  # RF-DETR has a last column that it never uses.
        raise refusal(
            'output = "detr-sigmoid", but the column after the last class scores above 0.5. '
            + (
                'It stands for "no object", as in a softmax head: set output = "detr".'
                if spare.mean() >= 0.5
                else "It is a class, so `classes` lacks one. If the model counts from 1, put "
                '"background" first, and list it under `ignore`.'
            )
        )
    scores = np.exp(-np.logaddexp(0, -logits[:, :count])).ravel()
    best = np.argsort(-scores, kind="stable")[: len(logits)]
    return best // count, scores[best], best % count


def require_decoded(box: np.ndarray) -> None:
    if box[:, 2:].min(initial=0) < NEGATIVE_SIZE:
        raise refusal(
            'output = "yolo-v5", but some widths are negative: they are logarithms, as in a YOLOX head '
            'that was exported without its decoding. Set output = "yolox".'
        )


def yolox_boxes(spec: ModelSpec, box: np.ndarray, input_size: tuple[int, int]) -> np.ndarray:
    """Offsets from each row's cell and log sizes, as centres and sizes in pixels."""
    if len(box) and np.median(np.abs(box[:, :2])) > MOST_CELLS_OFF:
        raise refusal('output = "yolox", but the graph already decodes its boxes. Set output = "yolo-v5".')
    cell, stride = np.hsplit(_cells(spec, len(box), input_size), [2])
    return np.hstack([box[:, :2] + cell, np.exp(box[:, 2:].clip(max=20))]) * stride


def _cells(spec: ModelSpec, rows: int, input_size: tuple[int, int]) -> np.ndarray:
    """Column, row and stride, line by line and level by level."""
    for strides in [spec.strides] if spec.strides else USUAL_STRIDES:
        levels = []
        for stride in strides:
            down, across = np.indices([-(-side // stride) for side in input_size]).reshape(2, -1)
            levels.append(np.column_stack([across, down, np.full_like(down, stride)]))
        cells = np.vstack(levels)
        # With a single stride the order of the cells is certain, even if the last lines are cut off.
        if len(cells) == rows or (len(strides) == 1 and rows < len(cells) and cells[rows, 0] == 0):
            return cells[:rows]
    raise refusal(
        f'output = "yolox" needs a row for each cell, but {rows} rows do not fit an input of '
        f"{list(input_size)} at the strides {list(spec.strides or USUAL_STRIDES[0])}. "
        "State the model's own under [model], as in strides = [16, 32]."
    )
