"""How each sort of box looks. The page and the report's thumbnails both draw from this table."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from visado.tasks.reviewing import Outline, OutlineKind


class Pen(NamedTuple):
    colour: tuple[int, int, int]
    width: int
    dashed: bool
    looks: str
    means: str


# The colours stay apart for colour-blind readers. Later ones are drawn on top.
PENS: dict[OutlineKind, Pen] = {
    "rejected": Pen((225, 225, 225), 1, True, "grey dashes", "rejected detection"),
    "true": Pen((0, 200, 140), 1, False, "green", "true box"),
    "accepted": Pen((86, 180, 233), 2, False, "blue", "accepted detection"),
    "false": Pen((255, 110, 200), 2, False, "pink", "false detection"),
    "missed": Pen((240, 228, 66), 2, False, "yellow", "true box, missed"),
}
GAP = 2  # Between a box and its line, which would otherwise hide a small finding.
DASH = 3


def draw(picture: np.ndarray, scale: float, outlines: Sequence[Outline]) -> str:
    """Draws on an image that is reduced by `scale`, and says what the lines mean."""
    import cv2

    used = {look: pen for look, pen in PENS.items() if any(outline.look == look for outline in outlines)}
    for look, pen in used.items():
        for corners in (outline.corners for outline in outlines if outline.look == look):
            x1, y1, x2, y2 = np.multiply(corners, scale) + np.array([-GAP, -GAP, GAP, GAP])
            for start, end in pairwise(np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2), (x1, y1)])):
                dashes = min(int(np.abs(end - start).max()), len(picture)) // (2 * DASH) if pen.dashed else 0
                ends = np.linspace(start, end, 2 * dashes + 2).round().astype(np.int32)
                cv2.polylines(picture, list(ends.reshape(-1, 2, 2)), False, pen.colour, pen.width)
    return ", ".join(f"{pen.looks}: {pen.means}" for pen in used.values())
