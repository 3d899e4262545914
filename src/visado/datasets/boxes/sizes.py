"""Boxes in pixels are right only on an image of the size that they were drawn on."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from visado.datasets.cases import Cases, TrueBoxes
from visado.errors import DataError, some

_ORIENTATION = 0x0112
_QUARTER_TURNS = (5, 6, 7, 8)
_SLACK = 1.02  # Labelling tools let a box reach a little past the image's edge.


def check_sizes(
    source: Path, declared: Mapping[int, tuple[float, float]], boxes: TrueBoxes, cases: Cases
) -> None:
    if cases.paths is None or boxes.relative:
        return
    reach = np.zeros((len(cases), 2))
    np.maximum.at(reach, boxes.case, boxes.box[:, 2:])
    faults, swapped = [], 0
    for case, (width, height) in declared.items():
        if not (width > 0 and height > 0) or (shown := _upright_size(cases.paths[case])) is None:
            continue
        size, is_turned = shown
        if (width, height) == size:
            continue
        # Some tools declare the size as it is stored, and draw on the photo as it is shown.
        if is_turned and (height, width) == size and (reach[case] <= np.multiply(size, _SLACK)).all():
            swapped += 1
        else:
            faults.append(f"{cases.ids[case]} as {width:g} x {height:g}, but it is {size[0]} x {size[1]}")
    if faults:
        raise DataError(
            f"{source} gives another size than the file has for {len(faults)} of the images: "
            f"{some(faults, 5)}. Their boxes would be misplaced. Use the images that were annotated, or "
            "resize and turn the boxes with them."
        )
    cases.note("photos with an EXIF turn whose declared width and height are swapped", swapped)


def _upright_size(path: Path) -> tuple[tuple[int, int], bool] | None:
    """From the header, with whether EXIF turns it. None leaves a bad file to the decoder."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            # To look for EXIF after a PNG's pixels, Pillow would decode them.
            has_exif = image.format != "PNG" or "exif" in image.info
            is_turned = has_exif and image.getexif().get(_ORIENTATION) in _QUARTER_TURNS
            width, height = image.size  # A TIFF's is upright already.
            return ((height, width) if is_turned and image.format != "TIFF" else (width, height)), is_turned
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
