"""A detector's stored predictions as COCO results, whose ids are those of the dataset's COCO file."""

from pathlib import Path

import numpy as np

from visado.datasets.boxes.coco import corners_of, load_json, seems_to_be
from visado.datasets.cases import Cases
from visado.datasets.predictions import UNUSED_ROWS, Rows
from visado.errors import DataError, some


def read_results(path: Path, cases: Cases) -> tuple[Rows, np.ndarray]:
    """Rows of the score and the corners, and the class of each."""
    records = load_json(path)
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise DataError(f"{path} is not a list of COCO results.{seems_to_be(records)}")
    if cases.boxes is None or (ids := cases.boxes.coco) is None:
        raise DataError(
            f"{path}: the ids in COCO results are those of an annotation file. Name that file under `boxes`."
        )
    case, label = np.empty((2, len(records)), np.int32)
    numbers = np.empty((len(records), 5))
    for at, record in enumerate(records):
        where, score = f"{path}, result {at + 1}", record.get("score")
        image, category = str(record.get("image_id")), str(record.get("category_id"))
        if image not in ids.cases:
            raise DataError(f"{where}: the file under `boxes` has no image with the id {image}.")
        if (position := ids.labels.get(category)) is None:
            known = some(key for key, own in ids.labels.items() if own is not None)
            raise DataError(
                f"{where}: the category_id {category} is none of the model's classes. In the file under "
                f"`boxes` those have the ids {known}."
            )
        if not isinstance(score, int | float) or not 0 <= score <= 1:
            raise DataError(f"{where}: `score` must be a number from 0 to 1.")
        case[at], label[at], numbers[at] = ids.cases[image], position, (score, *corners_of(record, where))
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
