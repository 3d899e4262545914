"""Copies, overlap and shortcuts: the data check, and what happens without asking. Images are synthetic."""

import shutil

import cv2
import numpy as np
from checking import add_synthetic, checked, experiment
from kit import COLOURS

NO_COPIES = {"duplicates": 0, "conflicting_duplicates": 0}


def photo(project, dataset, colour, number):
    return project.path / dataset / colour / f"photo-{number}.png"


def test_copies_and_overlap_are_counted_and_a_leak_spoils_accuracy(project):
    project.add_classifier("train", each=6, seed=1, role="training")
    project.add_classifier("leaves", each=12)
    project.plan["gates"] = {
        "accuracy": {"min": {"accuracy": 0.8}},
        "data": {"check": "data", "against": "train", "max": NO_COPIES | {"overlap": 0, "shortcut_auc": 0.6}},
    }
    clean = checked(project)
    assert clean.verdict["verdict"] == "PASS"
    assert not any("not checked" in line for line in clean.verdict["limitations"])

    for colour, number in [("red", 20), ("red", 21)]:
        shutil.copy(photo(project, "leaves", "red", 0), photo(project, "leaves", colour, number))
    shutil.copy(photo(project, "leaves", "blue", 0), photo(project, "leaves", "green", 20))
    shutil.copy(photo(project, "train", "red", 0), photo(project, "leaves", "red", 30))
    larger = cv2.resize(cv2.imread(str(photo(project, "train", "green", 1))), (128, 128))
    cv2.imwrite(str(photo(project, "leaves", "green", 31).with_suffix(".jpg")), larger)
    run = checked(project)
    found = {name: run.entry("data", name)["estimate"] for name in (*NO_COPIES, "overlap")}
    assert found == {"duplicates": 3, "conflicting_duplicates": 1, "overlap": 2}
    summary = next(
        t for part in run.verdict["experiments"] for t in part["tables"] if t["title"] == "Findings"
    )
    assert repr(summary["rows"][0]) == "['duplicates', 3]"
    assert sorted(row["how"] for row in run.table("data", "Also in").values()) == [
        "identical file",
        "near copy",
    ]
    assert run.entry("accuracy", "accuracy")["status"] == "INCONCLUSIVE"
    assert "photo-31" in run.output and "photo-31" not in str(run.verdict)

    del project.plan["gates"]["data"]
    assert checked(project).verdict["verdict"] == "INCONCLUSIVE"
    project.plan["datasets"]["leaves"]["exclude"] = {"red/photo-30.png": "seen", "green/photo-31.jpg": "seen"}
    assert checked(project).verdict["verdict"] == "PASS"


def test_copies_of_one_image_are_not_more_evidence(project):
    project.add_classifier(each=1)
    for colour in COLOURS:
        for number in range(1, 30):
            shutil.copy(photo(project, "leaves", colour, 0), photo(project, "leaves", colour, number))
    project.plan["gates"]["accuracy"] = {"min": {"accuracy": 0.8}}
    entry = checked(project).entry("accuracy", "accuracy")
    assert (entry["estimate"], entry["status"]) == (1, "INCONCLUSIVE")


def test_a_shared_patient_or_a_reused_table_is_a_leak(project):
    add_synthetic(
        project,
        "tuning",
        columns={"patient": [f"P{n}" for n in range(300)]},
        group="patient",
        role="calibration",
    )
    add_synthetic(
        project, "shared", seed=1, columns={"patient": [f"p{n}" for n in range(299, 599)]}, group="patient"
    )
    add_synthetic(project, "apart", seed=2, columns={"patient": range(300)}, group="patient")
    project.plan["datasets"]["renamed"] = {
        k: v for k, v in project.plan["datasets"]["tuning"].items() if k not in ("role", "group")
    }
    project.plan["rules"]["half"] = {"tau": 0.5}
    project.plan["gates"] = {
        name: {"dataset": name, "rule": "half", "min": {"auc": 0.6}}
        for name in ("apart", "shared", "renamed")
    }
    run = checked(project)
    assert list(run.statuses().values()) == ["PASS", "INCONCLUSIVE", "INCONCLUSIVE"]
    assert "1 of the images of shared also occur in tuning" in run.output


def test_an_image_size_that_gives_the_label_away_is_a_shortcut(project):
    project.add_classifier(each=15)
    for path in (project.path / "leaves" / "red").iterdir():
        cv2.imwrite(str(path), cv2.resize(cv2.imread(str(path)), (80, 64)))
    project.add_classifier("nearly uniform", each=15, seed=1)
    cv2.imwrite(str(photo(project, "nearly uniform", "red", 0)), np.zeros((50, 50, 3), np.uint8))
    project.plan["gates"] = {
        name: {"check": "data", "dataset": name, "max": {"shortcut_auc": 0.7}}
        for name in project.plan["datasets"]
    }
    run = checked(project)
    assert [(e["estimate"], e["status"]) for e in run.verdict["gates"]] == [(1, "FAIL"), (0.5, "PASS")]


def test_images_without_a_fingerprint_are_reported_as_not_checked(project):
    project.add_classifier("tiny", each=2, seed=1, role="training")
    for path in (project.path / "tiny").rglob("*.png"):
        cv2.imwrite(str(path), cv2.resize(cv2.imread(str(path)), (24, 24)))
    project.add_classifier("leaves", each=4)
    cv2.imwrite(str(photo(project, "leaves", "red", 0)), np.full((64, 64, 3), (0, 0, 200), np.uint8))
    project.plan["gates"] = {
        "data": {"check": "data", "against": "tiny", "max": {"duplicates": 0, "overlap": 0}}
    }
    run = checked(project)
    assert list(run.statuses().values()) == ["PASS", "INCONCLUSIVE"]
    assert "7 images have no fingerprint" in experiment(run, "data")["answer"]

    project.plan["gates"] = {"accuracy": {"min": {"accuracy": 0.5}}}
    unchecked = [
        line for line in checked(project).verdict["limitations"] if "too small or featureless" in line
    ]
    assert [line.split(" images")[0] for line in unchecked] == ["tiny: 6", "leaves: 1"]


def test_stored_cases_are_known_again_with_or_without_an_extension(project):
    project.add_counts("seen", role="calibration")
    ids = [f"seen-eye-{n}.png" for n in range(403)]
    labels = project.write_csv("again.csv", ["id", "grade"], zip(ids, [1] * 201 + [0] * 202, strict=True))
    project.plan["datasets"]["again"] = project.plan["datasets"]["seen"] | {"labels": labels, "role": "test"}
    project.plan["gates"]["g"] = {"dataset": "again", "rule": "half", "min": {"sensitivity": 0.9}}
    assert "403 of the images of again also occur in seen" in project.run().entry("g", "sensitivity")["doubt"]
