"""A model's raw outputs for one image.

They are checked before any threshold, because NaN >= tau is false and would read as a healthy image.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np

from visado.errors import refusal, some, unknown
from visado.plan.model_spec import ModelSpec

Raw = Mapping[str, np.ndarray]  # By output name, with a batch of one.
Probes = Callable[[], Sequence[Raw]]  # Gives the model's outputs on synthetic pictures.
Shape = tuple[int | None, ...]  # None for any length.
Ending = Literal["sigmoid", "softmax", "linear"]

ROUNDING = 1e-3  # How far float arithmetic may push a score out of 0..1, or a class off its integer.


class Traced(dict[str, np.ndarray]):
    """Raw outputs, with what the graph shows about the last operator of each."""

    def __init__(self, outputs: Raw, endings: Mapping[str, Ending]) -> None:
        super().__init__(outputs)
        self.endings = endings


def ending_of(raw: Raw, values: np.ndarray) -> Ending | None:
    known = raw.endings if isinstance(raw, Traced) else {}
    return next((ending for name, ending in known.items() if raw.get(name) is values), None)


def described(raw: Raw) -> str:
    return some(f"{name} {values.dtype} {list(values.shape)}" for name, values in raw.items())


def offered(spec: ModelSpec, raw: Raw, by_class: bool = True) -> list[str]:
    """The names of the outputs that the plan lets a layout read."""
    if spec.output is None or (by_class and not spec.classes):
        key = "output" if spec.output is None else "classes"
        raise refusal(f"The model's metadata does not give `{key}`. State it in the plan.")
    if spec.output_name is not None and spec.output_name not in raw:
        raise refusal(f"`output_name`: {unknown('output', spec.output_name, raw)}")
    return [spec.output_name] if spec.output_name else list(raw)


def finite(raw: Raw, names: list[str]) -> list[np.ndarray]:
    for name in names:
        if not np.isfinite(raw[name]).all():
            raise refusal(
                f"The model's output {name!r} holds NaN or infinity. "
                "In an fp16 export this is usually an overflow: keep that layer in fp32."
            )
    return [raw[name] for name in names]


def only_fitting(
    spec: ModelSpec,
    raw: Raw,
    names: list[str],
    shape: Shape,
    fits: Callable[[np.ndarray], bool] | None = None,
    by_class: bool = True,
    advice: Callable[[], str] = lambda: "",
) -> str:
    """The one float output of this shape. `by_class` says that the shape depends on `classes`."""

    def has_shape(values: np.ndarray) -> bool:
        sides = zip(shape, values.shape, strict=False)
        return values.ndim == len(shape) and all(wanted in (None, found) for wanted, found in sides)

    fitting = [name for name in names if raw[name].dtype.kind == "f" and (fits or has_shape)(raw[name])]
    if len(fitting) > 1:
        raise refusal(f"Several outputs fit {spec.output!r}: {some(fitting)}. Choose one with `output_name`.")
    if not fitting:
        wanted = ", ".join(str(side or "N") for side in shape)
        counted = f" with {len(spec.classes)} classes" if by_class else ""
        raise refusal(
            f'output = "{spec.output}"{counted} needs a float output of shape '
            f"[{wanted}], but the model gives {described(raw)}. "
            + (advice() or "Check `output`, `classes` and `output_name`.")
        )
    return fitting[0]


def in_unit_range(values: np.ndarray) -> bool:
    return bool(values.min(initial=0) >= -ROUNDING and values.max(initial=0) <= 1 + ROUNDING)
