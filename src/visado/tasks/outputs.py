"""A model's outputs on a dataset, whatever its task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

Columns = Mapping[str, np.ndarray]


class Outputs(ABC):
    @abstractmethod
    def of(self, cases: np.ndarray) -> Self:
        """The outputs of these ascending cases, which are numbered again from 0."""

    @abstractmethod
    def renamed(self, classes: Sequence[str], wanted: Sequence[str]) -> Self:
        """From the order of `classes` to that of `wanted`: classes match by name, never by position."""

    @abstractmethod
    def top_scores(self) -> np.ndarray:
        """One number an image, by which it is known again where there is no file. 0 says nothing."""

    @abstractmethod
    def classes_given(self) -> int:
        """How many classes the model must have, at least."""

    @abstractmethod
    def joined(self, images: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
        """What `visado_predictions` gives. `images` has a row for each case."""

    def by_image(self, classes: Sequence[str]) -> Columns:
        """Its scores, for a table that has one row for each case."""
        return {"highest": self.top_scores()}

    @abstractmethod
    def save(self, write: Callable[[str, Columns], str]) -> dict[str, Any]:
        """Its entry in an archive's index. `write` takes a stem and a table, and gives the file's name."""

    @classmethod
    @abstractmethod
    def load(cls, entry: Mapping[str, Any], read: Callable[[str], pd.DataFrame]) -> Self:
        """The reverse of `save`, without loss."""

    @abstractmethod
    def content(self) -> list[Any]:
        """What its hash covers. Archives keep that hash, so the list for the same data never changes."""
