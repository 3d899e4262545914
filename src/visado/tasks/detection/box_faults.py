"""Which true boxes were missed, and which detections are false or loose. It explains, and judges nothing."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from visado.datasets.cases import TrueBoxes
from visado.exhibits import display
from visado.exhibits.parts import Table
from visado.tasks.detection.box_matches import Matcher
from visado.tasks.detection.detections import Detections

FOUND, TIGHT = 0, 5  # Among COCO's IoU thresholds: 0.5 and 0.75.


class BoxFaults:
    def __init__(self, found: Detections, accepted: np.ndarray, true: TrueBoxes, sought: np.ndarray) -> None:
        """`accepted` is a mask of the detections, and `sought` one of the classes. `true` is in pixels."""
        self.found, self.accepted, self.true, self.sought = found, accepted, true, sought
        self.missed = sought[true.label] & ~true.crowd
        self.false, self.loose = accepted.copy(), np.zeros_like(accepted)
        matcher = Matcher(found.where(accepted), true, len(sought), None)
        partner, tight = matcher.partners(~true.crowd).T[[FOUND, TIGHT]]
        rows = np.flatnonzero(accepted)[matcher.contenders][partner >= 0]
        partner, tight = partner[partner >= 0], tight[partner >= 0]
        self.missed[partner] = self.false[rows] = False
        self.loose[rows] = (tight < 0) & ~true.crowd[partner]

    @cached_property
    def counts(self) -> np.ndarray:
        """For each image: its missed, false and loose boxes."""
        cases = (self.true.case[self.missed], self.found.case[self.false], self.found.case[self.loose])
        return np.column_stack([np.bincount(own, minlength=self.found.cases) for own in cases])

    @property
    def severity(self) -> np.ndarray:
        return self.counts @ np.array([1, 1, 0.25])

    def worst(self, graded: np.ndarray, names: Sequence[str]) -> Table | None:
        wrong = np.flatnonzero(graded & self.counts.any(axis=1))
        worst = wrong[np.argsort(-self.severity[wrong], kind="stable")][: display.MOST_CASES_LISTED]
        rows = ([names[case], *self.counts[case].tolist()] for case in worst)
        columns = ["missed", "false", "loose"]
        return display.listed_cases("Images with the most wrong boxes", columns, rows, len(wrong))
