"""What a model takes: one image, and perhaps some facts about it."""

from collections.abc import Sequence

import numpy as np

from visado.errors import refusal, some, unknown
from visado.models.runtimes import Port
from visado.plan.model_spec import ModelSpec, Preprocess

MAX_INPUT_SIDE = 8192
# They describe the resized image, so that boxes come in its pixels, and map back as all others do.
USUAL_FEEDS: dict[str, str | float] = {"pixel_mask": 1, "scale_factor": 1, "im_shape": "height-width"}


def image_port(ports: Sequence[Port], steps: Preprocess) -> Port:
    image = ports[0]
    if len(image.shape) not in (3, 4) or image.batched.channels not in (1, 3, None):
        found = some(f"{port.name} {[side or 'dynamic' for side in port.shape]}" for port in ports)
        raise refusal(
            "The model must take one image of 1 or 3 channels, as [batch, channels, height, width] or "
            f"[batch, height, width, channels], but it takes {found}. Other models are not supported."
        )
    if image.batched.channels == 1 and steps.channels != "grey":
        raise refusal('The model takes one channel. Set channels = "grey" in its `preprocess` table.')
    return image.batched


def input_size(port: Port, steps: Preprocess) -> tuple[int, int]:
    fixed = port.size
    if steps.resize == "short-side" and fixed != (None, None):
        raise refusal(
            f'resize = "short-side" needs a dynamic height and width, but the model takes {list(fixed)}. '
            'Use "stretch" or "letterbox", as your application does.'
        )
    height, width = steps.size or fixed
    if height is None or width is None:
        raise refusal("The model's input size is dynamic. Add size = [height, width] to `preprocess`.")
    if fixed[0] not in (None, height) or fixed[1] not in (None, width):
        raise refusal(
            f"`preprocess` has size = [{height}, {width}], but the model takes only {list(fixed)}. "
            "Remove `size`, or make it the same."
        )
    if max(height, width) > MAX_INPUT_SIDE:
        raise refusal(f"The input size [{height}, {width}] is past the limit of {MAX_INPUT_SIDE} a side.")
    return height, width


def extra_feeds(
    ports: Sequence[Port], spec: ModelSpec, batch: int, size: tuple[int, ...]
) -> dict[str, np.ndarray]:
    """For the inputs after the image. `size` is the height and width of the tensor."""
    stated, names = spec.inputs or {}, [port.name for port in ports]
    for name in stated.keys() - names:
        raise refusal(f"`inputs`: {unknown('extra input', name, names)}")
    feeds = {}
    for port in ports:
        if (value := stated.get(port.name, USUAL_FEEDS.get(port.name))) is None:
            raise refusal(
                f"The model takes a further input, {port.name} {[side or 'dynamic' for side in port.shape]}. "
                f'Say what it gets under [model]: inputs = {{ "{port.name}" = VALUE }}, with a number, a '
                'list, or "height-width" or "width-height" for the size of the resized image.'
            )
        values = np.array(
            {"height-width": size, "width-height": size[::-1]}[value] if isinstance(value, str) else value
        )
        usual = {1: (values.size,), 3: (batch, *size)}.get(len(port.shape), (batch, values.size))
        shape = [fixed or side for fixed, side in zip(port.shape, (*usual, *[1] * 8), strict=False)]
        try:
            feeds[port.name] = np.broadcast_to(values, shape).astype(port.dtype, order="C")
        except ValueError:
            raise refusal(
                f"`inputs`: {values.size} values do not fit {port.name}, of shape {shape}."
            ) from None
    return feeds
