"""Whatever gives a task's outputs: a model file, or a table of stored predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable
from typing import Any, Protocol, Self

import numpy as np

from visado.datasets.cases import Cases
from visado.tasks.outputs import Outputs
from visado.tasks.task import Task


class SharedImage(Protocol):
    """An image in a pass. Several predictors share one decoding, and one resizing where they can."""

    @property
    def pixels(self) -> np.ndarray: ...

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""

    def fitted(self, geometry: Hashable, fit: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`fit(pixels)`, which must depend on nothing but `geometry`."""


class Predictor(ABC):
    task: Task[Any]

    @abstractmethod
    def identity(self) -> list[object]:
        """All that its results depend on besides the image, as JSON. It keys the cache."""

    @abstractmethod
    def files(self) -> list[str]:
        """The SHA-256 of each file that it is made of, as they are now."""

    @abstractmethod
    def predict(self, pixels: np.ndarray) -> np.ndarray:
        """The task's result for RGB pixels. Threads may call this at once."""

    def predict_shared(self, image: SharedImage) -> np.ndarray:
        return self.predict(image.pixels)

    def recall(self, cases: Cases, excluded: Collection[str]) -> Outputs | None:
        """Its outputs on a whole dataset, if it has them without seeing the images."""
        return None

    def close(self) -> None:
        """Free what it has loaded. It loads that again when it is next used."""
        return

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
