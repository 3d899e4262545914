import numpy as np
import pytest
from statsmodels.stats import inter_rater

from visado.stats.agreement import fleiss_kappa
from visado.stats.estimate import Sampling


@pytest.mark.parametrize("graders", [2, 5])
def test_kappa_is_that_of_statsmodels(graders):
    random = np.random.default_rng(graders)
    votes = random.multinomial(graders, random.dirichlet([0.5, 0.3, 0.05], 200))
    value, low, high = fleiss_kappa(votes, Sampling())
    assert value == pytest.approx(inter_rater.fleiss_kappa(votes))
    assert value - 0.15 < low < value < high < value + 0.15


def test_perfect_agreement_on_few_images_proves_little():
    value, low, _ = fleiss_kappa(np.array([[2, 0], [0, 2]] * 5), Sampling())
    assert value == 1
    assert low < 0.5


def test_graders_who_never_see_the_finding_have_no_kappa():
    assert np.isnan(fleiss_kappa(np.array([[3, 0]] * 50), Sampling()).value)


def test_copies_within_groups_do_not_narrow_the_interval():
    votes = np.random.default_rng(0).multinomial(3, [[0.9, 0.1], [0.2, 0.8]] * 40)
    once = fleiss_kappa(votes, Sampling())
    copied = fleiss_kappa(votes.repeat(4, axis=0), Sampling(clusters=np.arange(80).repeat(4)))
    assert copied == pytest.approx(once, abs=0.02)
