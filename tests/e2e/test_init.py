import json
import re
import shutil
import tomllib

import numpy as np
import pytest
from graphs import classifier, node, save
from kit import COLOURS

from visado.cli import main

MODEL = "--output logits --resize stretch --classes red green blue"
DETECTOR = "--output yolo-end2end --resize stretch --classes spot"
ULTRALYTICS = {
    "author": "Ultralytics",
    "task": "classify",
    "names": dict(enumerate(COLOURS)),
    "imgsz": [8, 8],
}


@pytest.fixture
def here(project):
    project.add_classifier(each=4)
    save("detector.onnx", [node("Cast", ["box"], ["y"], to=1)], {"box": [[[0, 0, 4, 4, 0.5, 0]]]})
    return project


@pytest.fixture
def init(here, capsys):
    """The plan that a command writes, or else its error. A refusal leaves nothing behind."""

    def run(command):
        before = set(here.path.iterdir())
        code = main(["init", *command.split()])
        added = {path.name for path in set(here.path.iterdir()) - before}
        assert (code, added) in [(0, {"thresholds.toml"}), (4, set())]
        return capsys.readouterr().err if code else tomllib.loads((here.path / "thresholds.toml").read_text())

    return run


def asked(error):
    return re.findall(r"^  (--[a-z-]+)", error, re.MULTILINE)


def graded(project, header=("image", "grade"), row=lambda name, grade: (name, grade)):
    """The folder `set`, with a table and a folder of images."""
    (project.path / "set/photos").mkdir(parents=True)
    images = sorted(project.path.glob("leaves/*/*.png"))
    for n, image in enumerate(images):
        shutil.copy(image, project.path / f"set/photos/{n:03}.png")
    project.write_csv("set/grades.csv", header, [row(f"{n:03}", n % 3) for n in range(len(images))])


def test_the_plan_runs_and_so_does_its_commented_gate(project):
    project.add_classifier(each=70)
    assert main(["init", "model.onnx", "leaves", *MODEL.split()]) == 0
    plan = project.path / "thresholds.toml"
    head, _, tail = plan.read_text().partition("# [references")
    assert "starter" in head
    shutil.copy("model.onnx", "released.onnx")
    plan.write_text(head + "[references" + re.sub(r"(?m)^# ?", "", tail))
    run = project.run(save=False)
    assert run.code == 0, run.output
    assert {gate for gate, *_ in run.statuses()} == {"accuracy", "speed", "file", "export"}


def test_a_detectors_plan_reaches_a_verdict(here, init):
    graded(here)
    plan = init(f"detector.onnx set {DETECTOR} --positive 1,2 --tau 0.01")
    assert (plan["rules"]["release"]["tau"], plan["model"]["min_score"]) == (0.01, 0.01)
    counts = here.run("-k", "accuracy", save=False).entry("accuracy", "sensitivity")["counts"]
    assert counts == {"tp": 8, "fp": 4, "fn": 0, "tn": 0}


def test_asks_for_everything_at_once(here, init):
    classifier("dynamic.onnx", "Tanh", shape=(1, 3, "height", "width"))
    here.write_csv("wide.csv", ["patient", "image", "grade"], [["p", "a", 1]])
    flags = {"--output", "--resize", "--size", "--images", "--id", "--label", "--classes", "--positive"}
    assert set(asked(init("dynamic.onnx wide.csv"))) == flags


def test_a_shape_gives_no_layout(init):
    assert "--output" in asked(init("detector.onnx leaves --resize stretch --classes spot --positive red"))


def test_folder_names_give_a_class_order_only_when_told_to(init):
    command = "model.onnx leaves --output logits --resize stretch"
    assert asked(error := init(command)) == ["--classes"]
    assert "--classes-from-folders, if that order is blue, green, red" in error
    assert init(f"{command} --classes-from-folders")["model"]["classes"] == ["blue", "green", "red"]


def test_metadata_needs_no_flags(init):
    classifier("tagged.onnx", "Softmax", shape=(1, 3, "height", "width"), tags=ULTRALYTICS)
    model = init("tagged.onnx leaves")["model"]
    steps = model["preprocess"]
    assert (model["output"], "classes" in model) == ("probabilities", False)
    assert (steps["resize"], steps["filter"], steps["size"]) == ("center-crop", "pillow-bilinear", [8, 8])


