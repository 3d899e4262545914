"""From one image's masks to its tally, and to a picture of its errors."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.mask_folders import find_masks
from visado.errors import DataError, about_file, some
from visado.images.decoding import read_bytes, read_hashed
from visado.images.masks import read_mask
from visado.images.perturbations import Perturbation, moved
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec
from visado.tasks.segmentation.boundaries import hd95
from visado.tasks.segmentation.tallies import blank_tallies
from visado.tasks.tallier import Packed, Tallier

FULL_LEVEL = 255
PIXELS_AT_ONCE = 2**20
TINTS = {"found": (0, 158, 115), "missed": (86, 180, 233), "false": (255, 0, 255)}
LEGEND = "green is found, blue is missed or taken for another class, magenta is false"


def tally(
    predicted: np.ndarray, true: np.ndarray | None, beside: np.ndarray | None, is_gated: np.ndarray
) -> np.ndarray:
    """In a mask, the number of classes stands for none. In `true` that is void, and is not judged.

    In `beside`, the next number is void: a corner that a rotation brings in.
    """
    none = len(is_gated)
    tallies = blank_tallies(none)
    own = tallies[0]
    own["height"], own["width"] = predicted.shape
    if beside is not None:
        theirs, ours, own["in_both"] = _counts(beside, predicted, none, void=none + 1)
        own["compared"], own["in_either"] = 1, theirs + ours - own["in_both"]
    if true is None:
        own["predicted"] = _counts(predicted, predicted, none, void=none)[0]
        return tallies
    own["true"], own["predicted"], own["hit"] = _counts(true, predicted, none, void=none)
    own["graded_pixels"], is_judged = own["true"].sum(), true != none
    for at in np.flatnonzero(is_gated & (own["true"] > 0) & (own["predicted"] > 0)).tolist():
        own["hd95"][at] = hd95(true == at, (predicted == at) & is_judged)
    return tallies


def _counts(first: np.ndarray, second: np.ndarray, classes: int, void: int) -> np.ndarray:
    """Each class's pixels in the first mask, in the second and in both, where the first is not void."""
    counts, step = np.zeros((3, classes), int), max(PIXELS_AT_ONCE // first.shape[1], 1)
    for top in range(0, len(first), step):
        one, other = first[top : top + step].ravel(), second[top : top + step].ravel()
        differs = one != other  # Usually few pixels, so they are counted and the rest follows.
        own, lost, gained = (
            np.bincount(values, minlength=classes)[:classes]
            for values in (one, one[differs], other[differs & (one != void)])
        )
        counts += [own, own - lost + gained, own - lost]
    return counts


class MaskTallier(Tallier):
    def __init__(self, spec: ModelSpec, dataset: Dataset, cases: Cases) -> None:
        self._classes, self._dataset, self._cases = spec.classes, dataset, cases
        self._is_gated = spec.is_counted

    def stored(self, path: Path, classes: Sequence[str]) -> Callable[[int], Packed]:
        cases, dataset = self._cases, self._dataset
        names = cases.ids
        if dataset.images is not None:
            names = [image.relative_to(dataset.images).as_posix() for image in cases.paths or ()]
        needed, suffix = np.ones(len(cases), bool), dataset.mask_suffix or ""
        files, spare = find_masks(path, names, needed, list(dataset.exclude), suffix, "")
        cases.note("stored predictions for images that are not in the dataset", len(spare))
        return lambda case: _read(files[case], classes)

    def identity(self, case: int) -> list[object]:
        masks = self._cases.masks
        return [masks and masks.digests[case], self._classes, self._is_gated.tolist(), self._dataset.void]

    def tally(
        self, case: int, own: Packed, beside: Packed | None = None, perturbation: Perturbation | None = None
    ) -> np.ndarray:
        predicted, none = self._indexes(own), len(self._classes)

        def in_place(other: Packed | None, void: int) -> np.ndarray | None:
            if other is None:
                return None
            if (mask := self._indexes(other)).shape != predicted.shape:
                sizes = (
                    f"{each.file or 'the image'} has {shape[1]} x {shape[0]} pixels"
                    for each, shape in ((other, mask.shape), (own, predicted.shape))
                )
                raise DataError(f"{', but '.join(sizes)}. Save each mask at the size of its upright image.")
            return mask if perturbation is None else moved(mask, *perturbation, void)

        return tally(predicted, in_place(self._true(case), none), in_place(beside, none + 1), self._is_gated)

    def draw(self, picture: np.ndarray, case: int, own: Packed, with_truth: bool = True) -> str:
        import cv2

        is_gated, predicted = np.append(self._is_gated, False), self._indexes(own)
        packed = self._true(case) if with_truth else None
        true = predicted if packed is None else self._indexes(packed)
        is_true, is_marked = (_looked_up(is_gated.view(np.uint8), mask) > 0 for mask in (true, predicted))
        parts = {
            "found": is_true & (true == predicted),
            "false": is_marked & (true != predicted) & (true != len(self._classes)),
            "missed": is_true & (true != predicted),
        }
        for name, part in parts.items():
            share = cv2.resize(
                part * np.uint8(FULL_LEVEL), picture.shape[1::-1], interpolation=cv2.INTER_AREA
            )
            covered = np.divmod(np.flatnonzero(share), share.shape[1])
            cover = 0.8 * np.sqrt(share[covered][:, None] / FULL_LEVEL)  # The root keeps a speck visible.
            picture[covered] = picture[covered] * (1 - cover) + cover * TINTS[name]
        return "green is what the model marks" if packed is None else LEGEND

    def true_areas(self, case: int) -> np.ndarray:
        none = len(self._classes)
        if (packed := self._true(case)) is None:
            return np.zeros(none, int)
        return _counts(mask := self._indexes(packed), mask, none, void=none)[0]

    def _true(self, case: int) -> Packed | None:
        if (masks := self._cases.masks) is None or (path := masks.paths[case]) is None:
            return None
        with about_file(path):
            data, digest = read_hashed(path)
        if digest != masks.digests[case]:
            raise DataError(f"{path} was replaced during the run; run again")
        return Packed(data, self._classes, path)

    def _indexes(self, packed: Packed) -> np.ndarray:
        """By the candidate's classes."""
        none = len(self._classes)
        with about_file(packed.file or "its mask"):
            values = read_mask(packed.data)
        meant = dict(enumerate(map(self._classes.index, packed.classes)))
        if packed.file and len(meant) == 2 and not (values == 1).any():
            meant[FULL_LEVEL] = meant[1]
        if (void := self._dataset.void if packed.file else len(packed.classes)) is not None:
            meant[void] = none
        unknown = none + 1
        table = np.full(np.iinfo(values.dtype).max + 1, unknown, np.min_scalar_type(unknown))
        for value in filter(range(len(table)).__contains__, meant):
            table[value] = meant[value]
        if (indexes := _looked_up(table, values)).max() == unknown:
            raise DataError(
                f"{packed.file}: {_strange(np.unique(values[indexes == unknown]), packed.classes)}"
            )
        return indexes


def _looked_up(table: np.ndarray, values: np.ndarray) -> np.ndarray:
    import cv2

    if values.dtype == table.dtype == np.uint8:  # Ten times as fast as NumPy.
        return cv2.LUT(values, np.resize(table, 256))
    return table[values]


def _read(path: Path | None, classes: Sequence[str]) -> Packed:
    assert path is not None
    with about_file(path):
        return Packed(read_bytes(path), classes, path)


def _strange(values: np.ndarray, classes: Sequence[str]) -> str:
    said = f"it holds {some(values.tolist())}, but the classes are 0 to {len(classes) - 1}. "
    if len(values) == 1:
        return f"{said}If such pixels are not to be judged, set void = {values[0]} on the dataset."
    return (
        f"{said}Save class indexes, and resize masks by the nearest pixel. "
        "Instance masks, with a value for each object, are not supported."
    )
