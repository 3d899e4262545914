"""From whichever format `boxes` names to the true boxes, in the model's classes."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from visado.datasets.boxes.annotations import Annotations, ImagesToBox
from visado.datasets.boxes.coco import read_coco
from visado.datasets.boxes.sizes import check_sizes
from visado.datasets.boxes.table import read_box_table
from visado.datasets.boxes.voc import read_voc
from visado.datasets.boxes.yolo import read_yolo
from visado.datasets.cases import Cases, CocoIds, TrueBoxes
from visado.datasets.files import list_files
from visado.datasets.listing import Listing
from visado.datasets.meanings import ClassMap
from visado.errors import DataError
from visado.plan.dataset_spec import Dataset

_FORMATS = "Give a COCO file, a table, or a folder of YOLO or Pascal VOC files."
_NOT_READ = {
    ".xml": "one XML file, such as CVAT's",
    ".yaml": "a data.yaml, which belongs under `data`",
    ".yml": "a data.yaml, which belongs under `data`",
}


def read_boxes(
    name: str, dataset: Dataset, listing: Listing, cases: Cases, classes: Sequence[str]
) -> TrueBoxes:
    assert dataset.boxes is not None
    if not classes:
        raise DataError(f"{dataset.boxes}: boxes need the model's `classes`.")
    images, by_name = ImagesToBox(listing, dataset.images), ClassMap(name, classes, dataset.label_map)
    annotations = _read(dataset, images, classes)
    listed: np.ndarray = np.fromiter(_rows(annotations, by_name), np.dtype((np.float64, 7)))
    table = listed[np.sort(np.unique(listed, axis=0, return_index=True)[1])]
    table = table[np.argsort(table[:, 0], kind="stable")]
    case, label, corners = table[:, 0].astype(np.int32), table[:, 1].astype(np.int32), table[:, 2:6].copy()
    if not annotations.relative and (corners % 1).any() and corners.max() < 2:
        raise DataError(f"{dataset.boxes}: the boxes seem to be fractions of the image. Give them in pixels.")
    coco = None
    if annotations.coco_images is not None and annotations.coco_classes is not None:
        labels = {key: by_name.position(own) for key, own in annotations.coco_classes.items()}
        coco = CocoIds(annotations.coco_images, labels, dataset.complete_results)
    boxes = TrueBoxes(case, label, corners, table[:, 6].astype(bool), annotations.relative, coco)
    check_sizes(dataset.boxes, annotations.sizes, boxes, cases)
    cases.note("repeated boxes, counted once", len(listed) - len(table))
    cases.note("crowd or difficult boxes, which need not be found", int(boxes.crowd.sum()))
    cases.note("images with annotations that are not in the dataset", images.unused)
    cases.note("images without a box", len(cases) - len(np.unique(case)))
    return boxes


def _read(dataset: Dataset, images: ImagesToBox, classes: Sequence[str]) -> Annotations:
    path = dataset.boxes
    assert path is not None
    files = list_files(path) if path.is_dir() else []
    texts, xmls, jsons = ([x for x in files if x.lower().endswith(end)] for end in (".txt", ".xml", ".json"))
    if texts and len(texts) >= len(xmls):
        return read_yolo(dataset, texts, images, classes)
    if dataset.box_classes or dataset.box_points:
        raise DataError(f"{path} holds no YOLO labels, which `box_classes` and `box_points` are for.")
    if xmls:
        return read_voc(path, xmls, images)
    if path.is_dir():
        seems = f", but JSON files such as {jsons[0]}" if jsons else ""
        raise DataError(f"{path} holds no .txt or .xml file{seems}. {_FORMATS}")
    if other := _NOT_READ.get(path.suffix.lower()):
        raise DataError(f"{path} seems to be {other}. {_FORMATS}")
    return (
        read_coco(path, images) if path.suffix.lower() == ".json" else read_box_table(path, images, classes)
    )


def _rows(annotations: Annotations, by_name: ClassMap) -> Iterator[tuple[float, ...]]:
    position = cache(by_name.position)
    for box in annotations.boxes:
        if (label := position(box.name)) is None:
            raise DataError(
                f"{box.where}: {by_name.classes.why_not('class', box.name)}\n"
                "If the model calls it otherwise, give its class in `label_map`."
            )
        x1, y1, x2, y2 = box.corners
        if not math.isfinite(x1 + y1 + x2 + y2):
            raise DataError(f"{box.where}: a coordinate is empty or not a number.")
        if x2 < x1 or y2 < y1:
            raise DataError(f"{box.where}: the box has a negative width or height.")
        yield box.case, label, x1, y1, x2, y2, box.crowd
