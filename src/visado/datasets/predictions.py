"""Stored predictions, long or wide. A fault in them is an error, never a healthy image."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.columns import LargeTable, Texts
from visado.datasets.files import assign
from visado.datasets.listing import check_header
from visado.datasets.spelling import Vocabulary, as_number, fold_header
from visado.datasets.tables import Table, at_rows
from visado.errors import DataError, some, unknown
from visado.plan.schema import ModelSpec
from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.detection.detections import Detections
from visado.tasks.outputs import Outputs

BOX = ("x1", "y1", "x2", "y2")
SIZE = ("img_w", "img_h")
NO_DETECTION = -1
_UNKNOWN = -2
_SUM_TOLERANCE = 0.02  # Probabilities saved with two decimals miss 1 by about this much.
_LONE_SCORE = ("score", "logit", "probability")  # As from a model, it speaks for the second of two classes.
_ID_HEADER = re.compile(r"(image|img|file)?_?(id|name|path)?(_?code)?")


@dataclass(frozen=True)
class _Rows:
    """The rows of a file, each with its case: -1 for an image that the dataset does not have."""

    path: Path
    lines: np.ndarray
    case: np.ndarray
    texts: list[Texts]
    numbers: np.ndarray

    def refuse(self, faulty: np.ndarray, fault: str) -> None:
        if len(lines := self.lines[faulty & (self.case >= 0)]):
            raise _fault(self.path, lines, fault)


def read_predictions(path: Path, cases: Cases, model: ModelSpec, excluded: Collection[str] = ()) -> Outputs:
    """The rows of `excluded` ids, and of any other image that `cases` lack, are ignored."""
    if not model.classes:
        raise DataError(f"{path}: stored predictions need the model's `classes`.")
    wanted = model.classes if model.is_classifier else model.findings
    names = set(map(fold_header, wanted))

    def is_header(cells: list[str]) -> bool:
        return _is_long(cells) or names <= set(map(fold_header, cells))

    table = LargeTable(path, is_header)
    head = table.head
    if _is_long(head.header):
        class_at = head.column("class" if head.find("class") is not None else "class_idx")
        extras = [] if model.is_classifier else [*_all_or_none(head, BOX), *_all_or_none(head, SIZE)]
        rows = _read(table, [class_at], [head.column(name) for name in ("score", *extras)], cases, excluded)
        label = _classes(rows, model, by_index=fold_header(head.header[class_at]) == "class_idx")
        if model.is_classifier:
            return _probabilities(path, _spread(rows, label, cases, model), _first_lines(rows), model)
        return _long(rows, label, extras, len(cases), model)

    columns = _class_columns(head, model, wanted)
    rows = _read(table, [], list(columns.values()), cases, excluded)
    rows.refuse(
        _repeated(rows.case), "an image has more than one row. A table with a column per class has one."
    )
    listed = np.flatnonzero(rows.case >= 0)
    order = listed[np.argsort(rows.case[listed])]
    if model.is_classifier:
        return _probabilities(path, rows.numbers[order], rows.lines[order], model)
    _check_scores(rows, rows.numbers, rows.case >= 0)
    scores = rows.numbers[order]
    case, column = np.nonzero((scores >= model.min_score) & (scores > 0))
    label = np.array(list(columns), np.int32)[column]
    return Detections(len(cases), case.astype(np.int32), label, scores[case, column], top_only=True)


def _fault(path: Path, lines: np.ndarray, fault: str) -> DataError:
    where = at_rows(lines) if len(lines) <= 10 else f"{at_rows(lines[:10])} and {len(lines) - 10} more"
    return DataError(f"{path}, {where}: {fault}")


def _is_long(header: list[str]) -> bool:
    names = set(map(fold_header, header))
    return "score" in names and not names.isdisjoint(("class", "class_idx"))


def _all_or_none(head: Table, names: Sequence[str]) -> Sequence[str]:
    absent = [name for name in names if head.find(name) is None]
    if 0 < len(absent) < len(names):
        raise DataError(f"{head.path} lacks the column {some(absent)}: give all of {some(names)}, or none.")
    return () if absent else names


def _class_columns(head: Table, model: ModelSpec, wanted: Sequence[str]) -> dict[int, int]:
    """Each class that a wide table has, to its column."""
    if model.is_classifier and len(model.classes) == len(used := head.used()) == 2:
        # Beside any other column, a lone score could be one of two logits, or the winner's confidence.
        names = (fold_header(model.classes[1]), *_LONE_SCORE)
        if fold_header(head.name(used[1])) in names:
            return {1: used[1]}
    found = {name: head.find(name) for name in model.classes}
    if absent := [name for name in wanted if found[name] is None]:
        raise DataError(
            f"{head.path} needs the columns `class` and `score`, or one column for each class. "
            f"It lacks {some(absent)}, and has {some(map(head.name, head.used()), 30)}."
        )
    return {label: at for label, at in enumerate(found.values()) if at is not None}


def _id_column(head: Table, others: Sequence[int]) -> int:
    first, *rest = head.used()
    if first in others:
        raise DataError(f"{head.path}: the first column must hold the image id, not {head.name(first)!r}.")
    is_id = rest[0] not in others and _ID_HEADER.fullmatch(fold_header(head.name(rest[0])))
    return rest[0] if is_id and head.counts_rows(first) else first


def _read(
    table: LargeTable, texts: list[int], numbers: list[int], cases: Cases, excluded: Collection[str]
) -> _Rows:
    path = table.head.path
    columns = table.read([_id_column(table.head, texts + numbers), *texts], numbers)
    ids, *others = columns.texts
    if not ids.codes.all():
        raise _fault(path, columns.lines[ids.codes == 0], "the id is empty. Every row needs one.")
    # Joined files repeat their own header among the ids.
    check_header(cases.id_header, (name for name in ids.values if name not in table.head.header), path)
    case_of = np.array([-1, *assign(path, ids.values[1:], cases.ids, list(excluded))], np.int32)
    if len(absent := np.setdiff1d(np.arange(len(cases)), case_of)):
        sample = f"Its first column has ids like {ids.values[1]}. " if len(ids.values) > 1 else ""
        none = "class -1" if texts else "scores of 0"
        raise DataError(
            f"{path} has no row for {len(absent)} of the {len(cases)} images: "
            f"{some((cases.ids[at] for at in absent), 200)}. "
            f"{sample}An image with no detection needs a row too, with {none}."
        )
    return _Rows(path, columns.lines, case_of[ids.codes], others, columns.numbers)


def _repeated(keys: np.ndarray) -> np.ndarray:
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[inverse] > 1


def _classes(rows: _Rows, model: ModelSpec, by_index: bool) -> np.ndarray:
    known = Vocabulary(model.classes, indexed=True)

    def position(text: str) -> int:
        number = as_number(text)
        if by_index and number is not None and number.is_integer() and 0 <= number < len(model.classes):
            return int(number)
        if not (by_index and number is not None) and (found := known.position(text)) is not None:
            return found
        return NO_DETECTION if number == -1 and not model.is_classifier else _UNKNOWN

    (column,) = rows.texts
    rows.refuse(column.codes == 0, "the class is empty, or the row is truncated. Use -1 for no detection.")
    label = np.array([position(text) for text in column.values], np.int32)[column.codes]
    if len(strange := column.codes[(label == _UNKNOWN) & (rows.case >= 0)]):
        rows.refuse(column.codes == strange[0], unknown("class", column.values[strange[0]], model.classes))
    return label


def _check_scores(rows: _Rows, scores: np.ndarray, counted: np.ndarray) -> None:
    missing = "a score is empty or not a number, or the row is truncated. Write the predictions again."
    rows.refuse(counted & np.isnan(scores).any(axis=1), missing)
    outside = (
        "a score is outside 0 to 1. Save fractions; for a classifier's logits, set the model's `output`."
    )
    rows.refuse(counted & ((scores < 0) | (scores > 1)).any(axis=1), outside)


def _long(rows: _Rows, label: np.ndarray, extras: Sequence[str], cases: int, model: ModelSpec) -> Detections:
    detected = (label != NO_DETECTION) & (rows.case >= 0)
    score = rows.numbers[:, 0]
    _check_scores(rows, rows.numbers[:, :1], detected)
    kept = np.flatnonzero(detected & (score >= model.min_score))
    kept = kept[np.argsort(rows.case[kept], kind="stable")]
    box = _boxes(rows, detected)[kept] if BOX[0] in extras else None
    sizes = _sizes(rows, detected, cases) if SIZE[0] in extras else None
    return Detections(cases, rows.case[kept], label[kept], score[kept], box, sizes)


def _boxes(rows: _Rows, detected: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        box = rows.numbers[:, 1:5].astype(np.float32)
    missing = "a corner of the box is empty or not a plain number, or the row is truncated."
    rows.refuse(detected & ~np.isfinite(box).all(axis=1), missing)
    inverted = "the box is inverted. x1,y1 is its top left corner and x2,y2 its bottom right, not its size."
    rows.refuse(detected & (box[:, 2:] < box[:, :2]).any(axis=1), inverted)
    if box.max(where=detected[:, None], initial=0) <= 1 and (box[detected] % 1).any():
        raise DataError(
            f"{rows.path}: every box lies within 0 to 1. Give x1,y1,x2,y2 in the image's own pixels."
        )
    return box


def _sizes(rows: _Rows, detected: np.ndarray, cases: int) -> np.ndarray | None:
    """None if an image with no detection leaves its size out."""
    size = rows.numbers[:, -2:]
    given = ((size >= 1) & (size < 2**31) & (np.floor(size) == size)).all(axis=1) & (rows.case >= 0)
    rows.refuse(detected & ~given, "img_w or img_h is not a whole number of pixels, or the row is truncated.")
    sizes = np.zeros((cases, 2), np.int32)
    for side in (0, 1):
        sizes[rows.case[given], side] = size[given, side]
        differing = rows.case[given & (sizes[rows.case, side] != size[:, side])]
        rows.refuse(np.isin(rows.case, differing), "img_w or img_h differs between the rows of one image.")
    return sizes if sizes.all() else None


def _first_lines(rows: _Rows) -> np.ndarray:
    case, first = np.unique(rows.case, return_index=True)
    return rows.lines[first[case >= 0]]


def _spread(rows: _Rows, label: np.ndarray, cases: Cases, model: ModelSpec) -> np.ndarray:
    """A classifier's long table as cases by classes."""
    classes = len(model.classes)
    listed = rows.case >= 0
    cell = np.where(listed, rows.case.astype(np.int64) * classes + label, -1)
    rows.refuse(_repeated(cell), "an image has two scores for one class.")
    short = np.bincount(rows.case[listed], minlength=len(cases)) < classes
    rows.refuse(
        short[rows.case], f"a classifier needs a score for each of its {classes} classes on every image."
    )
    rows.refuse(
        ~np.isfinite(rows.numbers[:, 0]), "a score is empty or not a number, or the row is truncated."
    )
    values = np.empty(len(cases) * classes)
    values[cell[listed]] = rows.numbers[listed, 0]
    return values.reshape(-1, classes)


