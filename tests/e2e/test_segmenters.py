"""Segmenters from the plan to the archive, on synthetic shapes."""

import re
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import graphs
import numpy as np
import pytest
from checking import checked, experiment, refused
from PIL import Image
from pytest import approx
from segmenting import CLASSES, add_segmenter, save_masks, save_segmenter, scene
from sklearn.metrics import f1_score

from visado.checks.planning import needs_of
from visado.cli import main
from visado.evidence.runner import Runner
from visado.inference.passes import Source
from visado.session.opening import open_plan

PAGE = Path(__file__).parents[2] / "docs" / "segmentation.md"


def dice(true, predicted, at):
    return f1_score(np.ravel(true) == at, np.ravel(predicted) == at)


def estimate(run, *key):
    return run.entry(*key)["estimate"]


def test_the_pages_plan_passes_and_its_archive_names_no_file(project):
    add_segmenter(project)
    (plan,) = re.findall(r"```toml\n(.*?)```", PAGE.read_text("utf-8"), re.S)
    project.save = lambda: (project.path / "thresholds.toml").write_text(plan)
    run = checked(project)
    assert run.verdict["verdict"] == "PASS", run.output
    assert (estimate(run, "overlap", "mean_dice"), estimate(run, "outline", "hd95", "disc")) == (1, 0)
    with zipfile.ZipFile(project.reports / "evidence.zip") as archive:
        assert not [name for name in archive.namelist() if b"eye-1" in archive.read(name)]


def test_a_changed_mask_changes_the_figures_despite_the_cache(project):
    masks = add_segmenter(project)
    before = checked(project)
    changed = [np.roll(mask, 3, axis=0) for mask in masks]
    save_masks(project.path / "masks", changed)
    after = checked(project)
    assert estimate(after, "overlap", "mean_dice") == approx(
        np.mean([dice(changed, masks, at) for at in (1, 2)])
    )
    assert before.verdict["datasets"][0]["sha256"] != after.verdict["datasets"][0]["sha256"]


def test_a_class_that_is_never_found_scores_worst_and_is_drawn(project):
    add_segmenter(project)
    save_segmenter("segmenter.onnx", bias=(0, -20, 0))
    project.plan["visado"]["show_images"] = True
    project.plan["gates"]["overlap"] = {"min": {"image_dice": 0.5}, "max": {"hd95": 30}}
    run = checked(project)
    assert estimate(run, "overlap", "image_dice", "lesion") == 0
    assert estimate(run, "overlap", "hd95", "lesion") == approx(64 * 2**0.5)
    assert {status for key, status in run.statuses().items() if key[2] == "lesion"} == {"FAIL"}
    assert "blue is missed" in (project.reports / "report.html").read_text("utf-8")


def test_void_pixels_are_not_judged_and_must_be_declared(project):
    masks = np.array(add_segmenter(project))
    masks[:, :14] = 255
    save_masks(project.path / "masks", masks)
    run = project.run()
    assert run.code == 1 and "set void = 255" in run.output and "eye-0.png" in run.output
    project.plan["datasets"]["test"]["void"] = 255
    run = checked(project)
    assert estimate(run, "overlap", "mean_dice") == 1
    assert "21.88% of the pixels are void" in str(run.verdict)


