"""From a classifier's raw output to probabilities, and the signs that it is not what the plan says."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import softmax

from visado.errors import refusal
from visado.plan.model_spec import ModelSpec
from visado.tasks.raw import (
    ROUNDING,
    Ending,
    Probes,
    Raw,
    Shape,
    ending_of,
    finite,
    in_unit_range,
    offered,
    only_fitting,
)

SATURATED = 0.95  # How near its ceiling a score must come to show that there is one.
SECOND_SOFTMAX = (
    'output = "logits", but the model already ends in a softmax: its values are in 0..1 and sum to 1. '
    'A double softmax would flatten every score. Set output = "probabilities".'
)
SECOND_SIGMOID = (
    'output = "logits", but the model already ends in a sigmoid, which would be applied twice and put '
    'every score above 0.5. Set output = "probabilities".'
)
SIGMOID_EACH = (
    "The model ends in a sigmoid for each class, so its scores need not sum to 1: it is multi-label. "
    'Set task = "multi-label" and output = "probabilities" under [model].'
)


def select(spec: ModelSpec, raw: Raw) -> list[np.ndarray]:
    count = len(spec.classes)

    def fits(values: np.ndarray) -> bool:
        return values.squeeze().shape == (count,) or (values.size == 1 and count == 2)

    return finite(raw, [only_fitting(spec, raw, offered(spec, raw), (1, count), fits)])


def evident_keys(shapes: Mapping[str, Shape], endings: Mapping[str, Ending]) -> dict[str, str]:
    """Of a graph with one output. One linear value may be a quantity, and several sigmoids are labels."""
    match [(shape[1:], endings.get(name)) for name, shape in shapes.items()]:
        case [([int()], "softmax")] | [([1], "sigmoid")]:
            return {"output": "probabilities"}
        case [([int()], "sigmoid")]:
            return {"task": "multi-label", "output": "probabilities"}
        case [([int(count)], "linear")] if count > 1:
            return {"output": "logits"}
    return {}


def probabilities(spec: ModelSpec, raw: Raw) -> np.ndarray:
    (selected,) = select(spec, raw)
    values, ending = selected.astype(np.float64).ravel(), ending_of(raw, selected)
    if spec.output == "logits":
        return softmax(np.append(0, values) if values.size == 1 else values)
    if values.size == 1:
        values = np.append(1 - values, values)
    if not is_distribution(values):
        raise refusal(
            'output = "probabilities" needs values in 0..1 that sum to 1, but the output runs from '
            f"{values.min():.4g} to {values.max():.4g} and sums to {values.sum():.4g}. "
            + _why_no_distribution(values, ending)
        )
    values = values.clip(0, 1)
    return values / values.sum()


def _why_no_distribution(values: np.ndarray, ending: Ending | None) -> str:
    if not values.any():
        return "Quantisation may have collapsed it."
    if ending == "softmax":
        return "Its softmax does not run over these classes alone. Export it with one that does."
    if ending == "sigmoid":
        return SIGMOID_EACH
    doubt = ' For a sigmoid for each class, set task = "multi-label".'
    return 'For logits, set output = "logits".' + doubt * (ending is None and in_unit_range(values))


def checked_probabilities(spec: ModelSpec, values: np.ndarray) -> np.ndarray:
    """As `probabilities` gives them, from a user's own."""
    if values.shape != (len(spec.classes),) or not is_distribution(values):
        raise refusal(
            f"`predict` must return what `run` does: {len(spec.classes)} probabilities that sum to 1. "
            f"It returned the shape {list(values.shape)}, with a sum of {values.sum():.4g}."
        )
    values = values.astype(np.float64).clip(0, 1)
    return values / values.sum()


def is_distribution(values: np.ndarray) -> bool:
    """In 0..1 and summing to 1, as nearly as fp16 or int8 can."""
    values = values.astype(np.float64)
    if not in_unit_range(values):
        return False
    is_8_bit = any(np.abs(values * steps - np.rint(values * steps)).max() < ROUNDING for steps in (255, 256))
    rounded_away = min(values.size / 510, 0.5) if is_8_bit else 0
    return bool(abs(values.sum() - 1) <= 0.01 + rounded_away)


def undo_softmax(rows: np.ndarray) -> np.ndarray:
    """What each row was before its softmax, if it summed to 1: a softmax loses only a constant."""
    logs = np.log(rows.clip(1e-300))
    return logs - logs.mean(axis=1, keepdims=True) + 1 / rows.shape[1]


def refuse_second_softmax(spec: ModelSpec, raw: Raw, probes: Probes) -> None:
    """Or a second sigmoid. Either would give figures that look right and are not."""
    if spec.output != "logits":
        return
    (selected,) = select(spec, raw)
    values, ending = selected.ravel(), ending_of(raw, selected)
    if ending == "softmax":
        raise refusal(SECOND_SOFTMAX)
    if ending == "sigmoid":
        raise refusal(SECOND_SIGMOID if values.size == 1 else SIGMOID_EACH)
    if ending == "linear" or not in_unit_range(values):
        return
    # Among many images, true logits stay in 0..1 now and then. Only squashed ones do so on every picture.
    seen = np.array([values, *(select(spec, probe)[0].ravel() for probe in probes())])
    is_collapsed = (seen == values).all() and np.count_nonzero(values) <= 1
    if not in_unit_range(seen) or (is_collapsed and values.size > 1):
        return
    if values.size == 1:
        raise refusal(SECOND_SIGMOID)
    if all(map(is_distribution, seen)):
        raise refusal(SECOND_SOFTMAX)
    if _fills_unit_range(seen):
        raise refusal(SIGMOID_EACH)


def require_squashed_once(spec: ModelSpec, answers: Sequence[Raw]) -> None:
    """A softmax of probabilities shows as logits that reach both ends of 0..1 and never leave it."""
    values = np.array([select(spec, raw)[0].ravel() for raw in answers], np.float64)
    if (values == values[0]).all():
        return  # The contract names a constant output.
    before = undo_softmax(np.array([probabilities(spec, raw) for raw in answers]))
    if spec.output == "probabilities" and _fills_unit_range(before):
        ceiling = np.e / (np.e + before.shape[1] - 1)
        raise refusal(
            f"The graph applies a double softmax: its probabilities reach {ceiling:.3f} and never "
            "pass it, as a softmax of probabilities does. Export it with one softmax."
        )


def _fills_unit_range(values: np.ndarray) -> bool:
    slack = 0.005  # fp16 rounding
    return bool(-slack <= values.min() <= 1 - SATURATED and SATURATED <= values.max() <= 1 + slack)
