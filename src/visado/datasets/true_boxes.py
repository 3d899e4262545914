"""The true boxes of a dataset, from a YOLO label folder or a COCO JSON file."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from visado.datasets.cases import TrueBoxes
from visado.datasets.files import assign, list_files, open_text
from visado.datasets.spelling import Vocabulary, as_number
from visado.errors import DataError, some, unknown

MAX_COCO_MB = 300
MAX_YOLO_MB = 20
_OVERHANG = 0.05  # Labelling tools let a box reach a little past the image's edge.

_Box = tuple[float, float, float, float, float, float, float]  # case, label, x1, y1, x2, y2, crowd


def read_boxes(
    path: Path, images: Sequence[str], classes: Sequence[str], excluded: Sequence[str] = ()
) -> TrueBoxes:
    """`images` names each case's file. Boxes of other images are ignored."""
    if not classes:
        raise DataError(f"{path}: boxes need the model's `classes`.")
    relative = path.is_dir()
    boxes = (_yolo if relative else _coco)(path, images, classes, excluded)
    table = np.fromiter(boxes, np.dtype((np.float64, 7)))
    table = table[np.argsort(table[:, 0], kind="stable")]
    case, label = table[:, 0].astype(np.int32), table[:, 1].astype(np.int32)
    return TrueBoxes(case, label, table[:, 2:6].copy(), table[:, 6].astype(bool), relative)


def _yolo(
    folder: Path, images: Sequence[str], classes: Sequence[str], excluded: Sequence[str]
) -> Iterator[_Box]:
    files = [name for name in list_files(folder) if name.lower().endswith(".txt")]
    cases = assign(folder, [name[: -len(".txt")] for name in files], images, excluded)
    if max(cases, default=-1) < 0:
        raise DataError(
            f"{folder} has no YOLO label file for any image: {images[0]} needs a .txt of its name."
        )
    if "classes.txt" in files:
        _check_order(folder / "classes.txt", classes)
    for name, case in zip(files, cases, strict=True):
        if case < 0:
            continue
        with open_text(folder / name, MAX_YOLO_MB) as lines:
            for number, line in enumerate(lines, 1):
                try:
                    if fields := line.split():
                        yield (case, *_yolo_box(fields, len(classes)), False)
                except _BadBox as error:
                    raise DataError(f"{folder / name}, line {number}: {error}") from None


class _BadBox(Exception):
    pass


def _check_order(path: Path, classes: Sequence[str]) -> None:
    """YOLO labels go by position, so the labelling tool's own list must not contradict the model's."""
    with open_text(path, MAX_YOLO_MB) as lines:
        names = [line.strip() for line in lines if line.strip()]
    known = Vocabulary(classes)
    if any(known.position(name) not in (None, at) for at, name in enumerate(names)):
        raise DataError(
            f"{path} orders the classes unlike the model ({some(classes, 30)}). Renumber the labels."
        )


def _yolo_box(fields: list[str], classes: int) -> tuple[float, float, float, float, float]:
    label, *values = [number for field in fields if (number := as_number(field)) is not None] or [0]
    if len(values) + 1 != len(fields) or len(values) < 4 or len(values) % 2:
        raise _BadBox("expected `class x y width height`, or a class and the points of a polygon.")
    if not (label.is_integer() and 0 <= label < classes):
        raise _BadBox(f"class {fields[0]} is not one of the model's, which are 0 to {classes - 1}.")
    if min(values) < -_OVERHANG or max(values) > 1 + _OVERHANG:
        raise _BadBox("coordinates must be fractions of the image's size, from 0 to 1.")
    if len(values) > 4:
        return label, min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    x, y, width, height = values
    if width < 0 or height < 0:
        raise _BadBox("the width or the height is negative.")
    return label, x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _coco(
    path: Path, images: Sequence[str], classes: Sequence[str], excluded: Sequence[str]
) -> Iterator[_Box]:
    with open_text(path, MAX_COCO_MB) as text:
        source = text.read()
    try:
        document = json.loads(source, object_hook=_without_masks)
        case_of = _coco_cases(path, document["images"], images, excluded)
        names = _by_id(path, document["categories"], "name")
        known = Vocabulary(classes)
        label_of = {category: known.position(name) for category, name in names.items()}
        for number, annotation in enumerate(document["annotations"], 1):
            image, category = annotation["image_id"], annotation["category_id"]
            where = f"annotation {annotation.get('id', number)}"
            if image not in case_of or category not in names:
                raise DataError(f"{path}, {where}: its image_id or category_id is not declared in the file.")
            if case_of[image] < 0:
                continue
            if (label := label_of[category]) is None:
                raise DataError(f"{path}, {where}: {unknown('class', names[category], classes)}")
            x, y, width, height = map(float, annotation["bbox"])
            if not (math.isfinite(x + y + width + height) and width >= 0 and height >= 0):
                raise DataError(f"{path}, {where}: `bbox` must be x, y, width and height, in pixels.")
            yield case_of[image], label, x, y, x + width, y + height, int(annotation.get("iscrowd") or 0)
    except KeyError as error:
        raise DataError(f"{path} is not a COCO annotation file: the key {error} is missing.") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise DataError(
            f"{path} is neither a COCO annotation file nor a YOLO label folder: {error}"
        ) from None


def _without_masks(entry: dict[str, Any]) -> dict[str, Any]:
    entry.pop("segmentation", None)  # Most of a file's size, and never used.
    return entry


def _by_id(path: Path, entries: list[dict[str, Any]], key: str) -> dict[Any, str]:
    values: dict[Any, str] = {}
    for entry in entries:
        if values.setdefault(entry["id"], value := str(entry[key])) != value:
            raise DataError(f"{path}: {values[entry['id']]} and {value} share the id {entry['id']}.")
    return values


def _coco_cases(
    path: Path, entries: list[dict[str, Any]], images: Sequence[str], excluded: Sequence[str]
) -> dict[Any, int]:
    files = _by_id(path, entries, "file_name")
    cases = assign(path, list(files.values()), images, excluded)
    if absent := sorted(set(range(len(images))).difference(cases)):
        raise DataError(
            f"{path} does not list {some((images[at] for at in absent), 200)}. "
            "Add them to its `images`, even if they have no box, or list them under `exclude`."
        )
    if sum(case >= 0 for case in cases) > len(images):
        twice = np.flatnonzero(np.bincount([case for case in cases if case >= 0]) > 1).tolist()
        raise DataError(f"{path} lists {some(images[at] for at in twice)} more than once. Keep one of each.")
    return dict(zip(files, cases, strict=True))
