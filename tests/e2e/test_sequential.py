"""With `sequential`, a pass ends at the first look that decides every limit. All data is synthetic."""

import csv
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from checking import checked
from graphs import node, red_detector, save
from kit import COLOURS, save_colour_classifier
from scipy.stats import binomtest
from segmenting import add_segmenter

from visado import api
from visado.cli import main
from visado.inference import engine, jobs

IMAGES = 660  # So there are looks after 100 and 350.
SCREENING = {"positive": ["red"], "negative": ["green", "blue"]}
LEFT_HALF = (0, 0, 4, 8)


def relabel(project, label=lambda n, colour: colour, **columns):
    """A label table for the class folders. Each column is a function of the row's number."""
    files = sorted((project.path / "leaves").rglob("*.png"))
    rows = (
        [f"{path.parent.name}/{path.name}", label(n, path.parent.name), *(own(n) for own in columns.values())]
        for n, path in enumerate(files)
    )
    table = project.write_csv("labels.csv", ["image", "label", *columns], rows)
    project.plan["datasets"]["leaves"] |= {"labels": table, "id": "image", "label": "label"}


def flow(run, name="leaves"):
    return next(each for each in run.verdict["datasets"] if each["dataset"] == name)


def read_ids(project):
    with (project.reports / "private/cases.csv").open() as file:
        return {row["id"] for row in csv.DictReader(file) if row["dataset"] == "leaves"}


def unread_files(project):
    """By the last run."""
    read = {str(Path(name).with_suffix("")) for name in read_ids(project)}
    files = sorted((project.path / "leaves").rglob("*.png"))
    return [path for path in files if f"{path.parent.name}/{path.stem}" not in read]


