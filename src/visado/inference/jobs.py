"""What can be computed from one image. A job's result is bytes, for the cache and for a cluster."""

from __future__ import annotations

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distributions
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from visado.errors import ModelError
from visado.images.decoding import Image, decode
from visado.images.fingerprints import fingerprint
from visado.images.perturbations import perturb
from visado.inference.cache import Cache, content_key
from visado.models.machine import keep_opencv_serial
from visado.models.metadata import file_hashes
from visado.models.pipeline import Model
from visado.models.runtimes import runtime_version
from visado.versions import release

if TYPE_CHECKING:
    from visado.plan.schema import ModelSpec

KEPT_FROM_SCORE = 0.05  # Cached from here up, so that raising min_score reruns nothing.
PIXEL_LIBRARIES = (
    "simplejpeg",
    "opencv-python-headless",
    "opencv-python",
    "pillow",
    "pyvips-binary",
    "pydicom",
)
MODEL_CHANGED = "A model file changed during the run. Run again once it is complete."

Perturbation = tuple[str, float]  # Name and strength.


class Description(NamedTuple):
    width: int
    height: int
    format: str
    rules: list[str]


class Subject:
    """One image file while jobs work on it. It is decoded and resized at most once, and only if needed."""

    def __init__(self, data: bytes, digest: str, inputs: Cache | None, described: bytes | None) -> None:
        self._data = data
        self.digest = digest
        self._inputs = inputs
        self._described = described
        self._image: Image | None = None
        self._resized: dict[str, np.ndarray] = {}

    @property
    def image(self) -> Image:
        # Not functools.cached_property: in Python 3.11 its lock would let one thread decode at a time.
        if self._image is None:
            self._image = decode(self._data)
        return self._image

    def description(self) -> Description:
        if self._described is not None:
            return Describe().read(self._described)
        height, width = self.image.pixels.shape[:2]
        return Description(width, height, self.image.format, list(self.image.rules))

    def resized(self, model: Model, geometry: str) -> np.ndarray:
        if geometry not in self._resized:
            if self._inputs is None:
                self._resized[geometry] = model.resize(self.image.pixels)
            else:
                kept = self._inputs.fetch(
                    geometry + self.digest, lambda: model.resize(self.image.pixels).tobytes()
                )
                self._resized[geometry] = np.frombuffer(kept, np.uint8).reshape(*model.input_size, 3)
        return self._resized[geometry]


class Job(Protocol):
    def key(self, cpu: str) -> str:
        """Everything but the image that the result depends on."""

    def compute(self, subject: Subject, models: Models) -> bytes: ...


class Models(dict[str, Model]):
    """The models that a pass has loaded, by `Predict.identity`."""

    def close(self) -> None:
        for model in self.values():
            model.close()
        self.clear()


@dataclass(frozen=True)
class Describe:
    def key(self, cpu: str) -> str:
        return content_key("description", software())

    def compute(self, subject: Subject, models: Models) -> bytes:
        return json.dumps(subject.description()).encode()

    def read(self, value: bytes) -> Description:
        return Description(*json.loads(value))


@dataclass(frozen=True)
class Fingerprint:
    def key(self, cpu: str) -> str:
        return content_key("fingerprint", software())

    def compute(self, subject: Subject, models: Models) -> bytes:
        buffer = io.BytesIO()
        np.save(buffer, fingerprint(subject.image.pixels))
        return buffer.getvalue()

    def read(self, value: bytes) -> np.ndarray:
        return np.load(io.BytesIO(value), allow_pickle=False)


class Predict:
    def __init__(self, spec: ModelSpec, perturbation: Perturbation | None = None, seed: int = 0) -> None:
        assert spec.path and spec.preprocess
        self.spec = spec
        self.perturbation = perturbation
        self.seed = seed if perturbation else 0
        self.as_run = spec.model_copy(update={"min_score": min(spec.min_score, KEPT_FROM_SCORE)})
        self._file, self._hashes = spec.path, file_hashes(spec.path)
        self.identity = model_identity(self.as_run)
        fitting = spec.preprocess.model_dump(exclude={"channels", "mean", "std"})
        self._geometry = content_key(fitting, Model(spec).input_size, software())

    def key(self, cpu: str) -> str:
        return content_key(self.identity, cpu, self.perturbation, self.seed, software())

    def compute(self, subject: Subject, models: Models) -> bytes:
        model = models.get(self.identity) or models.setdefault(self.identity, Model(self.as_run))
        if self.perturbation is None:
            resized = subject.resized(model, self._geometry)
        else:
            seed = (self.seed + int(subject.digest[:8], 16)) % 2**32
            resized = model.resize(perturb(subject.image.pixels, *self.perturbation, seed))
        raw = model.run(model.tensor(resized))
        if file_hashes(self._file) != self._hashes:  # Or the cache would keep one file's outputs for another.
            raise ModelError(MODEL_CHANGED, MODEL_CHANGED)
        try:
            return model.decode(raw, subject.description()[:2]).tobytes()
        except ModelError as error:  # A pass may run several models.
            raise ModelError(f"{self._file}: {error}", error.public) from None

    def read(self, value: bytes) -> np.ndarray:
        if self.spec.is_classifier:
            return np.frombuffer(value, np.float64)
        rows = np.frombuffer(value, np.float32).reshape(-1, 6)
        return rows[rows[:, 4] >= np.float64(self.spec.min_score)]

    def blank(self) -> np.ndarray:
        """Holds the place of an image that a pass has not reached."""
        return np.zeros(len(self.spec.classes) if self.spec.is_classifier else (0, 6), np.float32)


def model_identity(spec: ModelSpec) -> str:
    """The model's bytes, its runtime, and every setting that changes its outputs."""
    assert spec.path
    settings = spec.model_dump(mode="json", exclude={"path", "predictions", "classes", "ignore"})
    return content_key(file_hashes(spec.path), runtime_version(spec.path), settings, len(spec.classes))


@cache
def software() -> list[str]:
    return [release(), *(found.version for name in PIXEL_LIBRARIES for found in distributions(name=name))]


def compute_all(subject: Subject, jobs: Sequence[Job], models: Models) -> list[bytes]:
    """The one inference function, on this machine and on a cluster's workers."""
    keep_opencv_serial()
    return [job.compute(subject, models) for job in jobs]
