import json
from pathlib import Path

import numpy as np
import pytest
from graphs import classifier, node, save
from kit import COLOURS, save_colour_classifier

from visado import api
from visado.cli import main
from visado.drafting.settings import ModelFlags
from visado.drafting.twins import comparison_plan
from visado.errors import PlanError

CLASSIFIER = ["--images", "leaves", "--output", "logits", "--resize", "stretch"]
DETECTOR = {"output": "yolo-end2end", "resize": "stretch", "classes": ["landmark", "spot"]}


def detector(path, spot=(0, 0, 3, 3), landmark=0.9):
    """A landmark in every image, and a spot that scores the image's mean red."""
    rows = np.array([[[4, 4, 8, 8, landmark, 0], [*spot, 0, 1]]], np.float32)
    to_score = np.zeros((3, 12), np.float32)
    to_score[0, 10] = 1
    nodes = [
        node("ReduceMean", ["x"], ["colour"], axes=[2, 3], keepdims=0),
        node("MatMul", ["colour", "to_score"], ["flat"]),
        node("Reshape", ["flat", "shape"], ["scores"]),
        node("Add", ["scores", "rows"], ["y"]),
    ]
    return save(path, nodes, {"rows": rows, "to_score": to_score, "shape": rows.shape})


def plan_for(old, new, **flags):
    return comparison_plan(Path(old), Path(new), Path(), ModelFlags(**flags), 0.02, None)


def statuses(evidence):
    return {result.metric: result.status for result in evidence.gates}


def test_a_faithful_export_passes_whatever_the_folder_holds(project, monkeypatch, capfd):
    project.add_classifier(each=70)
    save_colour_classifier("new.onnx", 12.01 * np.eye(3) - 5)
    for name in ("conftest.py", "test_user.py", "pytest.py", "thresholds.toml"):
        Path(name).write_text("raise SystemExit(9)")
    Path("pytest.ini").write_text("[pytest]\naddopts = --no-such-option\n")
    monkeypatch.setenv("PYTEST_ADDOPTS", "--collect-only")
    before = set(project.path.iterdir())
    assert main(["compare", "model.onnx", "new.onnx", *CLASSIFIER]) == 0
    output = capfd.readouterr().out
    assert output.splitlines()[-1].startswith("visado: PASS") and "says little" not in output
    assert {path.name for path in set(project.path.iterdir()) - before} == {"reports", ".visado"}
    assert statuses(api.verify("reports/evidence.zip", "new.onnx"))["contract_faults"] == "PASS"


def test_agreement_on_one_class_alone_passes_only_if_the_scores_agree_too(project, capfd):
    project.add_classifier(each=10)
    save_colour_classifier("new.onnx", 3 * np.eye(3)[[0, 2, 1]])
    flags = [*CLASSIFIER, "--images=leaves/red", "--max-flip-rate=0.5"]
    assert main(["compare", "model.onnx", "new.onnx", *flags]) == 1
    assert "old answers class 0 on 10 of 10 images and the scores differ" in capfd.readouterr().out
    assert main(["compare", "model.onnx", "model.onnx", *flags]) == 0


def test_swapped_classes_fail(project, capfd):
    project.add_classifier(each=10)
    save_colour_classifier("new.onnx", 12 * np.eye(3)[[1, 0, 2]])
    arguments = ["--reports", "out", "--cache", "kept", "--max-flip-rate", "0.1"]
    assert main(["compare", "model.onnx", "new.onnx", *CLASSIFIER, *arguments]) == 1
    verdict = json.loads(Path("out/verdict.json").read_text())
    (flips,) = (entry for entry in verdict["gates"] if entry["metric"] == "flip_rate")
    assert (verdict["verdict"], flips["estimate"], flips["max"]) == ("FAIL", pytest.approx(2 / 3), 0.1)
    assert Path("kept").is_dir()
    assert "decisions that flipped (reference, candidate)" in capfd.readouterr().out


def test_a_new_file_that_cannot_be_read_fails(project):
    project.add_classifier(each=2)
    Path("new.onnx").write_bytes(Path("model.onnx").read_bytes()[:100])
    evidence = api.compare("model.onnx", "new.onnx", "leaves", output="logits", resize="stretch")
    assert (evidence.verdict, statuses(evidence)["contract_faults"]) == ("FAIL", "FAIL")


def test_a_fault_in_the_old_file_names_that_file(project, capfd):
    project.add_classifier(each=2)
    save_colour_classifier("old.onnx", np.full((3, 3), np.nan))
    assert main(["compare", "old.onnx", "model.onnx", *CLASSIFIER]) == 1
    assert "old.onnx: The model's output" in capfd.readouterr().out


def test_a_file_that_does_not_load_blames_no_image(project, capfd):
    project.add_classifier(each=2)
    save("new.onnx", [node("NoSuchOperator", ["x"], ["y"])], {})
    assert main(["compare", "model.onnx", "new.onnx", *CLASSIFIER]) == 1
    output = capfd.readouterr().out
    assert "cannot load" in output and "photo-" not in output