def test_a_list_of_boxes_of_a_grey_image_is_drafted_from_its_names(init):
    lists = {"rows": np.float32([[[1, 1, 5, 5, 0.9]]]), "kinds": [[0]]}
    nodes = [node("Identity", ["rows"], ["dets"]), node("Identity", ["kinds"], ["labels"])]
    save("listing.onnx", nodes, lists, shape=(1, 1, 8, 8), outputs=("dets", "labels"))
    model = init("listing.onnx leaves --resize letterbox --align top-left --classes spot --positive red")[
        "model"
    ]
    assert model["fields"] == {"dets": ["x1", "y1", "x2", "y2", "score"], "labels": ["class"]}
    assert (model["preprocess"]["channels"], model["preprocess"]["align"]) == ("grey", "top-left")


def test_a_config_beside_the_file_needs_no_flags(here, init):
    trained = {"input_size": [3, 16, 16], "mean": [0.5] * 3, "std": [0.2] * 3, "crop_pct": 0.95}
    config = {"pretrained_cfg": trained, "label_names": ["red", "green", "blue"]}
    (here.path / "config.json").write_text(json.dumps(config), encoding="utf-8-sig")
    model = init("model.onnx leaves")["model"]
    assert (model["output"], model["classes"]) == ("logits", config["label_names"])
    assert (model["preprocess"]["crop_fraction"], model["preprocess"]["std"]) == (0.95, [0.2] * 3)


def test_flags_win_over_metadata(init):
    classifier("tagged.onnx", "Softmax", tags=ULTRALYTICS)
    steps = init("tagged.onnx leaves --resize stretch --mean 0.1,0.2,0.3 --std 0.5")["model"]["preprocess"]
    assert (steps["resize"], steps["mean"], steps["std"]) == ("stretch", [0.1, 0.2, 0.3], [0.5] * 3)


@pytest.mark.parametrize(
    "data", ["set", "set/photos --labels set/grades.csv", "set/grades.csv --images set/photos"]
)
def test_every_form_of_data_gives_one_dataset(here, init, data):
    graded(here)
    assert init(f"detector.onnx {data} {DETECTOR} --positive 1 2 3")["datasets"]["test"] == {
        "role": "test",
        "images": "set/photos",
        "labels": "set/grades.csv",
        "positive": ["1", "2", "3"],
        "negative": ["0"],
    }


def test_finds_the_id_column_but_not_the_label(here, init):
    graded(here, ["patient", "grade", "file"], lambda name, grade: (f"p{name}", grade, name))
    command = f"detector.onnx set {DETECTOR} --positive 2 --ungradable 1"
    assert asked(init(command)) == ["--label"]
    dataset = init(f"{command} --label GRADE --group patient")["datasets"]["test"]
    assert [dataset[key] for key in ("id", "label", "group", "negative")] == [
        "file",
        "grade",
        "patient",
        ["0"],
    ]


def test_a_table_without_a_header_keeps_its_first_row(here, init, capsys):
    graded(here, ["000", "red"], lambda name, grade: (name, COLOURS[grade]) if name != "000" else ())
    init(f"model.onnx set {MODEL}")
    assert "images: 12," in capsys.readouterr().out


def test_an_ambiguous_folder_is_asked_about(here, init):
    here.write_csv("leaves/notes.csv", ["a", "b"], [[1, 2]])
    assert asked(init(f"model.onnx leaves {MODEL}")) == ["--labels", "--images"]
    assert "labels" not in init(f"model.onnx leaves {MODEL} --labels-from-folders")["datasets"]["test"]


def test_names_stay_text(here):
    names = ['r"e#d', "grün 🌿", "{{ blue }}"]
    for colour, name in zip(COLOURS, names, strict=True):
        (here.path / "leaves" / colour).rename(here.path / "leaves" / name)
    assert main(["init", "model.onnx", "leaves", *MODEL.split()[:5], *names]) == 0
    assert tomllib.loads((here.path / "thresholds.toml").read_text("utf-8"))["model"]["classes"] == names


@pytest.mark.parametrize(
    ("command", "fault"),
    [
        ("model.onnx", "MODEL and DATA"),
        ("model.onnx --example demo", "MODEL and DATA"),
        (f"absent.onnx leaves {MODEL}", "absent.onnx"),
        (f"model.onnx absent {MODEL}", "absent does not exist"),
        (f"model.onnx leaves/red {MODEL}", "--labels"),
        (f"model.onnx leaves {MODEL} pink", "with 4 classes"),
        (f"model.onnx leaves {MODEL}n", "did you mean 'bluen'"),
        (f"model.onnx leaves {MODEL} --resize strech", "did you mean 'stretch'"),
        (f"model.onnx leaves {MODEL} --size 32 32", "takes only [16, 16]"),
        (f"model.onnx leaves {MODEL} --mean 0.5 0.5", "3 numbers"),
        (f"model.onnx leaves {MODEL} --mean 123 116 103", "divide yours by 255"),
        (f"model.onnx leaves {MODEL} --tau 0.5", "for detectors"),
        (f"model.onnx leaves {MODEL} --classes-from-folders", "no class names"),
        (f"detector.onnx leaves {DETECTOR} --positive red gren", "did you mean 'green'"),
        (f"detector.onnx leaves {DETECTOR} --positive red green blue", "not all"),
        (f"detector.onnx leaves {DETECTOR} --positive 1", "not all"),
    ],
)
def test_refuses(init, command, fault):
    assert fault in init(command)


