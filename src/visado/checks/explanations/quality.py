"""How good one image's explanation is. None of these is defined for a flat map."""

import math

import numpy as np

from visado.checks.explanations.maps import Map, region_means
from visado.checks.explanations.masking import Game

TOP_SHARE = 0.1
DELETED_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5)
RANDOM_ORDERS = 8


def correlation(one: Map, other: Map) -> float:
    """Pearson's, over the pixels of two maps that share their regions."""
    covariance = np.cov(one.weights, other.weights, aweights=one.areas)
    return float(np.clip(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]), -1, 1))


def top_overlap(one: Map, other: Map) -> float:
    """Intersection over union of the highest regions of two maps that share their regions."""
    top = math.ceil(TOP_SHARE * len(one.weights))
    first, second = (set(np.argsort(-each.weights)[:top]) for each in (one, other))
    return len(first & second) / len(first | second)


def faithfulness(explained: Map, game: Game, rng: np.random.Generator) -> float:
    """The score left after hiding random regions, minus the score left after hiding the top ones."""
    count, areas = len(explained.weights), explained.areas
    ranked = np.lexsort((rng.random(count), -explained.weights))  # Ties fall at random, not top-left first.
    orders = [ranked, *(rng.permutation(count) for _ in range(RANDOM_ORDERS))]
    left = game(np.concatenate([_deletions(order, areas) for order in orders])).reshape(len(orders), -1)
    return float(left[1:].mean() - left[0].mean())


def _deletions(order: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """What stays visible at each share. Shares are of area, so large regions gain nothing by their size."""
    reached = np.empty(len(order))
    reached[order] = (np.cumsum(areas[order]) - areas[order] / 2) / areas.sum()
    return reached > np.array(DELETED_SHARES)[:, None]


def on_boxes(regions: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Which regions lie at least half inside the boxes, or hold at least half of one box."""
    height, width = regions.shape
    corners = np.column_stack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])])
    boxed = np.zeros(regions.shape)
    holds_a_box = np.zeros(regions.max() + 1, bool)
    for x1, y1, x2, y2 in corners.clip(0, [width, height, width, height]).astype(int):
        boxed[y1:y2, x1:x2] = 1
        if (inside := regions[y1:y2, x1:x2]).size:
            holds_a_box |= np.bincount(inside.ravel(), minlength=len(holds_a_box)) >= inside.size / 2
    return holds_a_box | (region_means(boxed, regions) >= 0.5)


def points_at(explained: Map, targets: np.ndarray) -> bool:
    """Whether the peak speaks for the score and is a target. Where several regions tie, all must be."""
    peak = explained.weights.max()
    return bool(peak > 0 and targets[explained.weights == peak].all())
