"""A folder of YOLO labels: a text file for each image, with a line for each box."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from visado.datasets.boxes.annotations import MAX_FILE_MB, Annotations, Box, ImagesToBox
from visado.datasets.spelling import as_number, fold
from visado.datasets.text_files import open_text
from visado.errors import DataError
from visado.plan.class_names import UNUSED, read_names, shared_name
from visado.plan.dataset_spec import Dataset

_OVERHANG = 0.05  # Labelling tools let a box reach a little past the image's edge.
_NEARLY_ALL = 0.8
_NOT_LABELS = frozenset({"classes", "labels", "train", "val", "valid", "test", "license", "readme"})
_PLACEHOLDERS = frozenset({fold(UNUSED), "__background__", "no-object"})


class _Line(NamedTuple):
    case: int
    where: str
    label: int
    values: list[float]


def read_yolo(
    dataset: Dataset, files: Sequence[str], images: ImagesToBox, classes: Sequence[str]
) -> Annotations:
    """`files` lie in the folder of `boxes`, and `classes` are the model's."""
    folder = dataset.boxes
    assert folder is not None
    stems = {Path(image).stem for image in images.files}
    files = [
        x for x in files if Path(x).stem in stems or Path(x).name.lower().split(".")[0] not in _NOT_LABELS
    ]
    cases = images.match(folder, [name[: -len(".txt")] for name in files], "add an empty .txt file")
    lines = [
        x for name, case in zip(files, cases, strict=True) if case >= 0 for x in _lines(folder / name, case)
    ]
    names = dataset.box_classes or _names_beside(folder)
    long = [line for line in lines if len(line.values) > 4]
    has_keypoints = dataset.box_points == "keypoints" if dataset.box_points else _are_keypoints(long)
    boxes = (Box(x.case, _name(x, names, classes), _corners(x, has_keypoints), x.where) for x in lines)
    return Annotations(boxes, relative=True)


def _lines(path: Path, case: int) -> Iterator[_Line]:
    with open_text(path, MAX_FILE_MB) as text:
        for number, line in enumerate(text, 1):
            if not (fields := line.split()):
                continue
            where = f"{path}, line {number}"
            label, *values = [x for field in fields if (x := as_number(field)) is not None] or [-1.0]
            if len(values) == 5:
                raise DataError(f"{where}: expected no score after the box. These seem to be predictions.")
            if len(values) + 1 != len(fields) or len(values) < 4 or label < 0 or not label.is_integer():
                raise DataError(
                    f"{where}: expected `class x y width height`, or a class and the points of a polygon."
                )
            yield _Line(case, where, int(label), values)


def _names_beside(folder: Path) -> list[str]:
    """What the labelling tool calls the classes, if it left its list where it usually does."""
    above = folder.absolute().parents
    usual = [folder / "classes.txt", *(x / name for x in above[:1] for name in ("classes.txt", "obj.names"))]
    usual += [x / name for x in above[:2] for name in ("data.yaml", "dataset.yaml")]
    try:
        return next((read_names(path) for path in usual if path.is_file()), [])
    except ValueError as error:
        raise DataError(f"{error}. Or name the classes of the boxes with `box_classes`.") from None


def _name(line: _Line, names: Sequence[str], classes: Sequence[str]) -> str:
    own, whose = (names, "dataset's") if names else (classes, "model's")
    if line.label >= len(own):
        raise DataError(
            f"{line.where}: class {line.label} is not one of the {whose}, which are 0 to {len(own) - 1}."
        )
    if not names and fold(shared_name(own[line.label])) in _PLACEHOLDERS:
        raise DataError(
            f"{line.where}: the model has no class at position {line.label}, so the labels are numbered "
            "otherwise. List their names, in their order, under `box_classes`."
        )
    return own[line.label]


def _are_keypoints(lines: list[_Line]) -> bool:
    """Whether long lines hold a box and its keypoints. Without visibility flags they look like polygons."""
    if len({len(line.values) for line in lines}) != 1:
        return False
    values = np.array([line.values for line in lines])
    box, rest = values[:, :4], values[:, 4:]
    if rest.shape[1] % 3 == 0 and np.isin(rest[:, 2::3], (0, 1, 2)).all():
        return True
    if rest.shape[1] % 2:
        return False
    points = rest.reshape(len(rest), -1, 2)
    within = (np.abs(points - box[:, None, :2]) <= box[:, None, 2:] / 2).all(axis=2) | ~points.any(axis=2)
    in_image = (np.abs(box[:, :2] - 0.5) + box[:, 2:] / 2 <= 0.5 + _OVERHANG).all(axis=1)
    if (in_image & (within.mean(axis=1) >= 0.5)).mean() >= _NEARLY_ALL:
        raise DataError(
            f"{lines[0].where}: this could be a box and its keypoints, or a polygon. "
            'Say which with box_points = "keypoints" or "polygon".'
        )
    return False


def _corners(line: _Line, has_keypoints: bool) -> tuple[float, float, float, float]:
    values = line.values[:4] if has_keypoints else line.values
    if len(values) % 2:
        raise DataError(
            f'{line.where}: expected pairs of x and y. After a box, set box_points = "keypoints".'
        )
    if min(values) < -_OVERHANG or max(values) > 1 + _OVERHANG:
        raise DataError(f"{line.where}: coordinates must be fractions of the image's size, from 0 to 1.")
    if len(values) > 4:
        return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    x, y, width, height = values
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
