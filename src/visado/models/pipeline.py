"""A model file under a plan: pixels in, the task's result out."""

import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from visado.errors import refusal, some
from visado.images.placement import Framing, place
from visado.models import preprocess
from visado.models.metadata import ModelInfo, complete, file_hashes, read_info
from visado.models.predictor import Predictor, SharedImage
from visado.models.runtimes import Port, Runtime, open_runtime, runtime_version
from visado.plan.model_spec import ModelSpec, Preprocess
from visado.tasks.raw import Raw
from visado.tasks.registry import task_of

MASK = "pixel_mask"  # DETR's second input, which marks the pixels that are not padding.
MAX_INPUT_SIDE = 8192


class Model(Predictor):
    """Threads may share one. The runtime is loaded when it is first needed, and again after `close`."""

    def __init__(self, spec: ModelSpec, threads: int = 1) -> None:
        self.spec = complete(spec)
        self.task = task_of(self.spec)
        self._threads = threads
        self._runtime: Runtime | None = None
        self._probes: list[Raw] = []
        self._lock = threading.Lock()

    def close(self) -> None:
        with self._lock:
            self._runtime = None

    def load(self) -> Runtime:
        with self._lock:
            if self._runtime is None:
                self._runtime = open_runtime(self.info.files[0], self.spec.providers, self._threads)
            return self._runtime

    @cached_property
    def info(self) -> ModelInfo:
        if self.spec.path is None:
            raise refusal("There is no model file to run. Give its `path` in the plan.")
        return read_info(Path(self.spec.path))

    @cached_property
    def port(self) -> Port:
        """The input that takes the image."""
        image, *others = self.info.inputs
        is_image = len(image.shape) == 4 and (image.channels_last or image.shape[1] in (3, None))
        if not is_image or any(port.name != MASK or len(port.shape) != 3 for port in others):
            found = some(
                f"{port.name} {[side or 'dynamic' for side in port.shape]}" for port in self.info.inputs
            )
            raise refusal(
                f"The model must take one colour image, as [batch, 3, height, width] or "
                f"[batch, height, width, 3], but it takes {found}. Export it with that input."
            )
        return image

    @property
    def _preprocess(self) -> Preprocess:
        if self.spec.preprocess is None:
            raise refusal("The model has no `preprocess` table. Add one that says how images are resized.")
        return self.spec.preprocess

    @cached_property
    def input_size(self) -> tuple[int, int]:
        """Height and width."""
        fixed = self.port.size
        height, width = self._preprocess.size or fixed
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

    def resize(self, pixels: np.ndarray) -> np.ndarray:
        """RGB uint8 pixels at the input size."""
        return preprocess.resize(pixels, self._preprocess, self.input_size)

    def tensor(self, resized: np.ndarray) -> np.ndarray:
        """A batch of one, in the model's type and layout."""
        return preprocess.to_tensor(resized, self._preprocess, self.port)

    def feeds(self, tensor: np.ndarray) -> dict[str, np.ndarray]:
        """The runtime's inputs. A batch of fixed size is filled up with copies."""
        batch = self.port.shape[0] or len(tensor)
        feeds = {
            self.port.name: np.resize(tensor, (batch, *tensor.shape[1:])) if batch > len(tensor) else tensor
        }
        for mask in self.info.inputs[1:]:
            sides = zip(mask.shape, (batch, *self.input_size), strict=True)
            feeds[mask.name] = np.ones([fixed or side for fixed, side in sides], mask.dtype)
        return feeds

    def run(self, tensor: np.ndarray) -> list[np.ndarray]:
        """Every output, for as many images as `tensor` holds."""
        raw = self.load().run(self.feeds(tensor))
        batch = self.port.shape[0] or len(tensor)
        if batch == len(tensor):
            return raw
        return [values[: len(tensor)] if values.shape[:1] == (batch,) else values for values in raw]

    def named(self, raw: Sequence[np.ndarray]) -> Raw:
        return {port.name: values for port, values in zip(self.info.outputs, raw, strict=True)}

    def decode(self, raw: Sequence[np.ndarray], original_size: tuple[int, int]) -> np.ndarray:
        """The task's result for an image of this width and height."""
        placement = place(self._preprocess, self.input_size, original_size)
        framing = Framing(self.input_size, original_size, placement)
        return self.task.decode(self.named(raw), framing, self.probes)

    def predict(self, pixels: np.ndarray) -> np.ndarray:
        return self.decode(self.run(self.tensor(self.resize(pixels))), (pixels.shape[1], pixels.shape[0]))

    def predict_shared(self, image: SharedImage) -> np.ndarray:
        resized = image.fitted((self._geometry, self.input_size), self.resize)
        return self.decode(self.run(self.tensor(resized)), image.size)

    def identity(self) -> list[object]:
        path = self.info.files[0]
        settings = self.spec.model_dump(mode="json", exclude={"path", "predictions", "classes", "ignore"})
        return [file_hashes(path), runtime_version(path), settings, len(self.spec.classes)]

    def files(self) -> list[str]:
        return file_hashes(self.info.files[0])

    def probes(self) -> list[Raw]:
        """The outputs on synthetic pictures, which tell what the graph does from what one image does."""
        if not self._probes:
            pictures = synthetic_pictures(self.input_size)
            self._probes = [self.named(self.run(self.tensor(picture))) for picture in pictures]
        return self._probes

    @cached_property
    def _geometry(self) -> str:
        return self._preprocess.model_dump_json(exclude={"channels", "mean", "std"})


def synthetic_pictures(size: tuple[int, int]) -> list[np.ndarray]:
    """Seeded patchworks of colour, from coarse to fine."""
    rng = np.random.default_rng(0)
    pictures = []
    for cells in (1, 2, 3, 5, 8, 16, 32, 64):
        rows, columns = (np.arange(side) * cells // side for side in size)
        pictures.append(rng.integers(0, 256, (cells, cells, 3), np.uint8)[np.ix_(rows, columns)])
    return pictures
