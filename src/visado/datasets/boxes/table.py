"""A table with a row for each box."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from visado.datasets.boxes.annotations import Annotations, Box, ImagesToBox
from visado.datasets.sheets import Sheet
from visado.datasets.spelling import fold
from visado.errors import DataError, some

# Headers are compared without their punctuation. Each tuple is in the order of preference.
_LAYOUTS = {
    "corners": ("xmin ymin xmax ymax", "x1 y1 x2 y2", "left top right bottom"),
    "centre": ("cx cy", "xc yc", "xcenter ycenter", "xcentre ycentre", "centerx centery"),
    "corner": ("x y", "xmin ymin", "left top"),
}
_EXTENTS = ("w h", "width height")
_SIZES = ("imgw imgh", "imagewidth imageheight", "imgwidth imgheight", "width height")
_CLASSES = ("classname", "labelname", "categoryname", "findinglabel", "class", "label", "category")
_IDS = ("filename", "imageid", "imagename", "imagepath", "image", "imageindex", "file", "path")
_SCORES = ("score", "conf")


def read_box_table(path: Path, images: ImagesToBox, classes: Sequence[str]) -> Annotations:
    sheet = Sheet(path, lambda cells: _layout(_keys(cells)) is not None)
    keys = _keys(sheet.header)
    has = f"It has: {some(map(sheet.name, sheet.used()), 30)}"
    if (layout := _layout(keys)) is None:
        raise DataError(
            f"{path} is not a table of boxes: it needs the columns xmin, ymin, xmax and ymax, or x, y, w and "
            f"h, or cx, cy, w and h. {has}"
        )
    if _first(keys, _SCORES):
        raise DataError(f"{path} has scores, so it seems to hold predictions. Give it as `predictions`.")
    kind, columns = layout
    class_at = _first(keys, _CLASSES)
    if not class_at and len(classes) > 1:
        raise DataError(f"{path} needs a column `class` or `label` with the class of each box. {has}")
    id_at = _first(keys, _IDS) or [next(at for at in sheet.used() if not sheet.counts_rows(at))]
    size_at = _first({key: at for key, at in keys.items() if at not in columns}, _SIZES)
    read = sheet.read([*id_at, *class_at, *columns], [*columns, *size_at])
    ids, numbers = read.texts[0], read.numbers
    if len(nameless := read.lines[ids.codes == 0]):
        raise DataError(f"{path}, row {nameless[0]}: the id is empty. Every row needs one.")
    fix = "add a row with empty coordinates"
    cases = np.array([-1, *images.match(path, ids.values[1:], fix)])[ids.codes].tolist()
    corners = numbers[:, :4].copy()
    if kind == "centre":
        corners[:, :2] -= corners[:, 2:] / 2
    if kind != "corners":
        corners[:, 2:] += corners[:, :2]
    is_box = np.any([column.codes for column in read.texts[-4:]], axis=0)
    names = read.texts[1]
    boxes = [
        Box(
            case,
            names.values[names.codes[at]] if class_at else classes[0],
            corners[at],
            f"{path}, row {line}",
        )
        for at, (case, line) in enumerate(zip(cases, read.lines.tolist(), strict=True))
        if case >= 0 and is_box[at]
    ]
    declared = zip(cases, numbers[:, 4:].tolist(), strict=True) if size_at else ()
    sizes = {case: (width, height) for case, (width, height) in declared if case >= 0}
    return Annotations(boxes, relative=bool((numbers[is_box, :4] <= 1).all()), sizes=sizes)


def _keys(header: Sequence[str]) -> dict[str, int]:
    """`Bbox [x` and `bbox_x` are both `x`."""
    return {re.sub(r"^b?box|[\W_]", "", fold(name)): at for at, name in enumerate(header)}


def _first(keys: dict[str, int], choices: Sequence[str]) -> list[int]:
    """The columns of the first choice that is whole."""
    whole = (names for names in map(str.split, choices) if keys.keys() >= set(names))
    return [keys[name] for name in next(whole, [])]


def _layout(keys: dict[str, int]) -> tuple[str, list[int]] | None:
    for kind, choices in _LAYOUTS.items():
        columns = _first(keys, choices) + ([] if kind == "corners" else _first(keys, _EXTENTS))
        if len(columns) == 4:
            return kind, columns
    return None
