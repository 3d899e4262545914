"""A folder of Pascal VOC files: one in XML for each image, named like it."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from visado.datasets.boxes.annotations import MAX_FILE_MB, Annotations, Box, ImagesToBox
from visado.datasets.spelling import as_answer, as_number
from visado.datasets.text_files import check_size
from visado.errors import DataError
from visado.plan.model_spec import NOT_SUPPORTED

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(folder: Path, files: Sequence[str], images: ImagesToBox) -> Annotations:
    """The `filename` within a file is not used: tools leave it as it was when images are renamed."""
    cases = images.match(folder, [name[: -len(".xml")] for name in files], "add a file with no <object>")
    boxes, sizes = [], {}
    for name, case in zip(files, cases, strict=True):
        if case < 0:
            continue
        root = _parse(folder / name)
        width, height = (as_number(root.findtext(f"size/{side}", "")) for side in ("width", "height"))
        if width and height:
            sizes[case] = width, height
        for number, element in enumerate(root.findall("object"), 1):
            where = f"{folder / name}, object {number}"
            corners = [
                x for tag in _CORNERS if (x := as_number(element.findtext(f"bndbox/{tag}", ""))) is not None
            ]
            if len(corners) < len(_CORNERS):
                raise DataError(
                    f"{where}: it needs a <bndbox> with the numbers {', '.join(_CORNERS)}. {NOT_SUPPORTED}"
                )
            is_difficult = bool(as_answer(element.findtext("difficult", "")))
            boxes.append(Box(case, element.findtext("name", ""), corners, where, is_difficult))
    return Annotations(boxes, sizes=sizes)


def _parse(path: Path) -> ElementTree.Element:
    try:
        check_size(path, path.stat().st_size, MAX_FILE_MB)
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, OSError, ValueError, LookupError) as error:
        raise DataError(f"{path} cannot be read as XML: {error}.") from None
    if root.tag != "annotation":
        raise DataError(f"{path} is not a Pascal VOC file: it starts with <{root.tag}>, not <annotation>.")
    return root
