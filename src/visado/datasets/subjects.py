"""Which images show one subject: groups from an id or a DICOM tag, and signs of groups that a plan lacks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.files import list_files, split_suffix
from visado.datasets.ids import id_key
from visado.datasets.sheets import Sheet, naming
from visado.datasets.spelling import fold
from visado.errors import DataError, some
from visado.plan.dataset_spec import Dataset

DICOM_SUFFIXES = ("", ".dcm", ".dicom")
_NUMBER = "(id|uid|no|nr|num|number|code|key)"
_SUBJECT_COLUMN = re.compile(
    rf"(anon|anonymous|dicom)?(patient|subject|participant|individual|donor|mrn|pid)({_NUMBER}|name)?"
    rf"|(pat|pt|subj|person|animal|case|study|exam|visit|series|lesion|slide|specimen|video|group){_NUMBER}"
)
_SIDE = re.compile(r"(?<![a-z])(left|right|l|r|lt|rt|le|re|od|os)(?![a-z])")


def with_groups(name: str, dataset: Dataset, cases: Cases) -> Cases:
    """The cases with the groups that `group_pattern` or `group_dicom` gives them."""
    if dataset.group_pattern is not None:
        groups, fault = (
            groups_in_ids(dataset.group_pattern, cases.ids),
            "group_pattern finds nothing in the id",
        )
    elif dataset.group_dicom is not None:
        groups = _dicom_values(cases.paths or [], dataset.group_dicom)
        fault = f"group_dicom finds no DICOM tag {dataset.group_dicom} in"
    else:
        return cases
    if lacking := [image for image, group in zip(cases.ids, groups, strict=True) if not group]:
        raise DataError(f"datasets.{name}.{fault} {some(lacking)}. Correct the key, or `exclude` the images.")
    return replace(cases, groups=np.array(groups))


def groups_outside_table(dataset: Dataset, ids: Sequence[str]) -> list[str]:
    """Those of every listed image, excluded ones too, in no particular order."""
    if dataset.group_dicom is not None and dataset.images is not None:
        return _dicom_values(
            [dataset.images / name for name in list_files(dataset.images)], dataset.group_dicom
        )
    return [] if dataset.group_pattern is None else groups_in_ids(dataset.group_pattern, ids)


def groups_in_ids(pattern: str, ids: Sequence[str]) -> list[str]:
    """What the pattern's parentheses hold, or all that it matches. Empty where it does not match."""
    matches = map(re.compile(pattern).search, map(id_key, ids))
    return [
        fold("".join(match.groups("")) if match.re.groups else match[0]) if match else "" for match in matches
    ]


def signs_of_subjects(dataset: Dataset, cases: Cases) -> Iterator[str]:
    """Each names no image or subject, since the report prints it."""
    if dataset.labels is not None:
        yield from _repeating_columns(dataset.labels, dataset, cases)
    if paired := _with_both_sides(cases.ids):
        yield f"{paired} ids differ from another only in left and right"
    if repeated := _repeated(_dicom_values(cases.paths or [], "PatientID")):
        yield f"{repeated} DICOM files share a PatientID with another"


def _repeating_columns(path: Path, dataset: Dataset, cases: Cases) -> Iterator[str]:
    named = [name for name in (dataset.id, dataset.label) if name]
    table = Sheet(path, naming(named))
    for at, header in enumerate(table.header):
        if _SUBJECT_COLUMN.fullmatch(re.sub(r"[\W_]", "", header.casefold())):
            judged = np.array(table.values(at), object)[np.isin(table.whole.lines, cases.rows)]
            if repeated := _repeated(list(map(fold, judged))):
                yield f"{repeated} images share a value of the column {header!r} with another"


def _repeated(values: Sequence[str]) -> int:
    return sum(count for value, count in Counter(values).items() if value and count > 1)


def _with_both_sides(ids: Sequence[str]) -> int:
    by_rest = defaultdict(set)
    for image in ids:
        stem = split_suffix(id_key(image))[0].casefold()
        if _SIDE.search(file := stem.rpartition("/")[2]):  # Two eyes may lie in two class folders.
            by_rest[_SIDE.sub("/", file)].add(file)
        elif _SIDE.search(stem):
            by_rest[_SIDE.sub("/", stem)].add(stem)
    return sum(len(sides) for sides in by_rest.values() if len(sides) > 1)


def _dicom_values(paths: Sequence[Path], keyword: str) -> list[str]:
    """Empty for a file that is not DICOM, or lacks the tag."""
    return [
        _dicom_value(path, keyword) if split_suffix(path.name)[1] in DICOM_SUFFIXES else "" for path in paths
    ]


def _dicom_value(path: Path, keyword: str) -> str:
    try:
        from pydicom import dcmread

        return fold(str(dcmread(path, stop_before_pixels=True, specific_tags=[keyword]).get(keyword) or ""))
    except Exception:  # Decoding the image says what is wrong: a damaged file, or the extra that is missing.
        return ""
