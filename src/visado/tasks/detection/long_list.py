"""The long list: the detections that mAP ranks. It goes far below `min_score`, and no decision reads it.

A raw head also lists a box once for each class that reaches the floor, as `yolo val` does. That changes what
NMS keeps, so the long list is made beside the usual one and never in its place.
"""

from dataclasses import replace

import numpy as np

from visado.plan.model_spec import ModelSpec, Reference
from visado.tasks.detection import layouts
from visado.tasks.detection.detections import Detections
from visado.tasks.raw import Probes, Raw


class _Ranked(ModelSpec):
    """The keys of a pass over a dataset, whose rows also hold the faint scores that AUC ranks by."""


class _LongListed(_Ranked):
    """No plan has this key: a gate adds it for its own dataset."""

    long_list_from: float


class _LongListedReference(_LongListed, Reference):
    pass


def with_faint_scores(spec: ModelSpec) -> ModelSpec:
    return spec if isinstance(spec, _Ranked) else _Ranked.model_construct(spec.model_fields_set, **dict(spec))


def with_long_list(spec: ModelSpec, floor: float) -> ModelSpec:
    if spec.predict:  # The user's function makes the one list that there is.
        return spec
    lowest = min(floor, spec.long_list_from) if isinstance(spec, _LongListed) else floor
    keys = dict(spec) | {"long_list_from": lowest}
    kind = _LongListedReference if isinstance(spec, Reference) else _LongListed
    return kind.model_construct(spec.model_fields_set, **keys)


def both_lists(spec: ModelSpec, raw: Raw, input_size: tuple[int, int], probes: Probes = tuple) -> np.ndarray:
    """An image's usual rows, and then any of the long list, in which the class n is written as -1 - n."""
    rows = layouts.detections(spec, raw, input_size, probes=probes, faint=isinstance(spec, _Ranked))
    if not isinstance(spec, _LongListed):
        return rows
    lowered = spec.model_copy(update={"min_score": spec.long_list_from})
    more = layouts.detections(lowered, raw, input_size, every_class=True)
    more[:, 5] = -1 - more[:, 5]
    return np.vstack([rows, more])


def separated(spec: ModelSpec, both: Detections) -> Detections:
    """From the rows of `both_lists`."""
    if not isinstance(spec, _LongListed):
        return both
    more = both.where(both.label < 0)
    return replace(both.where(both.label >= 0), long_list=replace(more, label=-1 - more.label))


def from_stored(spec: ModelSpec, stored: Detections) -> Detections:
    if not isinstance(spec, _LongListed):
        return stored
    return replace(stored, long_list=stored.where((stored.score >= spec.long_list_from) & (stored.score > 0)))
