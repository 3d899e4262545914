"""LIME, SHAP and the measures of an explanation, on synthetic images and scores."""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pytest

from visado.checks.explanations import maps, masking, quality, surrogates
from visado.checks.explanations.maps import Map

GRID = maps.cells(np.zeros((5, 6)), 50, 60).regions  # 30 regions of 10 by 10 pixels.


def rng(seed=0):
    return np.random.default_rng(seed)


def tangled(visible):
    """A score with interactions of the second and third order."""
    v = visible.astype(float).T
    return np.tanh(0.2 + 0.9 * v[0] - 0.5 * v[1] + v[2] * v[3] + 0.7 * v[1] * v[4] * v[5])


def shapley_by_definition(game, count):
    values = np.zeros(count)
    for order in permutations(range(count)):
        joined = np.argsort(order) < np.arange(count + 1)[:, None]
        values[list(order)] += np.diff(game(joined))
    return values / math.factorial(count)


def test_shap_equals_exact_shapley_values():
    found = surrogates.shap(tangled, np.arange(7)[None], 128, rng())
    np.testing.assert_allclose(found.weights, shapley_by_definition(tangled, 7), atol=1e-12)


def test_sampled_shap_nears_the_exact_values():
    exact = np.pad(shapley_by_definition(tangled, 6), (0, 24))
    np.testing.assert_allclose(surrogates.shap(tangled, GRID, 8000, rng()).weights, exact, atol=0.01)


@pytest.mark.parametrize("samples", [10, 121, 1000])
def test_shap_adds_up_at_any_budget(samples):
    nothing, everything = tangled(np.array([[False] * 30, [True] * 30]))
    total = surrogates.shap(tangled, GRID, samples, rng()).weights.sum()
    assert total == pytest.approx(everything - nothing, abs=1e-12)


def test_lime_equals_scikit_learns_weighted_ridge():
    from sklearn.linear_model import Ridge
    from sklearn.metrics.pairwise import cosine_distances

    asked = []
    found = surrogates.lime(lambda visible: asked.append(visible) or tangled(visible), GRID, 300, rng())
    (x,) = asked
    nearness = np.sqrt(np.exp(-(cosine_distances(x, np.ones((1, 30))).ravel() ** 2) / 0.25**2))
    ridge = Ridge(alpha=1).fit(x.astype(float), tangled(x), sample_weight=nearness)
    assert len(x) == 300 and x[0].all()
    np.testing.assert_allclose(found.weights, ridge.coef_, atol=1e-9)
    assert found.r2 == pytest.approx(ridge.score(x, tangled(x), sample_weight=nearness))


@pytest.mark.parametrize("method", [surrogates.lime, surrogates.shap])
def test_the_seed_decides_the_samples(method):
    one, again, other = (method(tangled, GRID, 200, rng(seed)).weights for seed in (1, 1, 2))
    assert np.array_equal(one, again) and not np.array_equal(one, other)


@pytest.mark.parametrize("method", [surrogates.lime, surrogates.shap])
def test_a_score_that_reads_nothing_gives_a_flat_map(method):
    assert method(lambda visible: np.full(len(visible), 0.7), GRID, 200, rng()).flat
    assert method(lambda visible: np.full(len(visible), np.nan), GRID, 200, rng()).flat
    assert method(lambda visible: visible[:, 0] * 1.0, np.zeros((4, 4), int), 200, rng()).flat


@pytest.mark.parametrize(
    ("fill", "hidden"), [("black", [0, 0]), ("image-mean", [70, 70]), ("superpixel-mean", [20, 120])]
)
def test_hidden_regions_take_the_fill(fill, hidden):
    pixels = np.array([[10, 30, 100, 140]], np.uint8).repeat(3).reshape(1, 4, 3)
    seen = []
    game = masking.game(pixels, np.array([[0, 0, 1, 1]]), fill, lambda image: seen.append(image) or 0.0)
    game(np.array([[False, True], [True, False]]))
    assert seen[0][0, :, 0].tolist() == [hidden[0], hidden[0], 100, 140]
    assert seen[1][0, :, 2].tolist() == [10, 30, hidden[1], hidden[1]]


def test_workers_do_not_change_the_scores():
    pixels, visible = rng().integers(0, 256, (50, 60, 3), np.uint8), rng().random((99, 30)) < 0.5
    with ThreadPoolExecutor(3) as pool:
        shared = masking.game(pixels, GRID, "black", np.mean, pool.map)(visible)
    assert np.array_equal(shared, masking.game(pixels, GRID, "black", np.mean)(visible))


@pytest.mark.parametrize("spread", [1, 256])
def test_superpixels_survive_blank_and_noisy_images(spread):
    areas = np.bincount(maps.superpixels(rng().integers(0, spread, (224, 224, 3), np.uint8), 50).ravel())
    assert 30 <= len(areas) <= 60 and areas.min() > 0


def test_correlation_is_that_of_the_pixels():
    regions = np.repeat(np.arange(6), [1, 9, 2, 5, 3, 4])[None]
    one, other = (Map(regions, rng(seed).normal(size=6)) for seed in (1, 2))
    assert quality.correlation(one, other) == pytest.approx(np.corrcoef(one.image, other.image)[0, 1])


def test_top_overlap():
    assert quality.top_overlap(Map(GRID, np.arange(30)), Map(GRID, np.roll(np.arange(30), -1))) == 2 / 4


def test_faithfulness_tells_true_random_and_reversed_maps_apart():
    truth = np.isin(np.arange(30), [4, 11, 27]) / 3

    def faithfulness(weights, seed=0):
        return quality.faithfulness(Map(GRID, weights), lambda visible: visible @ truth, rng(seed))

    assert faithfulness(truth) > 0.6
    assert faithfulness(-truth) < -0.2
    assert abs(np.mean([faithfulness(rng(1000 + seed).random(30), seed) for seed in range(300)])) < 0.04


def test_large_regions_earn_no_faithfulness():
    regions = np.repeat(np.arange(40), np.arange(1, 41))[None]
    areas = np.arange(1, 41) / regions.size
    assert abs(quality.faithfulness(Map(regions, areas), lambda visible: visible @ areas, rng())) < 0.02


@pytest.mark.parametrize(
    ("box", "targets"),
    [
        ([12, 2, 14, 4], [1]),  # Held by one region.
        ([18, 2, 24, 4], [2]),  # Mostly in the next.
        ([0, 0, 26, 12], [0, 1, 2]),  # Grazes the second row.
        ([-30, -30, -5, -5], []),  # Cropped away.
    ],
)
def test_regions_on_boxes(box, targets):
    assert np.flatnonzero(quality.on_boxes(GRID, np.array([box], float))).tolist() == targets


def test_a_tied_or_negative_peak_does_not_point():
    targets, weights = np.arange(30) == 0, np.r_[1.0, np.zeros(29)]
    assert quality.points_at(Map(GRID, weights), targets)
    assert not quality.points_at(Map(GRID, weights - 2), targets)
    assert not quality.points_at(Map(GRID, np.r_[1.0, 1.0, np.zeros(28)]), targets)
