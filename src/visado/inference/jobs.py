"""What can be computed from one image. A job's result is bytes, for the cache and for a cluster."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from visado.errors import ModelError, refusal
from visado.images.decoding import Image, decode
from visado.images.fingerprints import fingerprint
from visado.images.perturbations import Perturbation, perturb
from visado.inference.budget import room_for_pixels
from visado.inference.cache import Cache, content_key
from visado.models.batching import MOST_IMAGES, BatchedModel, may_batch
from visado.models.devices import device_kind
from visado.models.formats import format_of
from visado.models.machine import keep_opencv_serial, usable_cores
from visado.models.predictor import Predictor
from visado.models.runtimes import NotLoaded
from visado.models.sources import open_model
from visado.plan.model_spec import ModelSpec
from visado.tasks.registry import task_of
from visado.versions import code_hash, version_of

PIXEL_LIBRARIES = ("simplejpeg", "cv2", "PIL", "pyvips", "_libvips", "pydicom")
DICOM_DECODERS = ("gdcm", "jpeg_ls", "pylibjpeg", "libjpeg", "openjpeg", "rle")  # pydicom takes any it finds
MODEL_CHANGED = "A model file changed during the run. Run again once it is complete."


class ImageFacts(NamedTuple):
    width: int
    height: int
    format: str
    rules: list[str]
    brightest: int


class OpenImage:
    """One image file while jobs work on it. It is decoded and resized at most once, and only if needed."""

    def __init__(
        self, data: bytes, digest: str, inputs: Cache | None, described: bytes | None, bits: int | None
    ) -> None:
        self.data, self._bits = data, bits
        self.digest = digest
        self._inputs = inputs
        self._described = described
        self._image: Image | None = None
        self._fitted: dict[Hashable, np.ndarray] = {}

    @property
    def image(self) -> Image:
        # Not functools.cached_property: in Python 3.11 its lock would let one thread decode at a time.
        if self._image is None:
            self._image = decode(self.data, self._bits)
        return self._image

    def description(self) -> ImageFacts:
        if self._described is not None:
            return Describe().read(self._described)
        height, width = self.image.pixels.shape[:2]
        return ImageFacts(width, height, self.image.format, list(self.image.rules), self.image.brightest)

    @property
    def pixels(self) -> np.ndarray:
        return self.image.pixels

    @property
    def size(self) -> tuple[int, int]:
        return self.description()[:2]

    def fitted(self, geometry: Hashable, fit: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        if geometry not in self._fitted:
            if self._inputs is None:
                self._fitted[geometry] = fit(self.pixels)
            else:
                key = content_key(geometry, self._bits, software()) + self.digest
                self._fitted[geometry] = _loaded(self._inputs.fetch(key, lambda: _saved(fit(self.pixels))))
        return self._fitted[geometry]


class Job(Protocol):
    def key(self, cpu: str) -> str | None:
        """Everything but the image that the result depends on. None if that cannot be known."""

    def compute(self, file: OpenImage, models: Models) -> bytes: ...


class Models(dict[str, Predictor]):
    """The models that a pass has loaded, by `Predict.identity`."""

    def close(self) -> None:
        for model in self.values():
            model.close()
        self.clear()


@dataclass(frozen=True)
class Describe:
    def key(self, cpu: str) -> str:
        return content_key("description", software())

    def compute(self, file: OpenImage, models: Models) -> bytes:
        return json.dumps(file.description()).encode()

    def read(self, value: bytes) -> ImageFacts:
        return ImageFacts(*json.loads(value))


@dataclass(frozen=True)
class Fingerprint:
    def key(self, cpu: str) -> str:
        return content_key("fingerprint", software())

    def compute(self, file: OpenImage, models: Models) -> bytes:
        return _saved(fingerprint(file.pixels))

    def read(self, value: bytes) -> np.ndarray:
        return _loaded(value)


class Predict:
    def __init__(self, spec: ModelSpec, perturbation: Perturbation | None = None, seed: int = 0) -> None:
        self.task, self.perturbation, self.seed = task_of(spec), perturbation, seed if perturbation else 0
        self.as_run, self._blank = spec if spec.code else self.task.as_cached(), self.task.blank()
        self._files, self.identity = open_model(self.as_run).files(), model_identity(self.as_run)

    def key(self, cpu: str) -> str | None:
        if self.as_run.code or (device := device_kind(self.as_run.providers)) is None:
            return None
        return content_key(self.identity, cpu, device, self.perturbation, self.seed, software())

    def compute(self, file: OpenImage, models: Models) -> bytes:
        model = models.get(self.identity) or models.setdefault(self.identity, self._open())
        try:
            if self.perturbation is None:
                result = model.predict_shared(file)
            else:
                result = model.predict(perturbed(file.pixels, self.perturbation, self.seed, file.digest))
        except ModelError as error:  # A pass may run several models.
            if str(error) != error.public or isinstance(error, NotLoaded):
                raise
            raise ModelError(f"{self.as_run.path}: {error}", error.public) from None
        # Or the cache would keep one file's outputs for another.
        if not self.as_run.code and model.files() != self._files:
            raise refusal(MODEL_CHANGED)
        return self.task.pack(result)

    def _open(self) -> Predictor:
        """Where images take turns, each may have every core."""
        spec = self.as_run
        if may_batch(spec):
            return BatchedModel(spec)
        takes_turns = spec.predict or (spec.path and format_of(spec.path) in ("python", "pt2"))
        return open_model(spec, usable_cores() if takes_turns else 1)

    def read(self, value: bytes) -> np.ndarray:
        return np.frombuffer(value, self._blank.dtype).reshape(-1, *self._blank.shape[1:])


def threads_in_batches(jobs: Sequence[Job]) -> int:
    """Those whose images are on a GPU or next in line for it, and which leave their cores to others."""
    return 2 * MOST_IMAGES * any(isinstance(job, Predict) and may_batch(job.as_run) for job in jobs)


def perturbed(pixels: np.ndarray, perturbation: Perturbation, seed: int, digest: str) -> np.ndarray:
    """Each image has its own noise, and the same in every run."""
    return perturb(pixels, *perturbation, (seed + int(digest[:8], 16)) % 2**32)


def model_identity(spec: ModelSpec) -> str:
    return content_key(open_model(spec).identity())


@cache
def software() -> list[str]:
    """The code that computes what the cache holds."""
    own = code_hash("images", "models", "tasks", "inference")
    return [own, *filter(None, map(version_of, PIXEL_LIBRARIES + DICOM_DECODERS))]


def _saved(array: np.ndarray) -> bytes:
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def _loaded(value: bytes) -> np.ndarray:
    return np.load(io.BytesIO(value), allow_pickle=False)


def compute_all(file: OpenImage, jobs: Sequence[Job], models: Models) -> list[bytes]:
    """The one inference function, on this machine and on a cluster's workers."""
    keep_opencv_serial()
    with room_for_pixels(file.data):
        return [job.compute(file, models) for job in jobs]
