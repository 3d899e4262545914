"""The same synthetic boxes, as each tool writes them."""

import json

import numpy as np
import pytest
from checking import checked
from PIL import Image

from visado.errors import DataError, PlanError
from visado.plan.load import parse_without_gates
from visado.tasks.registry import task_of

CORNERS = [[8, 4, 24, 20], [16, 8, 48, 16]]  # A dog in a.jpg and a cat in b.jpg. c.jpg has no box.
YOLO = ["0.25 0.375 0.25 0.5", "0.5 0.375 0.5 0.25"]


def voc(name, corners, size=(64, 32), more=""):
    box = "".join(
        f"<{tag}>{x}</{tag}>" for tag, x in zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=False)
    )
    return (
        f"<annotation><filename>old.jpg</filename><size><width>{size[0]}</width><height>{size[1]}</height>"
        f"</size><object><name>{name}</name>{more}<bndbox>{box}</bndbox></object></annotation>"
    )


def coco(size=(64, 32), folder=""):
    images = [
        {"id": n, "file_name": f"{folder}{name}.jpg", "width": size[0], "height": size[1]}
        for n, name in enumerate("abc", 7)
    ]
    boxes = [
        {"image_id": 7, "category_id": 18, "bbox": [8, 4, 16, 16]},
        {"image_id": 8, "category_id": 17, "bbox": [16, 8, 32, 8]},
    ]
    names = [{"id": 17, "name": "cat"}, {"id": 18, "name": "dog"}]
    return {"images": images, "annotations": boxes, "categories": names}


def yolo(dog=1, cat=0, more="", folder="labels/val"):
    return {f"{folder}/a.txt": f"{dog} {YOLO[0]}{more}", f"{folder}/b.txt": f"{cat} {YOLO[1]}{more}"}


@pytest.fixture
def read(project):
    (project.path / "images/val").mkdir(parents=True)
    for name in "abc":
        Image.new("RGB", (64, 32)).save(project.path / f"images/val/{name}.jpg")

    def read(files, classes=("cat", "dog"), **keys):
        for name, content in files.items():
            (project.path / name).parent.mkdir(parents=True, exist_ok=True)
            (project.path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        if "data" not in keys:
            keys = {"images": "images/val", "boxes": next(iter(files)).split("/")[0]} | keys
        project.plan |= {"model": {"classes": list(classes)}, "datasets": {"d": keys}}
        plan = parse_without_gates(project.plan, project.path)
        return task_of(plan.model).read_cases("d", plan.datasets["d"])

    return read


YAML = "path: /elsewhere\nnames: {0: dog, 1: cat}\ntest:\nval: "
FORMS = {
    "yolo, within the folder of all splits": (yolo(), {}),
    "yolo, beside another split": (
        yolo() | {"labels/val/c.txt": "", "labels/train/c.txt": "0 .5 .5 1 1"},
        {},
    ),
    "yolo, every line twice": ({name: f"{line}\n{line}" for name, line in yolo().items()}, {}),
    "yolo with classes.txt": (yolo(0, 1) | {"labels/classes.txt": "Dog\nCat\n"}, {}),
    "yolo with box_classes": (yolo(0, 1), {"box_classes": ["hound", "cat"], "label_map": {"hound": "dog"}}),
    "keypoints with visibility": (yolo(more=" 0.3 0.3 2 0 0 0"), {}),
    "keypoints, declared": (yolo(more=" 0.3 0.3 0.35 0.4"), {"box_points": "keypoints"}),
    "data.yaml": (yolo(0, 1) | {"data.yaml": f"{YAML}images/val"}, {"data": "data.yaml"}),
    "its folder, with keypoints": (
        yolo(0, 1, " 0.3 0.3 0.35 0.4") | {"pets.yaml": f"{YAML}[images/val]\nkpt_shape: [2, 2]"},
        {"data": "."},
    ),
    "data.yaml with a list": (
        yolo(0, 1)
        | {"data.yaml": f"{YAML}val.txt", "val.txt": "".join(f"./images/val/{x}.jpg\n" for x in "abc")}
        | {"images/val/other.jpg": "", "labels/val/other.txt": "never read"},
        {"data": "data.yaml"},
    ),
    "coco": ({"c.json": coco(folder="val/images/")}, {}),
    "voc": ({"xml/a.xml": voc("dog", CORNERS[0]), "xml/b.xml": voc("Cat", CORNERS[1])}, {}),
    "corners": (
        {
            "t.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
            "a,64,32,dog,8,4,24,20\nb,64,32,cat,16,8,48,16\n"
        },
        {},
    ),
    "corner and size": (
        {"t.csv": "Image Index,Finding Label,Bbox [x,y,w,h]\na,dog,8,4,16,16\nc,None,,,,\nb,cat,16,8,32,8\n"},
        {},
    ),
    "centres as fractions": (
        {
            "t.csv": "label;image;x_center;y_center;width;height\n"
            "dog;a;0,25;0,375;0,25;0,5\ncat;b;0,5;0,375;0,5;0,25\n"
        },
        {},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_boxes(read, form):
    files, keys = FORMS[form]
    cases = read(files, **keys)
    boxes = cases.boxes
    assert (boxes.case.tolist(), boxes.label.tolist()) == ([0, 1], [1, 0])
    assert (boxes.box * ([64, 32, 64, 32] if boxes.relative else 1)).tolist() == CORNERS
    assert cases.positive.tolist() == [True, True, False]
    assert cases.notes.get("repeated boxes, counted once") == (2 if "twice" in form else None)


def test_a_model_with_unused_slots_needs_the_names_of_the_labels(read):
    slots = ["N/A", "cat", "N/A", "dog"]
    with pytest.raises(DataError, match="no class at position 0"):
        read(yolo(), slots)
    assert read(yolo(), slots, box_classes=["cat", "dog"]).boxes.label.tolist() == [3, 1]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"c.json": coco(size=(128, 64))}, "a.jpg as 128 x 64, but it is 64 x 32"),
        ({"c.json": coco(size=(32, 64))}, "a.jpg as 32 x 64"),
        ({"c.json": coco(folder="train/")}, "3 for no image: train/a.jpg"),
        ({"c.json": [{"score": 1}]}, "seems to be COCO results"),
        ({"c.json": {"shapes": []}}, "seems to be a LabelMe file"),
        ({"xml/a.xml": voc("dog", CORNERS[0], size=(32, 16))}, "a.jpg as 32 x 16"),
        ({"xml/a.xml": voc("dog", [1, 2, 3])}, "a.xml, object 1: it needs a <bndbox>"),
        ({"xml/a.xml": "<annotation>"}, "a.xml cannot be read as XML"),
        ({"t.csv": "id,class,x1,y1,x2,y2\na,dog,8,4,4,20\n"}, "row 2: the box has a negative"),
        ({"t.csv": "id,class,x1,y1,x2,y2\na,dog,8,,9,20\n"}, "row 2: a coordinate is empty"),
        ({"t.csv": "id,class,x1,y1,x2,y2\na,dog,1,1,9,9\nb (1),cat,1,1,9,9\n"}, r"no image: b \(1\)"),
        ({"t.csv": "id,class,score,x1,y1,x2,y2\na,dog,1,1,1,9,9\n"}, "seems to hold predictions"),
        ({"t.csv": "id,class\na,dog\n"}, "not a table of boxes"),
    ],
)
def test_faults_are_named(read, files, message):
    with pytest.raises(DataError, match=message):
        read(files)


