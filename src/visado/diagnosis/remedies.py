"""The usual causes of a bad export, each with the change that would undo it. The likeliest come first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, get_args

import numpy as np

from visado.models.decoders import BOXES, undo_softmax
from visado.plan.schema import BoxFormat, Filter, ModelSpec, Preprocess
from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.outputs import Outputs

SCALES = {
    "ImageNet normalisation": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "a scale of 0..1, without normalisation": ((0, 0, 0), (1, 1, 1)),
    "a scale of -1..1": ((0.5,) * 3, (0.5,) * 3),
    "a scale of 0..255": ((0, 0, 0), (1 / 255,) * 3),
}
FITS: dict[str, dict[str, Any]] = {
    "stretch": {"resize": "stretch"},
    "letterbox": {"resize": "letterbox"},
    "center-crop": {"resize": "center-crop", "crop_fraction": 1.0},
    "center-crop of 87.5%": {"resize": "center-crop", "crop_fraction": 0.875},
}
BOX_KEYS = {"box_format": "box format", "box_units": "box unit"}
ROUNDING = 0.02  # How far fp16 or int8 may push an undone softmax out of 0..1.


@dataclass(frozen=True)
class Remedy:
    cause: str
    model: dict[str, Any] = field(default_factory=dict)  # Keys of [model] to set.
    preprocess: dict[str, Any] = field(default_factory=dict)  # Keys of [model.preprocess].
    repair: Callable[[Outputs], Outputs] | None = None  # Applied to the outputs as they are, instead.
    fix: str = "Set these keys in the plan."

    def spec(self, declared: ModelSpec) -> ModelSpec:
        """The settings to run the model under."""
        if self.repair:
            return declared
        assert declared.preprocess
        preprocess = declared.preprocess.model_copy(update=self.preprocess)
        return declared.model_copy(update=self.model | {"preprocess": preprocess})


AS_DECLARED = Remedy("")


def of_inputs(declared: Preprocess) -> list[Remedy]:
    """Each of these needs the model to run again."""
    tried = [*_pixel_values(declared), *_geometry(declared)]
    return [Remedy(cause, preprocess=keys) for cause, asked in tried if (keys := _changed(declared, asked))]


def of_outputs(spec: ModelSpec) -> list[Remedy]:
    """These read the same raw outputs in another way."""
    if spec.is_classifier:
        cause = "a double softmax: the graph applies a softmax to what are already probabilities."
        return [Remedy(cause, repair=_one_softmax_less, fix="Export the model again, with one softmax.")]
    declared = box_keys(spec)
    remedies = []
    for layout, units in product(get_args(BoxFormat), ("pixels", "fraction")):
        asked = {"box_format": layout, "box_units": units}
        if keys := {key: value for key, value in asked.items() if value != declared[key]}:
            parts = (f"{BOX_KEYS[key]} is {value}, not {declared[key]}" for key, value in keys.items())
            remedies.append(Remedy(f"the model's {', and its '.join(parts)}.", model=keys))
    return sorted(remedies, key=lambda remedy: len(remedy.model))


def box_keys(spec: ModelSpec) -> dict[str, str]:
    """A detector's box format and units, with the defaults of its layout spelled out."""
    layout, units = BOXES[str(spec.output)]
    return {"box_format": spec.box_format or layout, "box_units": spec.box_units or units}


def reordering(classes: tuple[str, ...], meaning: np.ndarray) -> Remedy:
    """`meaning` gives, for each of the model's outputs, the class that it really stands for."""

    def reorder(outputs: Outputs) -> Outputs:
        if isinstance(outputs, Probabilities):
            return Probabilities(outputs.values[:, np.argsort(meaning)])
        return replace(outputs, label=meaning[outputs.label].astype(np.int32))

    return Remedy(
        "permuted classes: the model gives them in another order than `classes` does.",
        model={"classes": [classes[at] for at in meaning]},
        repair=reorder,
    )


def _pixel_values(declared: Preprocess) -> Iterator[tuple[str, dict[str, Any]]]:
    other = "bgr" if declared.channels == "rgb" else "rgb"
    swapped = f"{other.upper()} channels, not {declared.channels.upper()}"
    if len(set(declared.mean)) > 1 or len(set(declared.std)) > 1:
        # Whether each colour kept its own mean depends on where the channels were swapped.
        flipped = {"channels": other, "mean": declared.mean[::-1], "std": declared.std[::-1]}
        yield f"the model takes {swapped}.", flipped
    yield f"the model takes {swapped}.", {"channels": other}
    scales = {
        name: {"mean": mean, "std": std}
        for name, (mean, std) in SCALES.items()
        if not np.allclose((mean, std), (declared.mean, declared.std), rtol=0.01)
    }
    yield from ((f"the model takes pixels with {name}.", keys) for name, keys in scales.items())
    for name, keys in scales.items():
        yield f"the model takes {swapped}, with {name}.", keys | {"channels": other}


def _geometry(declared: Preprocess) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, keys in FITS.items():
        yield f"the resize mode: the model takes images fitted by {name}.", keys
    for name in get_args(Filter):
        yield f"the resize filter: the model takes images resized by {name}.", {"filter": name}


def _changed(declared: Preprocess, keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value != getattr(declared, key)}


def _one_softmax_less(outputs: Outputs) -> Outputs:
    """Outputs that cannot be a softmax of probabilities stay as they are."""
    assert isinstance(outputs, Probabilities)
    before = undo_softmax(outputs.values)
    if before.min() < -ROUNDING:
        return outputs
    before = before.clip(1e-7)
    return Probabilities(before / before.sum(axis=1, keepdims=True))