@pytest.fixture
def study(project):
    project.add_classifier(each=IMAGES // 3)
    project.plan["visado"] |= {"sequential": True, "diagnose": False}
    project.plan["gates"]["right"] = {"min": {"accuracy": 0.9}}
    return project


def test_a_clearly_good_model_passes_at_the_first_look(study, monkeypatch):
    inferred, compute = [], jobs.Predict.compute
    monkeypatch.setattr(jobs.Predict, "compute", lambda *a: (inferred.append(1), compute(*a))[1])
    monkeypatch.setattr(engine, "usable_cores", lambda: 2)
    run = checked(study)
    assert run.code == 0 and 100 <= len(inferred) < 200
    assert {key: flow(run)[key] for key in ("listed", "read", "unread", "analysed")} == {
        "listed": IMAGES,
        "read": 100,
        "unread": IMAGES - 100,
        "analysed": 100,
    }
    entry = run.entry("right", "accuracy")
    assert entry["confidence"] == 0.998 and "99.8% CI" in entry["message"]
    assert entry["low"] == pytest.approx(binomtest(100, 100).proportion_ci(0.998).low)
    for text in (run.output, *((study.reports / name).read_text() for name in ("report.html", "summary.md"))):
        assert "100 of 660 images were read" in text
        assert "The other 560 images were not checked for damage" in text
    assert "95% confidence" not in (study.reports / "report.html").read_text()


def test_the_default_reads_everything_and_a_warm_cache_changes_no_look(study):
    cold = checked(study)
    study.plan["visado"]["sequential"] = False
    whole = checked(study)
    assert (flow(whole)["read"], whole.entry("right", "accuracy")["confidence"]) == (IMAGES, None)
    study.plan["visado"]["sequential"] = True
    assert checked(study).verdict["gates"] == cold.verdict["gates"]


def test_a_clearly_bad_model_fails_early_and_is_diagnosed(study):
    study.plan["model"]["preprocess"]["channels"] = "bgr"
    study.plan["visado"] |= {"diagnose": True, "show_images": True}
    run = checked(study)
    assert (run.verdict["verdict"], flow(run)["read"]) == ("FAIL", 100)
    assert run.verdict["causes"] and "Diagnosis had only the images that were read" in run.output


@pytest.mark.parametrize("gate_on", ["bound", "estimate"])
def test_a_close_call_reads_everything_at_what_is_left_of_the_error_rate(study, gate_on):
    relabel(study, lambda n, colour: "green" if colour == "red" and n % 4 == 0 else colour)
    study.plan["visado"]["gate_on"] = gate_on
    run = checked(study)
    entry = run.entry("right", "accuracy")
    assert (flow(run)["read"], entry["confidence"]) == (IMAGES, 0.954)
    assert entry["low"] == pytest.approx(binomtest(IMAGES - 55, IMAGES).proportion_ci(0.954).low)
    assert any("no early look decided every limit" in line for line in run.verdict["limitations"])


def test_every_limit_must_be_decided_and_no_slice_is_lost(study):
    study.plan["gates"]["strict"] = {"min": {"accuracy": 0.97}}
    assert flow(checked(study))["read"] == 350
    rare, files = unread_files(study)[:12], sorted((study.path / "leaves").rglob("*.png"))
    relabel(study, site=lambda n: "far" if files[n] in rare else "near")
    study.plan["gates"]["strict"] = {"by": "site", "min": {"accuracy": 0.9}}
    run = checked(study)
    assert (flow(run)["read"], run.entry("strict", "accuracy", "far")["status"]) == (IMAGES, "INCONCLUSIVE")


def test_groups_are_read_whole(study):
    relabel(study, plant=lambda n: f"plant {n // 3}")
    study.plan["datasets"]["leaves"]["group"] = "plant"
    run = checked(study)
    assert run.code == 0 and flow(run)["read"] == 3 * flow(run)["groups"] == 351


def test_a_count_of_copies_still_gets_every_image(study):
    checked(study)
    shutil.copy(*unread_files(study)[:2])
    study.plan["gates"]["copies"] = {"check": "data", "max": {"duplicates": 0}}
    run = checked(study)
    assert (flow(run)["read"], run.entry("copies", "duplicates")["status"]) == (IMAGES, "FAIL")
    assert run.entry("right", "accuracy")["confidence"] is None
    assert any("gate copies needs every image" in line for line in run.verdict["limitations"])


def test_a_damaged_image_among_those_read_forbids_an_early_pass(study):
    checked(study)
    damaged = min(set((study.path / "leaves").rglob("*.png")) - set(unread_files(study)))
    damaged.write_bytes(damaged.read_bytes()[:200])
    run = study.run()
    assert run.verdict["verdict"] == "INCOMPLETE" and damaged.name in run.output


def test_what_needs_no_pixels_is_checked_on_every_image(study):
    """A leaked file, a lock, and the last release's images."""
    study.save()
    assert main(["lock"]) == 0 and checked(study).code == 0
    last, (leaked, other) = shutil.copy(study.reports / "evidence.zip", "last.zip"), unread_files(study)[:2]
    other.write_bytes(other.read_bytes() + b"\0")
    assert "lacks 1 of its locked images" in checked(study).output
    Path("thresholds.lock").unlink()

    Path("seen").mkdir()
    shutil.copy(leaked, "seen")
    study.plan["datasets"]["seen"] = {"role": "training", "images": "seen"}
    run = checked(study)
    assert (run.verdict["verdict"], flow(run)["read"]) == ("INCONCLUSIVE", 100)
    assert "100 of 660 images of leaves were read" in run.verdict["summary"]
    assert "also occur in seen" in run.entry("right", "accuracy")["doubt"]

    del study.plan["datasets"]["seen"]
    kept = min(set((study.path / "leaves").rglob("*.png")) - set(unread_files(study)))
    kept.rename(kept.with_name("z.png"))  # Now it may or may not be read, and is still there.
    assert not any(
        "no longer has" in x for x in checked(study, "--visado-previous", last).verdict["history"]["weakened"]
    )


def test_thresholds_are_fitted_on_every_image_and_known_again(study):
    study.add_classifier("tuning", each=60, seed=1, role="calibration", **SCREENING)
    study.plan["datasets"]["leaves"] |= SCREENING
    study.plan["rules"]["fitted"] = {"calibrate": {"on": "tuning", "method": "youden"}}
    study.plan["gates"]["right"]["dataset"] = "leaves"
    study.plan["gates"]["found"] = {"dataset": "leaves", "rule": "fitted", "min": {"sensitivity": 0.6}}
    run = checked(study)
    assert (run.code, flow(run)["read"], flow(run, "tuning")["read"]) == (0, 100, 180)

    study.plan["rules"]["fitted"]["calibrate"]["on"] = "leaves"
    assert flow(checked(study))["read"] == IMAGES
    study.plan["rules"] = tomllib.loads((study.reports / "operating_points.toml").read_text())["rules"]
    run = checked(study)
    assert (flow(run)["read"], run.entry("found", "sensitivity")["basis"]) == (100, "apparent")
    assert run.code == 1


def test_exclusions_weigh_as_they_do_on_the_whole(study):
    study.plan["datasets"]["leaves"]["exclude"] = {f"red/photo-{n}.png": "blurred" for n in range(60)}
    study.plan["gates"]["right"]["min"]["coverage"] = 0.7
    run = checked(study)
    assert (run.code, flow(run)["read"]) == (0, 100)
    assert run.entry("right", "coverage")["estimate"] == pytest.approx(600 / 660)


def test_a_fixed_sample_is_the_same_wherever_the_pass_ends(study):
    steady = {
        "check": "robustness",
        "images": 120,
        "perturbations": {"noise": 0.1},
        "max": {"flip_rate": 0.5},
    }
    study.plan["gates"]["steady"] = steady
    early = checked(study)
    study.plan["gates"]["right"]["min"]["accuracy"] = 0.999
    late = checked(study)
    assert (flow(early)["read"], flow(late)["read"]) == (350, IMAGES)
    assert early.entry("steady", "flip_rate", "noise") == late.entry("steady", "flip_rate", "noise")
    assert early.entry("steady", "flip_rate", "noise")["confidence"] is None


def test_x_still_refuses_before_the_first_look(study):
    save_colour_classifier("model.onnx", -np.eye(3))
    study.plan["gates"]["right"]["min"]["accuracy"] = 0.99
    run = checked(study, "-x")
    assert run.verdict["verdict"] == "FAIL" and run.entry("right", "accuracy")["best_case"]
    assert flow(run)["read"] < 100


def detection(project):
    red_detector("model.onnx", LEFT_HALF)
    project.plan["model"] |= {"output": "yolo-end2end", "classes": ["spot"]}
    for path in Path("leaves").rglob("*.png"):
        label = Path("boxes", *path.parts[1:]).with_suffix(".txt")
        label.parent.mkdir(parents=True, exist_ok=True)
        label.write_text("0 0.25 0.5 0.5 1\n" * (path.parent.name == "red"))
    project.plan["datasets"]["leaves"] |= SCREENING | {"boxes": "boxes"}
    project.plan["rules"]["half"] = {"tau": 0.5}
    project.plan["gates"]["right"] = {"rule": "half", "min": {"mcc": 0.5, "auc": 0.7}}
    project.plan["gates"]["placed"] = {"check": "boxes", "min": {"map50": 0.5}}


def multi_label(project):
    relabel(project)
    project.plan["model"]["task"] = "multi-label"
    project.plan["datasets"]["leaves"]["separator"] = "|"
    save_colour_classifier("model.onnx", 15 * np.eye(3) - 5)
    project.plan["gates"]["right"] = {"min": {"macro_auc": 0.7, "sensitivity": 0.6}}


def regression(project):
    relabel(project, lambda n, colour: COLOURS.index(colour))
    nodes = [
        node("ReduceMean", ["x"], ["colour"], axes=[2, 3], keepdims=0),
        node("MatMul", ["colour", "w"], ["y"]),
    ]
    save("model.onnx", nodes, {"w": np.float32([[-1.2], [1.3], [3.8]])})
    project.plan["model"] = {"path": "model.onnx", "output": "value", "preprocess": {"resize": "stretch"}}
    project.plan["gates"]["right"] = {"max": {"mae": 1}}


def segmentation(project):
    project.plan["datasets"], project.plan["gates"] = {}, {}
    add_segmenter(project, images=160)
    project.plan["references"] = {"old": {"predictions": "masks"}}
    project.plan["gates"]["same"] = {"check": "comparison", "against": "old", "max": {"mean_dice_drop": 0.3}}


def stored_reference(project):
    relabel(project)
    rows = list(csv.reader(Path("labels.csv").read_text().splitlines()))[1:]
    scores = ([name, *(float(colour == label) for colour in COLOURS)] for name, label in rows)
    project.plan["references"] = {
        "old": {
            "predictions": project.write_csv("old.csv", ["id", *COLOURS], scores),
            "output": "probabilities",
        },
        "reader": {"decisions": project.write_csv("reader.csv", ["id", "label"], rows)},
    }
    for name in project.plan["references"]:
        project.plan["gates"][name] = {"check": "comparison", "against": name, "max": {"accuracy_drop": 0.2}}


@pytest.mark.parametrize("set_up", [detection, multi_label, regression, segmentation, stored_reference])
def test_any_task_gives_the_figures_of_a_dataset_of_just_those_images(study, set_up):
    set_up(study)
    early = checked(study)
    ((name, dataset),) = study.plan["datasets"].items()
    assert (early.code, flow(early, name)["read"]) == (0, 100), early.output

    study.plan["visado"] |= {"sequential": False, "confidence": 0.998}
    with (study.reports / "private/cases.csv").open() as file:
        read = {row["id"] for row in csv.DictReader(file)}
    assert checked(study).code == 0
    with (study.reports / "private/cases.csv").open() as file:
        dataset["exclude"] = {row["id"]: "not read" for row in csv.DictReader(file) if row["id"] not in read}
    for one, other in zip(early.verdict["gates"], checked(study).verdict["gates"], strict=True):
        assert [one[key] for key in ("estimate", "low", "high")] == [
            other[key] for key in ("estimate", "low", "high")
        ]


@pytest.mark.parametrize("check", ["boxes", "comparison"])
def test_map_waits_for_a_rare_class(study, check):
    """COCO's mean passes over a class with no true box, so the first images alone would give 1."""
    detection(study)
    study.plan["model"]["classes"].append("rare")
    study.plan["references"] = {"old": {"path": "model.onnx"}}
    limits = {"boxes": {"min": {"map50": 0.6}}, "comparison": {"against": "old", "max": {"map50_drop": 0.5}}}
    study.plan["gates"] = {"placed": {"check": check} | limits[check]}
    assert flow(checked(study))["read"] == 100
    for path in unread_files(study)[:3]:
        Path("boxes", path.parent.name, path.name).with_suffix(".txt").write_text("1 0.5 0.5 0.2 0.2\n")
    run = checked(study)
    assert flow(run)["read"] > 100
    assert check == "comparison" or run.entry("placed", "map50")["status"] != "PASS"


def test_a_loss_waits_for_an_ungradable_case(study):
    relabel(study, lambda n, colour: "blurred" if n == 5 else colour)
    study.plan["datasets"]["leaves"]["ungradable"] = ["blurred"]
    study.plan["gates"]["right"] = {"max": {"cross_entropy": 3}}
    early = checked(study)
    study.plan["visado"]["sequential"] = False
    assert early.statuses() == checked(study).statuses()
    assert flow(early)["ungradable"] == 1 and flow(early)["read"] > 100


def test_compare_proves_a_flip_rate_on_350_images(study, capfd):
    flags = ["--images", "leaves", "--output", "logits", "--resize", "stretch", "--sequential"]
    assert main(["compare", "model.onnx", "model.onnx", *flags]) == 0
    assert "350 of 660 images were read" in capfd.readouterr().out
    assert main(["verify"]) == 0


def test_a_score_difference_is_judged_on_those_read_and_never_on_few(study):
    old, new = red_detector("old.onnx", LEFT_HALF), red_detector("new.onnx", LEFT_HALF)
    keys = {"output": "yolo-end2end", "resize": "stretch", "max_flip_rate": 0.2, "min_box_iou": 0.5}
    evidence = api.compare(old, new, "leaves", sequential=True, **keys)
    assert (evidence.verdict, evidence.datasets[0].read) == ("PASS", 350)
    assert any(line.endswith("or max_score_diff.") for line in evidence.rests_on)
