import numpy as np
import pytest

from visado.images.placement import frame
from visado.plan.model_spec import Preprocess


@pytest.mark.parametrize("resize", ["stretch", "letterbox", "center-crop"])
@pytest.mark.parametrize("size", [(97, 41), (9, 14), (1100, 1000)])
@pytest.mark.parametrize("patch", [1, 4])
def test_the_highest_map_is_the_one_that_resizing_every_map_finds(resize, size, patch):
    coarse = np.random.default_rng(0).normal(size=(4, 16 // patch, 24 // patch))
    planes = np.kron(coarse, np.ones((patch, patch))).astype(np.float32)
    planes[3] = planes[1]  # A tie.
    framing = frame(Preprocess(resize=resize), (32, 48), size)
    resized = np.array([framing.scores_to_original(plane, np.nan) for plane in planes])
    expected = np.where(np.isnan(resized[0]), 4, resized.argmax(axis=0))
    np.testing.assert_array_equal(framing.highest_to_original(planes, 4), expected)
