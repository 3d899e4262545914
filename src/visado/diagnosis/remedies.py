"""The usual causes of a bad export, each with the change that would undo it. The likeliest come first."""

from collections.abc import Iterator
from typing import Any, get_args

import numpy as np

from visado.plan.model_spec import Filter, ModelSpec, Preprocess
from visado.tasks.task import Remedy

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
AS_DECLARED = Remedy("")


def spec_under(remedy: Remedy, declared: ModelSpec) -> ModelSpec:
    """The settings to run the model under."""
    if remedy.repair:
        return declared
    assert declared.preprocess
    preprocess = declared.preprocess.model_copy(update=remedy.preprocess)
    return declared.model_copy(update=remedy.model | {"preprocess": preprocess})


def of_inputs(declared: Preprocess) -> list[Remedy]:
    """Each of these needs the model to run again."""
    tried = [*_pixel_values(declared), *_geometry(declared)]
    return [Remedy(cause, preprocess=keys) for cause, asked in tried if (keys := _changed(declared, asked))]


def reordering(classes: tuple[str, ...], meaning: np.ndarray) -> Remedy:
    """`meaning` gives, for each of the model's outputs, the class that it really stands for."""
    order = [classes[at] for at in meaning]
    return Remedy(
        "permuted classes: the model gives them in another order than `classes` does.",
        model={"classes": order},
        repair=lambda outputs: outputs.renamed(order, classes),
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