@pytest.mark.parametrize(("spot", "verdict"), [((0, 0, 3, 3.01), "PASS"), ((4, 0, 7, 3), "FAIL")])
def test_boxes_are_compared_although_every_image_is_flagged(project, spot, verdict):
    project.add_classifier(each=70)
    evidence = api.compare(detector("old.onnx"), detector("new.onnx", spot), "leaves", **DETECTOR)
    assert statuses(evidence)["flip_rate"] == "PASS"
    assert evidence.verdict == statuses(evidence)["max_score_diff"] == verdict


def test_a_list_of_detections_needs_no_class_names(project):
    project.add_classifier(each=70)
    flags = {"output": "yolo-end2end", "resize": "stretch"}
    evidence = api.compare(detector("old.onnx"), detector("new.onnx"), "leaves", **flags)
    assert evidence.verdict == "PASS"
    assert evidence.provenance.models[0].settings["classes"] == "class 0, class 1"


def test_images_in_which_nothing_is_found_prove_nothing(project):
    project.add_classifier(each=2)
    with pytest.raises(PlanError, match="finds nothing"):
        api.compare(detector("old.onnx"), "old.onnx", "leaves", ignore=["landmark"], tau=0.8, **DETECTOR)


def test_a_refusal_names_the_flags_and_retires_the_last_verdict(project, capsys):
    project.add_classifier(each=1)
    project.plan["gates"]["right"] = {"gate_on": "estimate", "min": {"accuracy": 0.5}}
    assert project.run().code == 0
    assert main(["compare", "model.onnx", "model.onnx", "--images", "leaves"]) == 4
    assert "--resize" in capsys.readouterr().err.split()
    assert json.loads(Path("reports/verdict.json").read_text())["verdict"] == "INCOMPLETE"


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        (["--max-flip-rate", "2"], "write 2% as 0.02"),
        (["--images", "absent"], "absent"),
        (["--output", "logit"], "--output: unknown layout 'logit'; did you mean 'logits'?"),
        (["--mean", "[0.5, 0.5]"], "--mean takes 3 numbers"),
        (["--images", "empty"], "no image"),
    ],
)
def test_refuses(project, capsys, arguments, fault):
    project.add_classifier(each=1)
    Path("empty").mkdir()
    assert main(["compare", "model.onnx", "model.onnx", *CLASSIFIER, *arguments]) == 4
    assert fault in capsys.readouterr().err


def test_each_model_keeps_its_own_metadata_and_borrows_what_it_lost(project):
    tags = {"author": "Ultralytics", "task": "classify", "names": COLOURS}
    old = classifier("old.onnx", "Softmax", tags=tags)
    reordered = classifier("reordered.onnx", "Softmax", tags=tags | {"names": COLOURS[::-1]})
    bare = classifier("bare.onnx", "Softmax", shape=(1, 3, 4, 4))
    plan = plan_for(old, reordered)
    assert plan["model"]["classes"] == plan["references"]["old"]["classes"][::-1]
    plan = plan_for(old, bare)
    assert (plan["model"]["output"], list(plan["model"]["classes"])) == ("probabilities", COLOURS)
    sizes = [table["preprocess"]["size"] for table in (plan["model"], plan["references"]["old"])]
    assert sizes == [(4, 4), (8, 8)]


@pytest.mark.parametrize(
    ("output", "shapes", "count"),
    [
        ("logits", {"y": (1, 5)}, 5),
        ("logits", {"y": (1, 1)}, 2),
        ("logits", {"y": (1, 5), "features": (1, 64)}, None),
        ("yolo-v8", {"y": (1, 7, 50)}, 3),
        ("yolo-v5", {"y": (1, 50, 7)}, 2),
        ("detr", {"logits": (1, 10, 8), "pred_boxes": (1, 10, 4)}, 7),
    ],
)
def test_classes_are_counted_where_the_shape_counts_them(project, output, shapes, count):
    nodes = [node("Identity", [f"{name}-value"], [name]) for name in shapes]
    values = {f"{name}-value": np.zeros(shape, np.float32) for name, shape in shapes.items()}
    model = save("model.onnx", nodes, values, outputs=shapes)
    if count is None:
        with pytest.raises(PlanError, match="--classes"):
            plan_for(model, model, output=output, resize="stretch")
    else:
        classes = plan_for(model, model, output=output, resize="stretch")["model"]["classes"]
        assert classes == [f"class {index}" for index in range(count)]


@pytest.mark.real
def test_the_ruined_int8_maize_export_fails(project, real_data):
    maize = real_data / "maize"
    evidence = api.compare(
        maize / "classifier.onnx",
        maize / "classifier-int8.onnx",
        maize / "test",
        output="logits",
        resize="stretch",
        filter="pillow-bilinear",
        mean=[0.485, 0.456, 0.406],
        std=[0.229, 0.224, 0.225],
    )
    (flips,) = (result for result in evidence.gates if result.metric == "flip_rate")
    assert (evidence.verdict, flips.estimate) == ("FAIL", pytest.approx(291 / 410, abs=0.05))
