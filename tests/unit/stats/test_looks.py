import numpy as np
import pytest
from scipy.stats import binom

from visado.stats import looks
from visado.stats.proportions import clopper_pearson


@pytest.mark.parametrize("images", [1, 149, 150, 600, 3662, 100_000, 5_000_000])
@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.99])
def test_a_few_looks_share_the_error_rate_and_the_last_keeps_most(images, confidence):
    sizes = looks.early_sizes(images)
    spent = 1 - np.array(looks.levels(confidence, len(sizes)))
    assert len(sizes) <= 5 and sizes == sorted(set(sizes)) and all(size < images for size in sizes)
    assert spent.sum() == pytest.approx(1 - confidence)
    assert spent[-1] >= 0.799 * (1 - confidence)


def test_342_images_without_a_flip_prove_a_rate_under_two_percent():
    level = looks.levels(0.95, 1)[0]
    assert clopper_pearson(0, 342, level).high < 0.02 < clopper_pearson(0, 341, level).high
    assert looks.FAIR_SIZE >= 342


@pytest.mark.parametrize("images", [600, 3662])
@pytest.mark.parametrize("rate", [0.002, 0.02, 0.11, 0.5])
def test_a_rate_at_its_ceiling_passes_at_any_look_at_most_once_in_forty(images, rate):
    """Exactly: the chance of each count is carried from look to look."""
    sizes = [*looks.early_sizes(images), images]
    going_on, passed = np.ones(1), 0
    for size, level in zip(sizes, looks.levels(0.95, len(sizes) - 1), strict=True):
        more = size + 1 - len(going_on)
        going_on = np.convolve(going_on, binom.pmf(np.arange(more + 1), more, rate))
        passes = np.array([clopper_pearson(count, size, level).high <= rate for count in range(size + 1)])
        passed, going_on[passes] = passed + going_on[passes].sum(), 0
    assert passed <= 0.025
    assert passed > 0.01 or rate * images < 10
