"""Average precision and its interval, from the matches that a COCO evaluator made."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from visado.stats.estimate import UNDEFINED, Estimate, beta_floor, bounded, score_margin, tail, z_score

RECALLS = np.linspace(0, 1, 101)


class Matches(NamedTuple):
    """One class. Its detections are in order of falling score."""

    image: np.ndarray  # Of each detection.
    hits: list[np.ndarray]  # For each IoU threshold, the detections that found a true box.
    ignored: list[np.ndarray]  # Likewise those that fell on a crowd, and so count neither way.
    true_image: np.ndarray  # Of each true box.
    score: np.ndarray = np.empty(0)  # Of each detection. Average precision needs only their order.


def precision(matches: Matches, weights: np.ndarray) -> np.ndarray:
    """COCO's interpolated precision by IoU threshold and recall, with each image counted `weights` times."""
    curves = np.full((len(matches.hits), len(RECALLS)), np.nan)
    if not (boxes := weights[matches.true_image].sum()):
        return curves
    weight = weights[matches.image]
    listed = np.cumsum(weight)
    for curve, hits, ignored in zip(curves, matches.hits, matches.ignored, strict=True):
        found, counted = np.cumsum(weight[hits]), listed[hits]
        if len(ignored):
            counted -= np.append(0, np.cumsum(weight[ignored]))[np.searchsorted(ignored, hits)]
        envelope = np.maximum.accumulate((found / np.maximum(counted, 1))[::-1])[::-1]
        curve[:] = np.append(envelope, 0)[np.searchsorted(found / boxes, RECALLS)]
    return curves


class Spread(NamedTuple):
    """One class's average precision, at one IoU threshold or averaged over several."""

    value: float  # COCO's.
    plain: float  # Without the two things that flatter a small sample: see `plain_precision`.
    influence: np.ndarray  # How much each cluster moves it.
    clusters: float  # How many clusters of typical size hold its true boxes.


def plain_precision(
    matches: Matches, thresholds: range, codes: np.ndarray, count: int
) -> tuple[float, np.ndarray]:
    """Average precision with no interpolation, and with each hit's cluster left out of its precision.

    Also each of `count` clusters' influence: the derivative of the figure by that cluster's weight.
    """
    boxes, listed = len(matches.true_image), len(matches.image)
    total, pulls, clusters = 0.0, np.zeros(listed), codes[matches.image]
    place = np.empty(listed, int)  # Once they are put in order of cluster.
    narrow = clusters.astype(np.min_scalar_type(count))  # NumPy sorts 16 bits or fewer in linear time.
    place[np.argsort(narrow, kind="stable")] = np.arange(listed)
    sizes = np.bincount(clusters, minlength=count)
    starts = sizes.cumsum() - sizes
    for threshold in thresholds:
        hits, ignored = matches.hits[threshold], matches.ignored[threshold]
        if not len(hits):
            continue
        total += _precision_of_others(hits, ignored, clusters, place, starts).sum()
        found, counted = np.arange(1, len(hits) + 1), hits + 1 - np.searchsorted(ignored, hits)
        # A detection lowers the precision of every hit from its rank on. A hit raises them too.
        pull = np.zeros(listed)
        pull[: hits[-1] + 1] = -np.repeat(_from_here_on(found / counted**2), np.diff(hits, prepend=-1))
        pull[hits] += found / counted + _from_here_on(1 / counted)
        pull[ignored] = 0
        pulls += pull
    own_boxes = np.bincount(codes[matches.true_image], minlength=count)
    influence = np.bincount(codes[matches.image], pulls, count) - own_boxes * pulls.sum() / boxes
    return total / (boxes * len(thresholds)), influence / (boxes * len(thresholds))


def _precision_of_others(
    hits: np.ndarray, ignored: np.ndarray, clusters: np.ndarray, place: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """For each hit, the precision of the other clusters' detections that rank above it."""
    is_hit, counts = np.zeros(len(clusters), bool), np.ones(len(clusters), bool)
    is_hit[hits], counts[ignored] = True, False
    own, first = place[hits], starts[clusters[hits]]

    def others(marked: np.ndarray) -> np.ndarray:
        places = np.sort(place[marked])
        within = np.searchsorted(places, own, "right") - np.searchsorted(places, first)
        return np.searchsorted(marked, hits, "right") - within

    # Nothing ranks above the top cluster, so the next one's first detection speaks for it.
    # A cluster that is alone earns its hits only if it has no false alarm.
    rest = is_hit[counts & (clusters != clusters[counts.argmax()])]
    at_top = rest[0] if len(rest) else is_hit[counts].all()
    above = hits - (own - first) - others(ignored)
    return np.where(above > 0, others(hits) / np.maximum(above, 1), at_top)


def _from_here_on(values: np.ndarray) -> np.ndarray:
    return np.cumsum(values[::-1])[::-1]


def interval(classes: Iterable[Spread], clusters: float, confidence: float) -> Estimate:
    """The mean over classes, whose true boxes together lie in so many `clusters`.

    Each class has its own bounds, with its own imagined cluster, so a rare class is as uncertain in the
    mean as it is alone. Their margins add in squares, with what the classes share through their images.
    """
    rows, together = [], np.zeros(1)
    for own in classes:
        variance, together = np.square(own.influence).sum(), together + own.influence
        shares = np.array([min(own.plain, 1), 1 - own.value])
        floors = [beta_floor(share, variance, own.clusters, confidence) for share in shares]
        centres = shares * own.clusters / (own.clusters + 1)
        rows.append([own.value, variance, *centres, *np.square(centres - floors)])
    if not rows:
        return UNDEFINED
    value, variance, *sides = np.sum(rows, axis=0)
    shared = z_score(confidence) ** 2 * max(0.0, np.square(together).sum() - variance)
    value, floors = value / len(rows), (np.array(sides[:2]) - np.sqrt(np.add(sides[2:], shared))) / len(rows)
    # One cluster that is missing from the sample may be wrong, or right, on every class at once.
    seen = tail(confidence) ** (1 / clusters)
    # COCO's 101 recalls can put the figure one step either side of the area under the curve.
    low, short = np.clip(floors, 0, [value * seen, (1 - value) * seen]) * (1 - 1 / len(RECALLS))
    return bounded(value, low, 1 - short)


def drop(
    reference: Sequence[Spread], candidate: Sequence[Spread], clusters: float, confidence: float
) -> Estimate:
    """Of the mean over classes, on the same images and true boxes."""
    if not (pairs := list(zip(reference, candidate, strict=True))):
        return UNDEFINED
    value, plain = np.mean([[old.value - new.value, old.plain - new.plain] for old, new in pairs], axis=0)
    apart = sum(np.square(old.influence - new.influence).sum() for old, new in pairs)
    together = np.square(sum(old.influence - new.influence for old, new in pairs)).sum()
    step = 1 / min(clusters, len(pairs) * min(own.clusters for own in candidate))
    margin = score_margin(max(apart, together) / len(pairs) ** 2, step, confidence)
    return bounded(value, max(-1, min(value, plain) - margin), min(1, max(value, plain) + margin))