def test_a_mistyped_flag_is_a_usage_error(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["init", "a", "b", "--mean", "high"])
    assert stop.value.code == 4
    assert "--mean takes numbers" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "existing"),
    [
        (f"model.onnx leaves {MODEL}", "thresholds.toml"),
        ("--example .", "thresholds.toml"),
        ("--example .", "fixtures"),
    ],
)
def test_never_overwrites(here, init, command, existing):
    (here.path / existing).write_text("mine")
    assert "never overwritten" in init(command)
    assert (here.path / existing).read_text() == "mine"


@pytest.mark.real
def test_maize_from_two_paths_to_a_pass(project, real_data):
    flags = "--output logits --resize stretch --filter pillow-bilinear --classes-from-folders"
    flags += " --mean 0.485 0.456 0.406 --std 0.229 0.224 0.225"
    maize = real_data / "maize"
    assert main(["init", str(maize / "classifier.onnx"), str(maize / "test"), *flags.split()]) == 0
    run = project.run(save=False)
    assert run.code == 0, run.output
    assert run.entry("accuracy", "macro_f1")["estimate"] == pytest.approx(0.9598, abs=0.005)


def test_true_boxes_stand_in_for_labels(here, init):
    graded(here)
    (here.path / "boxes").mkdir()
    for image in here.path.glob("set/photos/*"):
        (here.path / "boxes" / f"{image.stem}.txt").write_text("0 0.25 0.25 0.5 0.5")
    assert "--boxes" in init(f"detector.onnx set/photos {DETECTOR}")
    assert "is for detectors" in init(f"model.onnx leaves {MODEL} --boxes boxes")
    assert list(init(f"detector.onnx set/photos {DETECTOR} --boxes boxes")["gates"]) == [
        "localisation",
        "speed",
        "file",
    ]
    assert here.run(save=False).verdict["gates"][0]["estimate"] == pytest.approx(1)


def test_a_perfect_model_passes_on_few_images_and_absent_classes(here, init):
    shutil.rmtree(here.path / "leaves/green")
    (here.path / "leaves/red").rename(here.path / "leaves/crimson")
    (here.path / "names.txt").write_text("\n".join(COLOURS))
    plan = init(
        "model.onnx leaves --output logits --resize stretch --classes names.txt --label-map crimson=red"
    )
    assert (plan["model"]["classes"], plan["model"]["ignore"]) == (COLOURS, ["green"])
    assert plan["gates"]["accuracy"]["min"] == {"accuracy": 0.6, "macro_f1": 0.35}  # 0.025 ** (1 / 8), 1 / 4.
    run = here.run("-k", "accuracy", save=False)
    assert {status for (gate, *_), status in run.statuses().items() if gate == "accuracy"} == {"PASS"}


def test_a_one_hot_table_needs_no_label(here, init):
    graded(here, ("image", "red", "green"), lambda name, grade: (name, int(grade == 0), int(grade == 1)))
    assert init(f"model.onnx set {MODEL} --positive red")["datasets"]["test"]["negative"] == ["blue", "green"]


def test_a_column_about_one_class_needs_positive(here, init):
    graded(here, ("image", "red"), lambda name, grade: (name, int(grade == 0)))
    assert "add --positive" in init(f"model.onnx set {MODEL}")
    assert init(f"model.onnx set {MODEL} --positive 1")["datasets"]["test"]["negative"] == ["0"]


@pytest.mark.parametrize("data", ["yolo", "yolo/data.yaml"])
def test_a_data_yaml_is_a_whole_dataset(here, init, data):
    shutil.copytree(here.path / "leaves/red", here.path / "yolo/valid/images")
    (here.path / "yolo/valid/labels").mkdir()
    (here.path / "yolo/valid/labels/photo-1.txt").write_text("0 0.5 0.5 0.2 0.2")
    (here.path / "yolo/data.yaml").write_text("train: ../train/images\nval: ../valid/images\nnames: [spot]")
    plan = init(f"detector.onnx {data} {DETECTOR}")
    assert plan["datasets"]["test"] == {"role": "test", "data": data, "split": "val"}
    assert here.run("-k", "localisation", save=False).entry("localisation", "map50")["estimate"] == 0