def test_a_data_yaml_without_the_split_says_which_it_has(read):
    with pytest.raises(PlanError, match="unknown split 'test'; choose from: val"):
        read({"data.yaml": f"{YAML}images/val"}, data=".", split="test")


def test_sizes_may_be_swapped_on_a_turned_photo_if_the_boxes_fit_it(read, project):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (32, 64)).save(project.path / "images/val/a.jpg", exif=exif)
    cases = read({"xml/a.xml": voc("dog", [40, 4, 60, 20], size=(32, 64), more="<difficult>1</difficult>")})
    assert cases.boxes.crowd.tolist() == [True]
    assert [count for what, count in cases.notes.items() if "swapped" in what] == [1]
    with pytest.raises(DataError, match="as 32 x 64, but it is 64 x 32"):
        read({"xml/a.xml": voc("dog", [4, 40, 20, 60], size=(32, 64))})


def test_coco_results_score_as_in_pycocotools(read, project):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    truth = coco()
    for n, box in enumerate(truth["annotations"], 1):
        box |= {"id": n, "area": 256, "iscrowd": 0}
    results = [
        {"image_id": 7, "category_id": 18, "bbox": [9, 4, 16, 16], "score": 0.6},
        {"image_id": 8, "category_id": 18, "bbox": [1, 1, 9, 9], "score": 0.9},
        {"image_id": 8, "category_id": 17, "bbox": [16, 8, 30, 8], "score": 0.7},
    ]
    read({"c.json": truth, "r.json": results}, predictions="r.json")
    project.plan["gates"]["g"] = {"check": "boxes", "min": {"map50_95": 0.5}}
    assert "no result for 1 of the 3 images: c.jpg" in project.run().output
    project.plan["datasets"]["d"]["complete_results"] = True
    known = COCO(project.path / "c.json")
    peer = COCOeval(known, known.loadRes(results), "bbox")
    peer.evaluate(), peer.accumulate(), peer.summarize()
    np.testing.assert_allclose(checked(project).entry("g", "map50_95")["estimate"], peer.stats[0])


def test_predictions_for_another_split_are_refused(read, project):
    cases = read(yolo() | {"p.csv": "id,cat,dog\n" + "".join(f"train/{x}.jpg,0,0\n" for x in "abc")})
    plan = parse_without_gates(project.plan, project.path)
    with pytest.raises(DataError, match="is in another split"):
        task_of(plan.model).read_predictions(project.path / "p.csv", cases)
