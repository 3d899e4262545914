"""LIME and KernelSHAP: linear models of the score, fitted to samples of visible and hidden regions."""

import numpy as np
from scipy.special import comb

from visado.checks.explanations.maps import Map
from visado.checks.explanations.masking import Game

_KERNEL_WIDTH = 0.25  # This and the penalty are the defaults of LIME's authors for images.
_RIDGE = 1.0


def lime(game: Game, regions: np.ndarray, samples: int, rng: np.random.Generator) -> Map:
    count = int(regions.max()) + 1
    visible = _paired(rng.binomial(count, 0.5, samples // 2), count, rng)
    visible[0] = True  # The image itself.
    scores = game(visible)
    cosine_distance = 1 - np.sqrt(visible.mean(axis=1))
    nearness = np.exp(-0.5 * (cosine_distance / _KERNEL_WIDTH) ** 2)

    x = visible - np.average(visible, axis=0, weights=nearness)
    y = scores - np.average(scores, weights=nearness)
    weights = np.linalg.solve((x.T * nearness) @ x + _RIDGE * np.eye(count), (x.T * nearness) @ y)
    r2 = float(1 - nearness @ (y - x @ weights) ** 2 / (nearness @ y**2)) if np.ptp(scores) > 0 else None
    return Map(regions, weights, r2)


def shap(game: Game, regions: np.ndarray, samples: int, rng: np.random.Generator) -> Map:
    """The weights add up to the image's score minus the score with every region hidden."""
    count = int(regions.max()) + 1
    nothing, everything = game(np.array([[False] * count, [True] * count]))
    share = (everything - nothing) / count
    if count == 1:
        return Map(regions, np.array([share]))
    visible, kernel = _coalitions(count, samples - 2, rng)

    # Fit departures from an equal share. Each row of x sums to 0, so the least-norm solution does too.
    x = visible - visible.mean(axis=1, keepdims=True)
    y = game(visible) - nothing - share * visible.sum(axis=1)
    root = np.sqrt(kernel)
    departures = np.linalg.lstsq(x * root[:, None], y * root, rcond=1e-10)[0]
    return Map(regions, share + departures)


def _coalitions(count: int, samples: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Sets of visible regions and their weights: all of them where the budget allows, which is exact."""
    sizes = np.arange(1, count)
    mass = 1 / (sizes * (count - sizes))  # Shapley's kernel, summed over the sets of each size.
    if 2**count - 2 <= samples:
        visible = (np.arange(1, 2**count - 1)[:, None] >> np.arange(count) & 1).astype(bool)
        return visible, (mass / comb(count, sizes))[visible.sum(axis=1) - 1]
    visible = _paired(rng.choice(sizes, samples // 2, p=mass / mass.sum()), count, rng)
    return visible, np.ones(len(visible))


def _paired(sizes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random sets of these sizes, then their complements, which cancel the noise of pairwise effects."""
    visible = rng.permuted(np.arange(count) < sizes[:, None], axis=1)
    return np.concatenate([visible, ~visible])
