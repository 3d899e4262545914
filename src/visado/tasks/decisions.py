"""What a person answered for each image: a reader's or a grader's table, which has no scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from visado.datasets.cases import PRESENT, UNKNOWN
from visado.errors import DataError, refusal
from visado.tasks.outputs import Columns, Outputs

FLAG, CHOICE = "flag", "choice"  # Whether the image is flagged, and the index of its class.


def finding(class_name: str) -> str:
    return f"has {class_name}"


@dataclass(frozen=True)
class Decisions(Outputs):
    kind: ClassVar[str] = "decisions"  # Its name in an archive, where other outputs have their task's.

    columns: Mapping[str, np.ndarray]  # FLAG, CHOICE and findings, as far as known. UNKNOWN is no answer.

    def column(self, name: str) -> np.ndarray:
        if name not in self.columns:
            raise refusal(
                "A table of `decisions` does not answer this gate's question. For a figure of classes it "
                "must name each image's class; for screening, give `positive` and `negative`.",
                DataError,
            )
        return self.columns[name]

    def flags(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The images that are flagged, and those with no answer."""
        return self.column(name) == PRESENT, self.column(name) == UNKNOWN

    def of(self, cases: np.ndarray) -> Self:
        return type(self)({name: values[cases] for name, values in self.columns.items()})

    def renamed(self, classes: Sequence[str], wanted: Sequence[str]) -> Self:
        return self  # They are read in the candidate's classes.

    def top_scores(self) -> np.ndarray:
        return np.zeros(len(next(iter(self.columns.values()))))

    def classes_given(self) -> int:
        return 0

    def joined(self, images: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
        return images.join(pd.DataFrame(dict(self.columns)), rsuffix="_decision")

    def save(self, write: Callable[[str, Columns], str]) -> dict[str, Any]:
        table = {f"answer {at}": values for at, values in enumerate(self.columns.values())}
        return {"task": self.kind, "columns": list(self.columns), "decisions": write("decisions", table)}

    @classmethod
    def load(cls, entry: Mapping[str, Any], read: Callable[[str], pd.DataFrame]) -> Self:
        return cls(dict(zip(entry["columns"], read(entry["decisions"]).to_numpy(int).T, strict=True)))

    def content(self) -> list[Any]:
        return [list(self.columns), *self.columns.values()]
