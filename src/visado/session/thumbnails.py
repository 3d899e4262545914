"""Thumbnails of the worst errors, with their boxes. They are made only with show_images."""

import cv2
import numpy as np

from visado.checks.explanations.overlay import thumbnail, to_jpeg
from visado.evidence.live import LiveStudy
from visado.evidence.records import Experiment, Picture
from visado.tasks.detection.detections import Detections

PER_GATE = 4
MOST_IN_ALL = 24
MOST_BOXES = 8
BOX_COLOUR = (86, 180, 233)


def add_thumbnails(study: LiveStudy, experiments: list[Experiment]) -> None:
    with_errors = [
        part for part in experiments if part.worst and part.dataset and study.cases(part.dataset).paths
    ]
    for part in with_errors[: MOST_IN_ALL // PER_GATE]:
        assert part.worst and part.dataset
        names = study.case_names(part.dataset)
        rows = part.worst.rows[:: max(1, len(part.worst.rows) // PER_GATE)][:PER_GATE]
        cases = [names.index(str(row[0])) for row in rows]
        for row, case, pixels in zip(rows, cases, study.pixels(part.dataset, cases), strict=True):
            small = thumbnail(pixels)
            for x1, y1, x2, y2 in (
                (_boxes(study, part.dataset, case) * len(small) / len(pixels)).round().astype(int).tolist()
            ):
                cv2.rectangle(small, (x1 - 1, y1 - 1), (x2 + 1, y2 + 1), BOX_COLOUR)
            said = (
                f"{column} {cell}"
                for column, cell in zip(part.worst.columns, row, strict=True)
                if isinstance(cell, str) and cell
            )
            study.pictures.setdefault(part.gate, []).append(
                Picture(caption=", ".join(said), jpeg=to_jpeg(small))
            )


def _boxes(study: LiveStudy, dataset: str, case: int) -> np.ndarray:
    found, model = study.outputs(dataset), study.plan.model
    if not isinstance(found, Detections) or found.box is None:
        return np.empty((0, 4))
    own = np.flatnonzero((found.case == case) & np.isin(model.classes, model.findings)[found.label])
    return found.box[own[np.argsort(-found.score[own])[:MOST_BOXES]]]