def test_by_groups_and_ungradable_images(project):
    masks = add_segmenter(
        project, labels="eyes.csv", group="patient", label="quality", ungradable=["blurred"]
    )
    rows = [(f"eye-{n}", n // 2, "AB"[n // 16], "blurred" if n == 29 else "good") for n in range(30)]
    project.write_csv("eyes.csv", ["id", "patient", "site", "quality"], rows)
    (project.path / "masks" / "eye-29.png").unlink()
    project.plan["gates"]["overlap"] = {"by": "site", "min": {"dice": 0.5, "image_dice": 0.5}}
    run = checked(project)
    assert estimate(run, "overlap", "image_dice", "B / disc") == approx(13 / 14)
    found = 2 * (np.array(masks[16:29]) == 2).sum()
    assert estimate(run, "overlap", "dice", "B / disc") == approx(found / (found + 64 * 64))
    assert run.entry("overlap", "image_dice", "A / disc")["low"] == approx(0.025 ** (1 / 8), abs=0.015)
    project.plan["datasets"]["test"]["leave_out_ungradable"] = True
    project.plan["gates"]["covered"] = {"min": {"coverage": 0.5}}
    assert estimate(checked(project), "overlap", "dice", "B / disc") == 1


@pytest.mark.parametrize("with_images", [True, False])
def test_stored_masks_of_0_and_255_with_a_stored_reference(project, with_images):
    true = [np.uint8(mask == 2) * 255 for mask in add_segmenter(project)]
    new = [np.roll(mask, 6 * (n % 3 == 0), axis=1) for n, mask in enumerate(true)]
    project.plan["model"] = {
        "task": "segmentation",
        "classes": ["background", "disc"],
        "ignore": ["background"],
    }
    project.plan["datasets"]["test"] = {
        "masks": save_masks(project.path / "truth", true, "_mask"),
        "mask_suffix": "_mask",
        "predictions": save_masks(project.path / "new", new),
    } | ({"images": "images"} if with_images else {})
    project.plan["references"] = {"old": {"predictions": save_masks(project.path / "old", true)}}
    project.plan["gates"]["same"] = {
        "check": "comparison",
        "against": "old",
        "max": {"flip_rate": 0.1, "dice_drop": 0.5},
    }
    run = checked(project)
    assert estimate(run, "overlap", "mean_dice") == approx(dice(true, new, 255))
    assert estimate(run, "same", "dice_drop", "disc") == approx(1 - dice(true, new, 255))
    assert estimate(run, "same", "flip_rate") == approx(1 / 3)
    (project.path / "new" / "eye-3.png").unlink()
    run = project.run()
    assert run.code == 1 and "no mask for 1 of the 30 images: eye-3" in run.output


def test_two_models_are_compared_without_masks_and_by_class_name(project):
    add_segmenter(project)
    del project.plan["datasets"]["test"]["masks"]
    save_segmenter("old.onnx", order=(2, 0, 1))
    project.plan["references"] = {"old": {"path": "old.onnx", "classes": ["disc", "background", "lesion"]}}
    limits = {"flip_rate": 0.2, "max_score_diff": 0.1}
    project.plan["gates"] = {"same": {"check": "comparison", "against": "old", "max": limits}}
    assert checked(project).verdict["verdict"] == "PASS"

    save_segmenter("segmenter.onnx", bias=(0, -20, 0))
    run = checked(project)
    assert [estimate(run, "same", figure) for figure in limits] == [1, 1]
    assert "30 of them most in lesion" in run.output
    assert experiment(run, "same")["worst"]["rows"][0][1:3] == ["lesion", 0]

    for path, order in (("segmenter.onnx", (0, 1, 2)), ("old.onnx", (2, 0, 1))):
        save_segmenter(path, bias=(20, 0, 0), order=order)
    run = checked(project)
    assert "PASS" not in run.statuses().values() and "marks only background" in run.output


def test_a_model_is_compared_with_stored_masks(project):
    masks = add_segmenter(project)
    old = [np.roll(mask, 1, axis=0) for mask in masks]
    project.plan["references"] = {"old": {"predictions": save_masks(project.path / "old", old)}}
    project.plan["gates"] = {
        "same": {"check": "comparison", "against": "old", "max": {"max_score_diff": 0.5}}
    }
    least = min(dice(one, other, at) for one, other in zip(masks, old, strict=True) for at in (1, 2))
    assert estimate(checked(project), "same", "max_score_diff") == approx(1 - least)


def test_perturbations_move_the_truth_and_the_plain_mask(project):
    add_segmenter(project)
    changes = {"flip_horizontal": 1, "flip_vertical": 1, "rotation": 25, "brightness": 0}
    limits = {"flip_rate": 0.2, "mean_dice_drop": 0.2}
    project.plan["gates"] = {"steady": {"check": "robustness", "perturbations": changes, "max": limits}}
    run = checked(project)
    for name in changes:
        harm = float(name == "brightness")
        assert [estimate(run, "steady", figure, name) for figure in limits] == approx([harm, harm], abs=0.02)


def test_leakage_and_the_other_checks(project):
    add_segmenter(project)
    shutil.copytree("images", "seen")
    project.plan["datasets"]["seen"] = {"images": "seen", "role": "training"}
    project.plan["gates"] |= {
        "file": {"check": "model", "max": {"size_mb": 1}},
        "look": {"check": "data", "report_only": True},
        "apart": {"check": "data", "against": "seen", "max": {"overlap": 0}},
    }
    run = checked(project)
    assert run.entry("overlap", "mean_dice")["status"] != "PASS"
    assert (estimate(run, "apart", "overlap"), estimate(run, "file", "contract_faults")) == (30, 0)


@pytest.mark.parametrize("against", [None, "old"])
def test_swapped_channels_are_diagnosed(project, against):
    add_segmenter(project)
    project.plan["model"]["preprocess"]["channels"] = "bgr"
    if against:
        project.plan["references"] = {"old": {"path": "segmenter.onnx", "preprocess": {"channels": "rgb"}}}
        project.plan["gates"] = {"same": {"check": "comparison", "against": "old", "max": {"flip_rate": 0.2}}}
    assert 'channels = "rgb"' in checked(project).output


def test_a_collapse_is_diagnosed(project):
    add_segmenter(project)
    save_segmenter("segmenter.onnx", bias=(1e6, 0, 0))
    assert "marks only background on nearly every image" in checked(project).output


def test_an_ungradable_image_that_flips_counts_against_the_candidate(project):
    masks = add_segmenter(project, labels="eyes.csv", ungradable=["blurred"])
    project.write_csv(
        "eyes.csv", ["id", "quality"], [(f"eye-{n}", "good" if n > 1 else "blurred") for n in range(30)]
    )
    masks[0] = np.roll(masks[0], 8, axis=0)
    project.plan["references"] = {"old": {"predictions": save_masks(project.path / "old", masks)}}
    limits = {"image_dice_drop": 0.5, "hd95_drop": 50}
    project.plan["gates"] = {"same": {"check": "comparison", "against": "old", "max": limits}}
    run = checked(project)
    assert [estimate(run, "same", name, "disc") for name in limits] == approx([1 / 29, 64 * 2**0.5 / 29])


def test_memory_does_not_grow_by_a_mask_an_image(project):
    mask = np.kron(scene(0), np.ones((8, 8), np.uint8))
    project.plan["model"] = {"task": "segmentation", "classes": CLASSES}
    project.plan["gates"]["overlap"] = {"min": {"mean_dice": 0.1}}
    peaks = []
    for images in (20, 20, 220):  # The first run imports what the others need.
        folder = save_masks(
            project.path / f"masks-{len(peaks)}", [np.roll(mask, n + 20 * len(peaks)) for n in range(images)]
        )
        project.plan["datasets"]["test"] = {"masks": folder, "predictions": folder}
        project.save()
        plan = open_plan(project.path / "thresholds.toml")
        tracemalloc.start()
        Runner(plan, needs_of(plan), project.path / "cache", None).load(Source("test"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 50 * mask.nbytes


def test_class_indexes_and_a_predict_function(project):
    add_segmenter(project)
    save_segmenter("segmenter.onnx", tail=graphs.node("ArgMax", ["z"], ["y"], axis=1, keepdims=0))
    project.plan["model"]["output"] = "labels"
    assert estimate(checked(project), "overlap", "mean_dice") == 1
    Path("own.py").write_text("def both(image, run):\n    return run(image) + run(image[:, ::-1])[:, ::-1]\n")
    project.plan["model"]["predict"] = "own.py:both"
    assert estimate(checked(project), "overlap", "mean_dice") == 1


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda: Path("masks/eye-2.png").unlink(), "no mask for 1 of the 30 images: eye-2"),
        (lambda: Path("images/eye-2.png").unlink(), "have no image: eye-2.png"),
        (lambda: Image.new("L", (32, 64)).save("masks/eye-2.png"), "eye-2.png has 32 x 64 pixels"),
        (lambda: Image.new("L", (64, 64)).save("masks/eye-2.tif"), "several masks for eye-2"),
        (lambda: Image.linear_gradient("L").resize((64, 64)).save("masks/eye-2.png"), "Instance masks"),
        (lambda: Path("masks/eye-2.png").write_bytes(b"x"), "eye-2.png: it is cut short"),
    ],
)
def test_a_faulty_mask_is_named_and_nothing_passes(project, damage, said):
    add_segmenter(project)
    damage()
    run = checked(project)
    assert said in run.output and "PASS" not in run.statuses().values()


@pytest.mark.parametrize(
    ("table", "keys", "said"),
    [
        ("model", {"task": "instance-segmentation"}, "oriented boxes are not supported"),
        ("model", {"task": "classification"}, 'set task = "segmentation"'),
        ("dataset", {"void": 1}, "index of the class 'lesion'"),
        ("dataset", {"positive": [1], "negative": [0]}, "remove `positive`"),
    ],
)
def test_keys_that_do_not_fit_are_refused(project, table, keys, said):
    add_segmenter(project)
    (project.plan["model"] if table == "model" else project.plan["datasets"]["test"]).update(keys)
    assert said in refused(project)


@pytest.mark.parametrize("kind", ["segment", "pose", "obb"])
def test_an_export_of_instances_or_poses_is_said_to_be_unsupported(project, kind, capsys):
    add_segmenter(project)
    save_segmenter("segmenter.onnx", tags={"author": "Ultralytics", "task": kind})
    assert "are not supported" in refused(project)
    assert main(["compare", "segmenter.onnx", "segmenter.onnx", "--images", "images"]) != 0
    assert "are not supported" in capsys.readouterr().err


def test_annotations_of_instances_are_said_to_be_unsupported(project):
    add_segmenter(project, masks="instances.json")
    Path("instances.json").write_text("{}")
    assert "Instance masks, pose and oriented boxes are not supported" in checked(project).output


def test_init_writes_a_plan_that_passes(project):
    masks = add_segmenter(project)
    save_masks(project.path / "truth", masks, "_gt")
    flags = ["--masks", "truth", "--mask-suffix", "_gt", "--void", "255", "--resize", "stretch"]
    assert main(["init", "segmenter.onnx", "images", *flags, "--classes", *CLASSES]) == 0
    run = project.run("-k", "not speed", save=False)
    assert run.entry("accuracy", "mean_dice")["status"] == "PASS", run.output
    assert 'ignore = ["background"]' in Path("thresholds.toml").read_text()


def test_compare_tells_a_faithful_export_from_a_blind_one(project):
    add_segmenter(project)
    save_segmenter("same.onnx", bias=(0.01, 0, 0))
    save_segmenter("blind.onnx", bias=(0, -20, 0))
    flags = ["--images", "images", "--resize", "stretch", "--max-flip-rate", "0.2"]
    assert [main(["compare", "segmenter.onnx", new, *flags]) for new in ("same.onnx", "blind.onnx")] == [0, 1]
