import json

import numpy as np
import pytest

from visado.datasets.reading import read_cases
from visado.errors import DataError
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec

MODEL = ModelSpec(classes=["disc", "exudate", "bleed"], ignore=["disc"])


@pytest.fixture
def images(tmp_path):
    (tmp_path / "images/day 1").mkdir(parents=True)
    for name in ("a.1.png", "b.jpg", "day 1/c.png"):
        (tmp_path / "images" / name).touch()
    return tmp_path / "images"


def yolo(images, files, **keys):
    folder = images.parent / "labels"
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return read_cases("d", Dataset(images=images, boxes=folder, **keys), MODEL)


def coco(images, change=lambda document: None):
    names = {9: "day 1\\c.png", 5: "a.1.png", 7: "b.jpg", 8: "other.png"}
    document = {
        "images": [{"id": number, "file_name": name} for number, name in names.items()],
        "categories": [{"id": 0, "name": "all"}, {"id": 1, "name": "Bleed"}, {"id": 2, "name": "disc"}],
        "annotations": [
            {"id": 1, "image_id": 9, "category_id": 1, "bbox": [10, 20, 5, 6], "iscrowd": 1},
            {"id": 2, "image_id": 5, "category_id": 2, "bbox": [1, 2, 3, 4]},
            {"id": 3, "image_id": 8, "category_id": 0, "bbox": [1, 2, 3, 4]},
        ],
    }
    change(document)
    (images.parent / "coco.json").write_text(json.dumps(document))
    return read_cases("d", Dataset(images=images, boxes=images.parent / "coco.json"), MODEL)


def test_yolo_boxes_and_polygons(images):
    polygon = "\ufeff2 0.1 0.5 0.3 0.2 0.4 0.9\r\n\r\n"
    cases = yolo(
        images, {"a.1.txt": "0 0.5 0.5 0.2 0.4", "day 1/c.txt": polygon, "README.txt": "Drawn by hand"}
    )
    assert cases.labels.tolist() == ["negative", "negative", "positive"]
    assert cases.positive.tolist() == [False, False, True]
    assert (cases.boxes.case.tolist(), cases.boxes.label.tolist(), cases.boxes.relative) == (
        [0, 2],
        [0, 2],
        True,
    )
    np.testing.assert_allclose(cases.boxes.box, [[0.4, 0.3, 0.6, 0.7], [0.1, 0.2, 0.4, 0.9]])


def test_empty_label_files_mean_no_boxes(images):
    cases = yolo(images, {"b.txt": ""})
    assert cases.boxes.box.shape == (0, 4)
    assert not cases.positive.any()


def test_a_label_table_decides_and_exclusions_shift_the_cases(images):
    table = images.parent / "labels.csv"
    table.write_text("id,y\nc,1\nb,0\na.1,1\n")
    files = {"day 1/c.txt": "never read", "b.txt": "1 0.5 0.5 0.1 0.1"}
    cases = yolo(images, files, labels=table, positive=[1], negative=[0], exclude={"c": "dark"})
    assert (cases.positive.tolist(), cases.boxes.case.tolist()) == ([False, True], [0])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"other.txt": "1 0.5 0.5 0.1 0.1"}, "no entry for 3 of the 3 images.*1 for no image: other"),
        ({"b.txt": "\n3 0.5 0.5 0.1 0.1"}, "b.txt, line 2: class 3"),
        ({"b.txt": "1 50 50 10 10"}, "fractions"),
        ({"b.txt": "1 0.5 0.5 0.1"}, "expected"),
        ({"b.txt": "1 0.5 0.5 0.1 0.1 0.9"}, "expected"),
        ({"b.txt": "1 0.5 nan 0.1 0.1"}, "expected"),
        ({"b.txt": "1 0.5 0.5 -0.01 0.1"}, "negative"),
        ({"b.txt": "", "c%20.txt": ""}, r"2 of the 3 images \(a.1.png, day 1/c.png\).*no image: c%20"),
        ({"a.1.txt": "", "c.txt": "", "train/b.txt": ""}, "no image: train/b"),
        ({"b.txt": "0 .5 .5 .1 .1", "classes.txt": "bleeds"}, "did you mean 'bleed'"),
        ({"b.txt": "1 .5 .5 .4 .4 .4 .4 .6 .6"}, "could be a box and its keypoints"),
        ({"c.txt": "", "day 1/c.txt": ""}, "both"),
    ],
)
def test_bad_yolo_labels(images, files, message):
    with pytest.raises(DataError, match=message):
        yolo(images, files)


def test_coco_categories_match_by_name(images):
    cases = coco(images)
    boxes = cases.boxes
    assert (boxes.case.tolist(), boxes.label.tolist(), boxes.crowd.tolist()) == (
        [0, 2],
        [0, 2],
        [False, True],
    )
    assert (boxes.box.tolist(), boxes.relative) == ([[1, 2, 4, 6], [10, 20, 15, 26]], False)
    assert cases.positive.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d["images"].pop(2), r"no entry for 1 of the 3 images \(b.jpg"),
        (lambda d: d["images"][2].update(file_name="train/b.jpg"), "for no image: train/b.jpg"),
        (lambda d: d["images"].append({"id": 1, "file_name": "b.jpg"}), "b.jpg more than once"),
        (lambda d: d["images"].append({"id": 5, "file_name": "z.jpg"}), "share the id 5"),
        (lambda d: d["categories"][1].update(name="bleeds"), "did you mean 'bleed'"),
        (lambda d: d["annotations"][0].update(image_id=99), "annotation 1: its image_id"),
        (lambda d: d["annotations"][0].update(bbox=[1, 2, -3, 4]), "annotation 1: the box has a negative"),
        (lambda d: d["annotations"][0].update(bbox=[]), "annotation 1: `bbox` must be"),
        (lambda d: d["annotations"].append(3), "not a COCO annotation"),
        (lambda d: d.pop("annotations"), "under 'annotations'"),
    ],
)
def test_bad_coco_files(images, change, message):
    with pytest.raises(DataError, match=message):
        coco(images, change)


@pytest.mark.real
def test_idrid_boxes_agree_with_numpy(real_data):
    lesions = real_data / "idrid/lesions"
    dataset = Dataset(images=lesions / "images/test", boxes=lesions / "labels/test")
    cases = read_cases("d", dataset, ModelSpec(classes=list("abcde")))
    expected = np.vstack([np.loadtxt(dataset.boxes / f"{path.stem}.txt") for path in cases.paths])
    assert cases.boxes.label.tolist() == expected[:, 0].tolist()
    np.testing.assert_allclose(cases.boxes.box[:, 2:] - cases.boxes.box[:, :2], expected[:, 3:])
