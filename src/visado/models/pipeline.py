"""A model under a plan: pixels in, the task's result out."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from visado.errors import VisadoError, refusal
from visado.images.placement import Framing, frame
from visado.models import inputs, preprocess, user_code
from visado.models.formats import open_runtime, runtime_version
from visado.models.metadata import ModelInfo, complete, file_hashes, read_info
from visado.models.predictor import Predictor, SharedImage
from visado.models.prepare import as_image, prepared
from visado.models.python_models import answer_of
from visado.models.runtimes import Port, RawOutputs, Runtime
from visado.plan.model_spec import ModelSpec, Preprocess
from visado.tasks.raw import Raw, Traced, finite
from visado.tasks.registry import task_of

Run = Callable[[np.ndarray], RawOutputs]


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
                spec = self.spec
                self._runtime = open_runtime(self._path, spec.providers, self._threads, spec.provider_options)
            return self._runtime

    @cached_property
    def _path(self) -> Path:
        if self.spec.path is None:
            raise refusal("There is no model file to run. Give its `path` in the plan.")
        return Path(self.spec.path)

    @cached_property
    def info(self) -> ModelInfo:
        return read_info(self._path)

    @cached_property
    def port(self) -> Port:
        """The input that takes the image, with a batch axis even if the model has none."""
        return inputs.image_port(self.info.inputs, self._preprocess)

    @property
    def _preprocess(self) -> Preprocess:
        if self.spec.preprocess is None:
            raise refusal("The model has no `preprocess` table. Add one that says how images are resized.")
        return self.spec.preprocess

    @cached_property
    def input_size(self) -> tuple[int, int]:
        """Height and width. Under `short-side` each image has its own, and this is only one that fits."""
        return inputs.input_size(self.port, self._preprocess)

    def framing(self, size: tuple[int, int]) -> Framing:
        """Of a whole image of this width and height."""
        return frame(self._preprocess, self.input_size, size)

    def fit(self, pixels: np.ndarray) -> tuple[np.ndarray, Framing]:
        """Pixels at the input size, in three planes even if they are grey, and the way back."""
        steps, size = self._preprocess, (pixels.shape[1], pixels.shape[0])
        image, region = prepared(steps.function, pixels) if steps.function else (pixels, (0, 0, *size))
        framing = self.framing((image.shape[1], image.shape[0]))._replace(original_size=size, region=region)
        return preprocess.resize(image, steps, self.input_size), framing

    def resize(self, pixels: np.ndarray) -> np.ndarray:
        return self.fit(pixels)[0]

    def tensor(self, resized: np.ndarray) -> np.ndarray:
        """A batch of one, in the model's type and layout."""
        return preprocess.to_tensor(resized, self._preprocess, self.port)

    def feeds(self, tensor: np.ndarray) -> dict[str, np.ndarray]:
        """The runtime's inputs. A batch of fixed size is filled up with copies."""
        image, *others = self.info.inputs
        batch = self.port.shape[0] or len(tensor)
        filled = np.resize(tensor, (batch, *tensor.shape[1:])) if batch > len(tensor) else tensor
        size = tensor.shape[1:3] if self.port.channels_last else tensor.shape[2:]
        extra = inputs.extra_feeds(others, self.spec, batch, size)
        return {image.name: filled if len(image.shape) == 4 else filled[0], **extra}

    def run(self, tensor: np.ndarray) -> RawOutputs:
        """Every output, for as many images as `tensor` holds."""
        feeds = self.feeds(tensor)
        raw, batch = self.load().run(feeds), self.port.shape[0] or len(tensor)
        return raw if batch == len(tensor) else raw.part(slice(len(tensor)), batch)

    def named(self, raw: Sequence[np.ndarray]) -> Raw:
        """What the task reads: the outputs by name, or what the plan's `decode` makes of them."""
        names = raw.names if isinstance(raw, RawOutputs) else [port.name for port in self.info.outputs]
        outputs = dict(zip(names, raw, strict=True))
        if self.spec.decode is None:
            return Traced(outputs, self.info.endings)
        self._require_finite(outputs)
        copies = RawOutputs([values.copy() for values in raw], names)
        decoded = answer_of(user_code.call(self.spec.decode, "decode", copies), "decode")
        return dict(zip(decoded.names, decoded, strict=True))

    @staticmethod
    def _require_finite(outputs: Raw) -> None:
        """The user's own threshold would drop a NaN, and the image would read as healthy."""
        finite(outputs, [name for name, values in outputs.items() if values.dtype.kind == "f"])

    def decode(self, raw: Sequence[np.ndarray], framing: Framing) -> np.ndarray:
        return self.task.decode(self.named(raw), framing, self.probes)

    def predict(self, pixels: np.ndarray, run: Run | None = None) -> np.ndarray:
        """`run` stands in for this model's runtime."""
        if self.spec.predict is None:
            return self._predict_once(pixels, run)
        faults: list[VisadoError] = []

        def pipeline(image: object) -> np.ndarray:
            try:
                return self._predict_once(np.ascontiguousarray(as_image(image, "`run` takes", pixels)), run)
            except VisadoError as fault:
                faults.append(fault)
                raise

        returned = user_code.call(self.spec.predict, "predict", pixels.copy(), pipeline)
        if faults:  # It was caught, but an image that the model failed on has no answer.
            raise faults[0]
        result = user_code.as_numbers(returned, "predict")
        (result,) = finite({"predict": result}, ["predict"])
        return self.task.accept(result, (pixels.shape[1], pixels.shape[0]))

    def _predict_once(self, pixels: np.ndarray, run: Run | None) -> np.ndarray:
        resized, framing = self.fit(pixels)
        return self.decode((run or self.run)(self.tensor(resized)), framing)

    def predict_shared(self, image: SharedImage) -> np.ndarray:
        if self.spec.predict or self._preprocess.function:
            return self.predict(image.pixels)
        resized = image.fitted((self._geometry, self.input_size), self.resize)
        return self.decode(self.run(self.tensor(resized)), self.framing(image.size))

    def inference(self, pixels: np.ndarray) -> Callable[[], object]:
        """The model's own share of the work on an image. Under `predict` that is all of it."""
        if self.spec.predict:
            return partial(self.predict, pixels)
        return partial(self.run, self.tensor(self.resize(pixels)))

    def identity(self) -> list[object]:
        settings = self.spec.model_dump(mode="json", exclude={"path", "predictions", "classes", "ignore"})
        options = self.spec.provider_options  # The dump hides those that are text.
        code = {key: str(function) for key, function in self.spec.code.items()}
        return [self.files(), runtime_version(self._path), settings, len(self.spec.classes), code, options]

    def files(self) -> list[str]:
        return file_hashes(self._path)

    def probes(self) -> list[Raw]:
        """The outputs on synthetic pictures, which tell what the graph does from what one image does."""
        if not self._probes:
            pictures = synthetic_pictures(self.input_size)
            self._probes = [self.named(self.run(self.tensor(picture))) for picture in pictures]
        return self._probes

    @cached_property
    def _geometry(self) -> tuple[str, bool]:
        steps = self._preprocess
        return steps.model_dump_json(exclude={"channels", "mean", "std"}), steps.channels == "grey"


def synthetic_pictures(size: tuple[int, int]) -> list[np.ndarray]:
    """Seeded patchworks of colour, from coarse to fine."""
    rng = np.random.default_rng(0)
    pictures = []
    for cells in (1, 2, 3, 5, 8, 16, 32, 64):
        rows, columns = (np.arange(side) * cells // side for side in size)
        pictures.append(rng.integers(0, 256, (cells, cells, 3), np.uint8)[np.ix_(rows, columns)])
    return pictures
