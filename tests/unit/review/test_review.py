"""What the review page and predictions.csv hold after a run on synthetic data."""

import base64
import json
import zipfile

import cv2
import numpy as np
import pytest
import reviewed
from checking import add_synthetic, checked, counts
from reviewed import HOSTILE, SPOT, add_detector, kinds, page_data, predictions

from visado.review.drawing import PENS


def looks(row):
    return [(look, name) for look, _, name, *_ in row["sides"][-1]["images"][0]["boxes"]]


def by_name(section):
    return {row["name"]: row for row in section["rows"]}


def pixels_of(jpeg):
    return cv2.imdecode(np.frombuffer(base64.b64decode(jpeg), np.uint8), cv2.IMREAD_COLOR_RGB).astype(int)


def test_a_detectors_errors_are_named_with_the_boxes_that_the_rule_took_and_left(project):
    add_detector(project)
    checked(project)
    data = page_data(project)
    rows = by_name(data["sections"][0])
    assert kinds(data["sections"][0]) == {"faint": "missed", "alarm": "false alarm"}
    assert looks(rows["faint"]) == [("true", "spot"), ("rejected", "spot")]
    assert looks(rows["alarm"]) == [("accepted", "bleed"), ("rejected", "spot")]
    assert rows["faint"]["slices"]["site"] == [HOSTILE]
    picture = data["pictures"][rows["faint"]["sides"][0]["images"][0]["picture"]]
    assert picture == {"file": (project.path / "images/faint.png").as_uri(), "shown": True}

    alarm = predictions(project)["alarm"]
    assert (alarm["label"], alarm["score: spot"], alarm["score: bleed"]) == ("0", "0.1", "0.6")
    assert (alarm["decision: screening"], alarm["error: screening"]) == ("flagged", "false alarm")
    with zipfile.ZipFile(project.reports / "evidence.zip") as archive:
        assert not any(b"astray" in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize("keys", [{"min_classes": 2}, {"min_detections": 2}, {"min_area": 2000}])
def test_a_box_above_tau_is_rejected_where_the_rule_needs_more(project, keys):
    add_detector(project)
    project.plan["rules"]["half"] |= keys
    project.run()
    assert looks(by_name(page_data(project)["sections"][0])["found"]) == [
        ("true", "spot"),
        ("rejected", "spot"),
    ]


def test_a_failed_boxes_gate_gives_its_images(project):
    add_detector(project)
    project.plan["gates"] = {"placed": {"check": "boxes", "min": {"map50": 0.99}}}
    run = checked(project)
    section = page_data(project)["sections"][0]
    assert kinds(section) == {
        "astray": "missed and false boxes",
        "faint": "missed boxes",
        "alarm": "false boxes",
        "loose": "loose boxes",
    }
    assert looks(section["rows"][0]) == [("missed", "spot"), ("false", "spot")]
    assert "astray: 1, 1, 0" in run.output and "review.html" in run.output


def test_the_reports_thumbnails_tell_a_rejected_box_from_an_accepted_one(project):
    add_detector(project)
    project.plan["visado"]["show_images"] = True
    project.run()
    with zipfile.ZipFile(project.reports / "evidence.zip") as archive:
        missed, alarm = json.loads(archive.read("pictures.json"))["screening"]
    blue = [
        (np.abs(pixels_of(each["jpeg"]) - PENS["accepted"].colour).max(axis=2) < 45).sum()
        for each in (missed, alarm)
    ]
    assert blue[0] == 0 and blue[1] > 200
    assert "rejected" in missed["caption"] and "accepted" not in missed["caption"]


@pytest.mark.parametrize("keys", [{}, {"min_classes": 2}, {"min_detections": 2}])
def test_the_slider_counts_what_a_run_with_that_tau_counts(project, keys):
    truth, _ = add_synthetic(project)
    project.plan["model"]["output"] = "yolo-end2end"
    random = np.random.default_rng(1)
    found = [
        [f"eyes-eye-{case}", ("spot", "bleed")[random.integers(2)], round(random.uniform(0.1, 0.9), 2)]
        for case in np.repeat(np.arange(len(truth)), 3)
    ]
    project.write_csv("eyes-scores.csv", ["id", "class", "score"], found)
    taus = {0: (0.5, 0.4), 100: (0.6, 0.5), -170: (0.33, 0.23)}
    for steps, (spot, bleed) in taus.items():
        project.plan["rules"][f"r{steps}"] = {"tau": {"spot": spot, "bleed": bleed}} | keys
        project.plan["gates"][f"g{steps}"] = {"rule": f"r{steps}", "min": {"sensitivity": 0.999}}
    run = project.run()
    (slider,) = next(own for own in page_data(project)["sections"] if own["gates"] == ["g0"])["slider"]
    for steps in taus:
        flagged = [
            sum(n for level, n in slider[side] if level >= steps) for side in ("positives", "negatives")
        ]
        assert tuple(flagged) == counts(run.entry(f"g{steps}", "sensitivity"))[:2]


def test_out_of_fold_errors_are_those_that_the_gate_counts(project):
    add_synthetic(project)
    project.plan["model"]["output"] = "yolo-end2end"
    project.plan["rules"]["fitted"] = {"calibrate": {"on": "eyes", "method": "youden"}}
    project.plan["gates"]["folds"] = {
        "check": "cross_validation",
        "rule": "fitted",
        "min": {"sensitivity": 0.5},
    }
    _, false, missed, _ = counts(project.run().entry("folds", "sensitivity"))
    (section,) = page_data(project)["sections"]
    assert sorted(kinds(section).values()) == ["false alarm"] * false + ["missed"] * missed
    assert "slider" not in section
    for row in section["rows"]:
        assert ("reaches" in row["sides"][0]["remark"]) == (row["kind"] == "false alarm")


def test_a_group_is_one_error_with_all_of_its_images_and_the_ungradable_come_last(project):
    project.add_scores(
        "eyes",
        [9, 1, 0, 0, 0],
        {"lesion": [0.9, 0.1, 0.2, 0.1, 0.1]},
        {"patient": ["cy", "=ann", "=ann", "bo", "bo"]},
        group="patient",
        unit="group",
        ungradable=[9],
    )
    project.plan["rules"]["half"] = {"tau": 0.5}
    project.plan["gates"]["g"] = {"rule": "half", "min": {"sensitivity": 0.9}}
    project.run()
    (section,) = page_data(project)["sections"]
    assert list(kinds(section).items()) == [("=ann", "missed"), ("cy", "ungradable")]
    assert [image["name"] for image in section["rows"][0]["sides"][0]["images"]] == [
        "eyes-eye-1",
        "eyes-eye-2",
    ]
    assert predictions(project)["eyes-eye-2"]["group"] == "'=ann"


def test_a_comparison_has_old_beside_new(project):
    reviewed.add_comparison(project)
    checked(project)
    (section,) = page_data(project)["sections"]
    assert section["sides"] == ["shipped", "candidate"]
    said = [(row["kind"], *(side["decision"] for side in row["sides"])) for row in section["rows"]]
    assert said == [("newly wrong", "green", "red")] * 4


def test_a_comparison_lists_scores_that_moved_too_far_though_nothing_flips(project):
    add_detector(project)
    (project.path / "old.csv").write_text((project.path / "found.csv").read_text().replace("0.9,", "0.6,"))
    project.plan["references"] = {"old": {"predictions": "old.csv"}}
    limits = {"max_score_diff": 0.1}
    project.plan["gates"] = {"same": {"check": "comparison", "against": "old", "rule": "half", "max": limits}}
    project.run()
    assert next(iter(kinds(page_data(project)["sections"][0]).items())) == ("found", "scores or boxes moved")


def test_a_failed_robustness_gate_shows_the_changed_image(project):
    project.add_classifier(each=2)
    reviewed.save_colour_classifier(project.path / "model.onnx", [[9, -9, 0], [-9, 9, 0], [0, 0, 5]])
    gate = {"check": "robustness", "perturbations": {"hue": 120}, "max": {"flip_rate": 0.01}}
    project.plan["gates"]["steady"] = gate
    run = project.run()
    assert run.code == 1, run.output
    data = page_data(project)
    before, after = (
        data["pictures"][side["images"][0]["picture"]] for side in data["sections"][0]["rows"][0]["sides"]
    )
    assert before["shown"] and "jpeg" in after and "shown" not in after


@pytest.mark.parametrize(("suffix", "dtype"), [(".tif", np.uint8), (".png", np.uint16)])
def test_a_picture_is_made_of_what_a_browser_cannot_show(project, suffix, dtype):
    add_detector(project, suffix, dtype)
    project.plan["datasets"]["eyes"] |= {"bit_depth": 16} if dtype == np.uint16 else {}
    project.run()
    picture = page_data(project)["pictures"][0]
    assert "shown" not in picture and abs(pixels_of(picture["jpeg"])[SPOT[1] + 9, SPOT[0] + 9, 0] - 170) < 12


def test_only_the_odd_file_among_plain_ones_gets_a_picture_made(project):
    add_detector(project)
    path = str(project.path / "images/faint.png")
    cv2.imwrite(path, np.dstack([cv2.imread(path), np.zeros((reviewed.HEIGHT, reviewed.WIDTH), np.uint8)]))
    project.run()
    assert [own["file"].rsplit("/")[-1] for own in page_data(project)["pictures"] if "jpeg" in own] == [
        "faint.png"
    ]


def test_each_finding_of_an_image_is_an_error_of_its_own(project):
    reviewed.add_findings(project)
    checked(project)
    rows = page_data(project)["sections"][0]["rows"]
    assert [(row["name"], row["kind"], row["classes"]) for row in rows] == [
        ("part1", "missed", ["dent"]),
        ("part1", "false alarm", ["rust"]),
    ]
    assert predictions(project)["part1"]["decision: findings / rust"] == "flagged"


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ({}, [("part2", "too low"), ("part3", "too high"), ("part0", "too high")]),
        ({"classes": ["0", "1", "2"], "cuts": [0.5, 1.5]}, [("part2", "too low")]),
    ],
)
def test_values_are_listed_by_how_far_off_they_are(project, model, expected):
    reviewed.add_values(project, **model)
    checked(project)
    assert list(kinds(page_data(project)["sections"][0]).items()) == expected
    assert predictions(project)["part2"]["score: value"] == "0.75"


@pytest.mark.parametrize("has_images", [True, False])
def test_masks_are_painted_beside_their_truth(project, has_images):
    reviewed.add_masks(project)
    if not has_images:
        del project.plan["datasets"]["eyes"]["images"]
    checked(project)
    data = page_data(project)
    assert list(kinds(data["sections"][0]).values()) == ["missed structure", "poor overlap"]
    painted = pixels_of(data["pictures"][0]["jpeg"])
    assert (painted[50, 40].argmax(), painted[70, 145].argmax()) == (
        1,
        2,
    )  # Green where found, blue where missed.


def test_both_files_are_known_again_without_the_record_and_set_aside(project):
    add_detector(project)
    project.run()
    (project.reports / ".visado-written").unlink()
    assert project.run().code == 1
    kept = {path.name for path in (project.reports / "private/previous").iterdir()}
    assert kept == {"cases.csv", "predictions.csv", "review.html"}
