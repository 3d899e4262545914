"""For results as large as their image. A pass keeps a few numbers of each, and lets the result go."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from visado.images.perturbations import Perturbation


class Packed(NamedTuple):
    """One result, as `Task.pack` gives it or as it is stored in a file."""

    data: bytes
    classes: Sequence[str]  # Its model's.
    file: Path | None = None


class Tallier(ABC):
    """Bound to one dataset, and to the candidate's classes. Threads may share it."""

    @abstractmethod
    def stored(self, path: Path, classes: Sequence[str]) -> Callable[[int], Packed]:
        """Stored predictions, by case. It raises at once if any is missing."""

    @abstractmethod
    def identity(self, case: int) -> list[object]:
        """All that a tally depends on besides the arguments of `tally`, as JSON. It keys the cache."""

    @abstractmethod
    def tally(
        self, case: int, own: Packed, beside: Packed | None = None, perturbation: Perturbation | None = None
    ) -> np.ndarray:
        """Like `Task.blank`. `beside` is another result for the unperturbed image, to compare with."""

    @abstractmethod
    def draw(self, picture: np.ndarray, case: int, own: Packed, with_truth: bool = True) -> str:
        """Mark the result and the truth on a reduced image, and say what the marks mean."""
