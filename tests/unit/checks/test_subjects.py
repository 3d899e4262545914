"""Images of one subject: signs of them, and groups from ids and DICOM. The data is synthetic."""

import pytest
from checking import checked, refused

from visado.datasets.cases import Cases
from visado.datasets.subjects import signs_of_subjects, with_groups
from visado.errors import DataError
from visado.plan.dataset_spec import Dataset

EYES = [f"{n}_{side}" for n in range(100) for side in ("left", "right")]
ALONE = [f"image{n}" for n in range(200)]


def add_eyes(project, ids, column="site", **keys):
    rows = [(image, n // 100, n // 2) for n, image in enumerate(ids)]
    scores = [(image, 0.1 + 0.8 * (n // 100)) for n, image in enumerate(ids)]
    project.plan["model"]["classes"] = ["lesion"]
    project.plan["datasets"]["eyes"] = {
        "labels": project.write_csv("eyes.csv", ["id", "grade", column], rows),
        "predictions": project.write_csv("scores.csv", ["id", "lesion"], scores),
        "label": "grade",
        "positive": [1],
        "negative": [0],
    } | keys
    project.plan["rules"]["half"] = {"tau": 0.5}
    project.plan["gates"]["g"] = {"dataset": "eyes", "rule": "half", "min": {"sensitivity": 0.9}}


def sensitivity(project):
    return checked(project).entry("g", "sensitivity")


@pytest.mark.parametrize(
    ("ids", "column", "sign"),
    [
        (EYES, "site", "left and right"),
        ([f"{n // 2}{'LR'[n % 2]}.png" for n in range(200)], "site", "left and right"),
        (ALONE, "Patient ID", "'Patient ID'"),
        (ALONE, "patient_age", None),
        ([f"{n}_left" for n in range(200)], "site", None),
    ],
)
def test_accuracy_cannot_pass_where_the_data_shows_subjects_and_the_plan_none(project, ids, column, sign):
    add_eyes(project, ids, column)
    entry = sensitivity(project)
    assert entry["status"] == "PASS" if sign is None else sign in entry["doubt"]


def test_a_pattern_groups_as_a_column_does_and_independence_is_told(project):
    add_eyes(project, EYES, "patient", group="patient")
    by_column = sensitivity(project)
    add_eyes(project, EYES, group_pattern=r"^(\d+)_")
    assert sensitivity(project) == by_column and by_column["status"] == "PASS"
    add_eyes(project, EYES, independent=True)
    run = checked(project)
    assert run.entry("g", "sensitivity")["low"] > by_column["low"]
    assert "eyes is declared independent" in run.verdict["rests_on"][0]


def test_a_pattern_must_fit_every_id_and_stand_alone(project):
    add_eyes(project, EYES, group_pattern=r"^(\d+)_left")
    assert "finds nothing in the id 0_right" in checked(project).output
    add_eyes(project, EYES, group_pattern="(")
    assert "not a regular expression" in refused(project)
    add_eyes(project, EYES, group="site", independent=True)
    assert "give only one of" in refused(project)


def test_dicom_headers_show_subjects_and_give_groups(tmp_path):
    pydicom = pytest.importorskip("pydicom")
    paths = [tmp_path / name for name in ("a.dcm", "IM0002", "1.2.840.3")]
    for path, patient in zip(paths, ["P1", "p1", "P2"], strict=True):
        header = pydicom.Dataset()
        header.PatientID, header.SOPClassUID, header.SOPInstanceUID = patient, "1.2.3", "1.2.4"
        header.save_as(path, implicit_vr=True, little_endian=True, enforce_file_format=True)
    cases = Cases([path.name for path in paths], range(3), paths, None, None, None)
    assert list(signs_of_subjects(Dataset(images=tmp_path), cases)) == [
        "2 DICOM files share a PatientID with another"
    ]
    grouped = with_groups("scans", Dataset(images=tmp_path, group_dicom="PatientID"), cases)
    assert grouped.groups.tolist() == ["p1", "p1", "p2"]
    with pytest.raises(DataError, match="no DICOM tag StudyID"):
        with_groups("scans", Dataset(images=tmp_path, group_dicom="StudyID"), cases)


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        ("id\nother\ntrain/image7.jpg\n", 1),
        ("image7\nimage8\n", 2),
        ("image7.png\nimage8.png\n", 2),
        ("file,split\nimage7,train\nother,train\n", 1),
        ("id\nother\n", 0),
    ],
)
def test_a_training_set_may_be_a_list_of_ids(project, text, shared):
    add_eyes(project, ALONE)
    (project.path / "train.csv").write_text(text)
    project.plan["datasets"]["train"] = {"role": "training", "labels": "train.csv"}
    entry = sensitivity(project)
    assert entry["doubt"].startswith(f"{shared} of the images") if shared else entry["status"] == "PASS"


def test_the_other_eye_in_training_is_a_leak_and_a_list_of_ids_cannot_be_judged(project):
    add_eyes(project, [f"{n}_left" for n in range(200)], group_pattern=r"^(\d+)_")
    project.write_csv("train.csv", ["id"], [["7_right"], ["900_right"]])
    project.plan["datasets"]["train"] = {"role": "training", "labels": "train.csv"}
    assert sensitivity(project)["doubt"].startswith("1 of the images of eyes also occur in train")
    project.plan["datasets"]["train"] |= {"positive": [1], "negative": [0]}
    project.plan["gates"]["g"]["dataset"] = "train"
    assert "datasets.train needs `predictions`" in refused(project)


def test_shared_ids_are_overlap_whatever_their_scores(project):
    add_eyes(project, ALONE)
    others = project.write_csv("other.csv", ["id", "lesion"], [(image, 0.33) for image in ALONE])
    project.plan["datasets"]["train"] = project.plan["datasets"]["eyes"] | {
        "role": "training",
        "predictions": others,
    }
    assert sensitivity(project)["doubt"].startswith("200 of the images")
