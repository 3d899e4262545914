"""COCO's JSON files: annotations, and what they share with results."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from visado.datasets.boxes.annotations import Annotations, Box, ImagesToBox
from visado.datasets.text_files import open_text
from visado.errors import DataError, some
from visado.plan.model_spec import NOT_SUPPORTED

MAX_COCO_MB = 300

_PARTS = ("images", "annotations", "categories")
_OTHER_FORMATS = {  # By a key of the file, or of its first entry.
    "score": "COCO results, which belong under `predictions`",
    "annotations": "COCO annotations, which belong under `boxes`",
    "shapes": "a LabelMe file",
    "data": "a Label Studio export",
    "regions": "a VIA project",
    "_via_img_metadata": "a VIA project",
}

JsonObject = dict[str, Any]


def load_json(path: Path) -> Any:
    with open_text(path, MAX_COCO_MB) as text:
        source = text.read()
    try:
        if '"segmentation"' in source:  # Outlines would fill the memory, so each is dropped as it is read.
            return json.loads(source, object_hook=_without_masks)
        return from_json(source)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not one whole JSON document: {error}.") from None


def seems_to_be(document: Any) -> str:
    """A sentence, or nothing."""
    first = document[0] if document and isinstance(document, list) else document
    keys = first if isinstance(first, dict) else {}
    if "annotations" in keys and first is not document:
        keys = {"data": None} if "data" in keys else {}
    return next((f" It seems to be {kind}." for key, kind in _OTHER_FORMATS.items() if key in keys), "")


def corners_of(record: JsonObject, where: str) -> tuple[float, float, float, float]:
    try:
        x, y, width, height = map(float, record["bbox"])
    except (KeyError, TypeError, ValueError, OverflowError):
        raise DataError(
            f"{where}: `bbox` must be x, y, width and height, in pixels, not {record.get('bbox')!r:.80}. "
            + NOT_SUPPORTED
        ) from None
    return x, y, x + width, y + height


def read_coco(path: Path, images: ImagesToBox) -> Annotations:
    document = load_json(path)
    for part in _PARTS:
        records = document.get(part) if isinstance(document, dict) else None
        if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
            other = "" if isinstance(document, dict) and "images" in document else seems_to_be(document)
            raise DataError(
                f"{path} is not a COCO annotation file: it has no list of records under {part!r}.{other} "
                "Boxes are read from COCO, YOLO, Pascal VOC or a table."
            )
    files = _by_id(path, document, "images", "file_name")
    names = _by_id(path, document, "categories", "name")
    cases = images.match(path, list(files.values()), "add it to `images` all the same", whole=True)
    if twice := [images.files[case] for case, count in Counter(cases).items() if case >= 0 and count > 1]:
        raise DataError(f"{path} lists {some(twice)} more than once. Keep one of each.")
    case_of = dict(zip(files, cases, strict=True))
    sizes = {
        case: size
        for image in document["images"]
        if (case := case_of[str(image["id"])]) >= 0 and (size := _size(image))
    }
    boxes = _boxes(path, document["annotations"], case_of, names)
    return Annotations(boxes, sizes=sizes, coco_images=case_of, coco_classes=names)


def _boxes(
    path: Path, records: list[JsonObject], case_of: dict[str, int], names: dict[str, str]
) -> Iterator[Box]:
    for number, record in enumerate(records, 1):
        where = f"{path}, annotation {record.get('id', number)}"
        image, category = str(record.get("image_id")), str(record.get("category_id"))
        if image not in case_of or category not in names:
            raise DataError(f"{where}: its image_id or category_id is not declared in the file.")
        if case_of[image] >= 0:
            crowd = record.get("iscrowd") in (1, "1")
            yield Box(case_of[image], names[category], corners_of(record, where), where, crowd)


def _size(image: JsonObject) -> tuple[float, float] | None:
    try:
        return float(image["width"]), float(image["height"])
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def _without_masks(record: JsonObject) -> JsonObject:
    record.pop("segmentation", None)  # Most of a file's size, and never used.
    return record


def _by_id(path: Path, document: JsonObject, part: str, key: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for number, record in enumerate(document[part], 1):
        if "id" not in record or key not in record:
            raise DataError(f"{path}: record {number} of `{part}` needs both `id` and `{key}`.")
        if values.setdefault(own := str(record["id"]), value := str(record[key])) != value:
            raise DataError(f"{path}: {values[own]} and {value} share the id {own}.")
    return values
