import numpy as np
import pytest

from visado.datasets.order import ends_of_groups, order_by_group


def test_groups_stay_together():
    groups = np.random.default_rng(0).integers(40, size=200).astype(str)
    order = order_by_group(200, groups, np.arange(200) % 3, seed=1)
    parts = np.split(groups[order], ends_of_groups(order, groups)[:-1])
    assert sorted(order) == list(range(200))
    assert [len(set(part)) for part in parts] == [1] * len(set(groups))


def test_a_start_holds_each_stratum_in_proportion():
    strata = np.repeat([0, 1, 2], [700, 250, 50])
    assert np.bincount(strata[order_by_group(1000, None, strata, 0)[:100]]) == pytest.approx(
        [70, 25, 5], abs=1
    )


def test_rare_strata_do_not_come_first():
    strata = np.append(np.zeros(900, int), np.arange(1, 101))
    shares = [(strata[order_by_group(1000, None, strata, seed)[:100]] > 0).mean() for seed in range(100)]
    assert np.mean(shares) == pytest.approx(0.1, abs=0.01)
