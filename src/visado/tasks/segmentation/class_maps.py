"""From a segmenter's raw output to a class for each pixel of the original image."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from visado.errors import refusal, some
from visado.images.placement import Framing
from visado.plan.model_spec import NOT_SUPPORTED, ModelSpec
from visado.tasks.raw import Ending, Probes, Raw, Shape, described, ending_of, finite, in_unit_range, offered

FEWEST_CELLS = 32
SUM_TOLERANCE = 0.05  # For fp16 and int8.
OVERLAPPING = (
    "Classes that may overlap, with a sigmoid each, are not supported. To judge one of them, give `decode` "
    "a function that returns its map, with two `classes`."
)


def as_planes(values: np.ndarray, planes: Sequence[int]) -> np.ndarray | None:
    """Planes by height by width, if it can be read as so many. Planes come first where both ways fit."""
    if values.ndim in (2, 3):
        values = values.reshape((1,) * (4 - values.ndim) + values.shape)
    if values.ndim != 4 or len(values) != 1 or not values.size:
        return None
    ways = (values[0], np.moveaxis(values[0], -1, 0))
    return next(
        (way for count in planes for way in ways if len(way) == count and min(way.shape[1:]) > 1), None
    )


def evident_keys(shapes: Mapping[str, Shape], endings: Mapping[str, Ending]) -> dict[str, str]:
    """Of a graph whose one output is a map, finer than the grid of a detector's bare head."""
    if len(shapes) != 1:
        return {}
    ((name, shape),) = shapes.items()
    if len(shape) != 4 or sum(side is None or side >= FEWEST_CELLS for side in shape[1:]) < 2:
        return {}
    if name not in endings:
        return {"task": "segmentation"}
    return {"task": "segmentation", "output": "logits" if endings[name] == "linear" else "probabilities"}


def _planes_of(spec: ModelSpec) -> tuple[int, ...]:
    count = len(spec.classes)
    return (1,) if spec.output == "labels" else (count, 1) if count == 2 else (count,)


def select(spec: ModelSpec, raw: Raw) -> list[np.ndarray]:
    kinds, planes = "fiub" if spec.output == "labels" else "f", _planes_of(spec)
    fitting = [
        name
        for name in offered(spec, raw)
        if raw[name].dtype.kind in kinds and as_planes(raw[name], planes) is not None
    ]
    if len(fitting) > 1:
        raise refusal(f"Several outputs fit {spec.output!r}: {some(fitting)}. Choose one with `output_name`.")
    if not fitting:
        raise refusal(
            f'output = "{spec.output}" with {len(spec.classes)} classes needs an output of shape '
            f"[1, {planes[0]}, height, width], or with that axis last, but the model gives {described(raw)}. "
            'Check `classes`, which include the background; for class indexes, set output = "labels". '
            + NOT_SUPPORTED
        )
    return finite(raw, fitting)


def planes(spec: ModelSpec, raw: Raw) -> np.ndarray:
    """One plane of class indexes, or a plane of scores for each class."""
    (selected,) = select(spec, raw)
    values = as_planes(selected, _planes_of(spec))
    assert values is not None
    if spec.output == "labels":
        return checked_indexes(spec, values, 'output = "labels" needs')
    values, ending = values.astype(np.float32, copy=False), ending_of(raw, selected)
    if len(values) > 1 and ending == "sigmoid":
        raise refusal(f"The model ends in a sigmoid for each class. {OVERLAPPING}")
    if spec.output == "logits":
        if ending in ("sigmoid", "softmax"):
            raise refusal(
                f'output = "logits", but the model ends in a {ending}. Set output = "probabilities".'
            )
        return np.concatenate([np.zeros_like(values), values]) if len(values) == 1 else values
    values = np.concatenate([1 - values, values]) if len(values) == 1 else values
    if not in_unit_range(values) or np.abs(values.sum(axis=0) - 1).max() > SUM_TOLERANCE + len(values) / 510:
        raise refusal(
            'output = "probabilities" needs values in 0..1 that sum to 1 at each pixel, but they run from '
            f'{values.min():.4g} to {values.max():.4g}. For logits, set output = "logits". {OVERLAPPING}'
        )
    return values


def refuse_second_sigmoid(spec: ModelSpec, raw: Raw, probes: Probes) -> None:
    """One plane of probabilities, read as logits, would mark every pixel."""
    (selected,) = select(spec, raw)
    if spec.output != "logits" or len(spec.classes) > 2 or as_planes(selected, [2]) is not None:
        return
    if in_unit_range(selected) and all(in_unit_range(select(spec, probe)[0]) for probe in probes()):
        raise refusal('output = "logits", but the values never leave 0..1. Set output = "probabilities".')


def checked_indexes(spec: ModelSpec, values: np.ndarray, who: str) -> np.ndarray:
    count, values = len(spec.classes), values.astype(np.uint8) if values.dtype.kind == "b" else values
    if values.min() < 0 or values.max() >= count or (values.dtype.kind == "f" and (values % 1).any()):
        raise refusal(
            f"{who} whole class indexes from 0 to {count - 1}, but the values run from {values.min():.4g} "
            f"to {values.max():.4g}. Check `classes` and `output`."
        )
    return values.astype(np.min_scalar_type(count))


def probabilities(spec: ModelSpec, raw: Raw) -> np.ndarray:
    values = planes(spec, raw)
    if spec.output == "labels":
        return (values == np.arange(len(spec.classes)).reshape(-1, 1, 1)).astype(np.float32)
    return special.softmax(values, axis=0) if spec.output == "logits" else values


def mask(spec: ModelSpec, raw: Raw, framing: Framing) -> np.ndarray:
    """A pixel that the model was not shown has no class, which is written as the number of classes."""
    values, none = planes(spec, raw), len(spec.classes)
    if spec.output == "labels":
        return framing.mask_to_original(values[0], none)
    return framing.highest_to_original(values, none)


def probability_maps(spec: ModelSpec, raw: Raw, framing: Framing) -> np.ndarray:
    """What a user's `run` gives: height by width by classes, and all 0 where the model was not shown."""
    is_logits = spec.output == "logits"
    values = planes(spec, raw) if is_logits else probabilities(spec, raw)
    maps = np.dstack([framing.scores_to_original(plane, np.nan) for plane in values])
    return np.nan_to_num(special.softmax(maps, axis=-1) if is_logits else maps)


def accepted(spec: ModelSpec, result: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    none, shape = len(spec.classes), size[::-1]
    if result.shape == shape:
        return checked_indexes(spec, result, "A mask from `predict` needs")
    if result.shape != (*shape, none):
        raise refusal(
            f"`predict` must return scores of shape {[*shape, none]}, as `run` does, or class indexes of "
            f"shape {list(shape)}. It returned the shape {list(result.shape)}."
        )
    return np.where(result.any(axis=-1), result.argmax(axis=-1), none).astype(np.min_scalar_type(none))
