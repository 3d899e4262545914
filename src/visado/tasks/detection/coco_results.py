"""A detector's stored predictions as COCO results, whose ids are those of the dataset's COCO file."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np

from visado.datasets.boxes.coco import JsonObject, corners_of, load_json, seems_to_be
from visado.datasets.cases import Cases
from visado.datasets.predictions import UNUSED_ROWS, Rows
from visado.errors import DataError, some
from visado.garbage import uncollected


@uncollected()  # The search for cycles in a million new objects would cost more than the parsing.
def read_results(path: Path, cases: Cases) -> tuple[Rows, np.ndarray]:
    """Rows of the score and the corners, and the class of each."""
    records = load_json(path)
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise DataError(f"{path} is not a list of COCO results.{seems_to_be(records)}")
    if cases.boxes is None or (ids := cases.boxes.coco) is None:
        raise DataError(
            f"{path}: the ids in COCO results are those of an annotation file. Name that file under `boxes`."
        )
    known = some(key for key, own in ids.labels.items() if own is not None)
    case = _looked_up(
        path, records, "image_id", ids.cases, "the file under `boxes` has no image with the id {}."
    )
    unknown = (
        "the category_id {} is none of the model's classes. In the file under `boxes` those have the ids "
    )
    label = _looked_up(path, records, "category_id", ids.labels, f"{unknown}{known}.")
    numbers = np.column_stack([_scores(path, records), _corners(path, records)])
    absent = np.setdiff1d(np.arange(len(cases)), case)
    if len(absent) and not ids.complete_results:
        raise DataError(
            f"{path} has no result for {len(absent)} of the {len(cases)} images: "
            f"{some(cases.ids[at] for at in absent)}. COCO results do not tell an image with no detection "
            "from one that was skipped. If the model ran on every image, set complete_results = true."
        )
    cases.note("images with no stored result, stated to have no detection", len(absent))
    cases.note(UNUSED_ROWS, int((case < 0).sum()))
    return Rows(path, np.arange(1, len(records) + 1), case, numbers, "result"), label


def _looked_up(
    path: Path, records: list[JsonObject], key: str, positions: Mapping[str, int | None], fault: str
) -> np.ndarray:
    found = [positions.get(str(record.get(key))) for record in records]
    if None in found:
        at = found.index(None)
        raise DataError(f"{path}, result {at + 1}: {fault.replace('{}', str(records[at].get(key)), 1)}")
    return np.array(found, np.int32)


def _scores(path: Path, records: list[JsonObject]) -> list[float]:
    scores = [record.get("score", "") for record in records]
    for at, score in enumerate(scores):
        if not isinstance(score, (float, int)) or not 0 <= score <= 1:
            raise DataError(f"{path}, result {at + 1}: `score` must be a number from 0 to 1.")
    return scores


def _corners(path: Path, records: list[JsonObject]) -> np.ndarray:
    """All at once, or else one by one, which names the result at fault."""
    with suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
        listed = [record.get("bbox", ()) for record in records]
        boxes = np.fromiter(chain.from_iterable(listed), float).reshape(-1, 4)
        if set(map(len, listed)) == {4} and np.isfinite(boxes).all():
            return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    corners = [corners_of(record, f"{path}, result {at}") for at, record in enumerate(records, 1)]
    return np.reshape(corners, (-1, 4))