def _with_first_class(path: Path, second: np.ndarray, model: ModelSpec) -> np.ndarray:
    if model.output == "probabilities":
        return np.hstack([1 - second, second])
    if ((second >= 0) & (second <= 1)).all():
        raise DataError(
            f'{path}: every score is within 0 to 1, so these are not logits. Set output = "probabilities".'
        )
    return np.hstack([np.zeros_like(second), second])


def _probabilities(path: Path, values: np.ndarray, lines: np.ndarray, model: ModelSpec) -> Probabilities:
    if not (finite := np.isfinite(values).all(axis=1)).all():
        raise _fault(
            path, lines[~finite], "a score is empty or not a finite number, or the row is truncated."
        )
    if values.shape[1] == 1:
        values = _with_first_class(path, values, model)
    total = values.sum(axis=1, keepdims=True)
    proper = ((values >= 0) & (values <= 1)).all(axis=1) & (np.abs(total[:, 0] - 1) <= _SUM_TOLERANCE + 1e-9)
    if model.output == "logits":
        if proper.all():
            raise DataError(
                f'{path}: every row sums to 1, so these are not logits. Set output = "probabilities".'
            )
        powers = np.exp(values - values.max(axis=1, keepdims=True))
        return Probabilities(powers / powers.sum(axis=1, keepdims=True))
    if not proper.all():
        fault = 'the scores are not probabilities that sum to 1. If they are logits, set output = "logits".'
        raise _fault(path, lines[~proper], fault)
    # Only rounded rows are scaled: the others keep their exact values.
    return Probabilities(values / np.where(np.abs(total - 1) > 1e-6, total, 1))
