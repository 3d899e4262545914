import numpy as np
import pytest

from visado.plan.model_spec import ModelSpec
from visado.tasks.detection.long_list import with_long_list
from visado.tasks.registry import task_of


def rows_of(found):
    return np.column_stack([found.case, found.box, found.score, found.label]).tolist() if found else []


@pytest.mark.parametrize("images", [0, 1, 100, 251])
def test_many_images_are_collected_as_each_alone_would_be(images):
    random, spec = (
        np.random.default_rng(0),
        ModelSpec(classes=("a", "b", "c"), output="yolo-v8", min_score=0.5),
    )
    results = [random.random((count, 6), np.float32) for count in random.integers(0, 9, images)]
    kept, faint, long = [], [], []
    for case, rows in enumerate(results):
        rows[:, 5] = random.integers(-3, 3, len(rows))
        listed = [[case, *row] for row in rows.tolist()]
        kept += [row for row in listed if row[6] >= 0 and row[5] >= 0.5]
        long += [[*row[:6], -1 - row[6]] for row in listed if row[6] < 0]
        best = (max((x for x in listed if x[6] == n), key=lambda x: x[5], default=None) for n in range(3))
        faint += [row for row in best if row and row[5] < 0.5]
    sizes = np.ones((images, 2), int)
    found = task_of(with_long_list(spec, 0.001)).collect(results, sizes)
    assert [rows_of(own) for own in (found, found.faint, found.long_list)] == [kept, faint, long]
    assert found.cases == found.long_list.cases == images
    assert found.sizes is found.long_list.sizes is sizes
