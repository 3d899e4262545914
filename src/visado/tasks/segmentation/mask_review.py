"""A segmenter's errors, the least overlap first. Its tallier draws the masks."""

from functools import cached_property

import numpy as np

from visado.exhibits.numbers import number
from visado.tasks.reviewing import Review
from visado.tasks.segmentation.marking import SAME_DICE, Marked


class MaskReview(Review[Marked]):
    note = f"An overlap is poor where the Dice of a class is below {SAME_DICE}."

    def __init__(self, answers: Marked) -> None:
        super().__init__(answers)
        self._true, self._marked = answers.counts("true"), answers.counts("predicted")
        self.score_name = "mean Dice" if self.has_truth else "marked pixels"

    @cached_property
    def scores(self) -> np.ndarray:
        return 1 - self.answers.errors() if self.has_truth else self._marked.sum(axis=1)

    def kind(self, unit: int) -> str:
        true, marked, dice = self._true[unit], self._marked[unit], self.answers.dice[unit]
        if (dice[true > 0] == 0).any():
            return "missed structure"
        if marked[true == 0].any():
            return "false structure"
        return "poor overlap" if (dice < SAME_DICE).any() else "close overlap"

    def truth(self, unit: int) -> str:
        return self._present(self._true[unit])

    def decision(self, unit: int) -> str:
        return self._present(self._marked[unit])

    def remark(self, unit: int) -> str:
        if not self.wrong[unit]:
            return ""
        dice = self.answers.dice[unit]
        return "Dice: " + ", ".join(
            f"{self.answers.names[at]} {number(dice[at])}"
            for at in np.argsort(dice)
            if not np.isnan(dice[at])
        )

    def classes(self, unit: int) -> list[str]:
        own = self._marked[unit] > 0
        if self.wrong[unit]:
            dice = self.answers.dice[unit]
            own = (dice < SAME_DICE) | (dice == np.nanmin(dice))
        return [self.answers.names[at] for at in np.flatnonzero(own)]

    def size(self, image: int) -> list[int] | None:
        return [int(self.answers.tallies.records[side][image]) for side in ("width", "height")]

    def _present(self, pixels: np.ndarray) -> str:
        return " + ".join(self.answers.names[at] for at in np.flatnonzero(pixels)) or "nothing"
