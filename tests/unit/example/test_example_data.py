import ast
import shutil
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from visado.example import fundus

DETECTOR = Path(fundus.__file__).with_name("detector.onnx")
LANDMARKS = (fundus.CLASSES.index("optic_disc"), fundus.CLASSES.index("fovea"))


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setattr(fundus, "PATIENTS_PER_SET", 12)
    fundus.write_example_data(tmp_path / "data")
    return tmp_path / "data"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def eyes(folder):
    for row in pd.read_csv(folder / "labels.csv").itertuples():
        image = cv2.imread(str(folder / "images" / row.image), cv2.IMREAD_COLOR_RGB)
        yield row.grade, image, np.loadtxt((folder / "boxes" / row.image).with_suffix(".txt"))


def test_every_patient_has_two_eyes_in_one_set(data):
    calibration, test = (pd.read_csv(data / name / "labels.csv") for name in ("calibration", "test"))
    assert list(test) == ["image", "patient", "grade", "site"]
    assert not set(calibration.patient) & set(test.patient)
    patients = pd.concat([calibration, test]).groupby("patient")
    assert set(patients.size()) == {2}
    assert (patients.grade.max() - patients.grade.min()).max() == 1


def test_only_diseased_eyes_have_lesion_boxes(data):
    for grade, _, boxes in eyes(data / "test"):
        assert np.isin(boxes[:, 0], LANDMARKS).sum() == 2
        assert (len(boxes) > 2) == (grade > 0)
        assert (abs(boxes[:, 1:3] - 0.5) + boxes[:, 3:] / 2 <= 0.5).all()


def test_no_two_images_are_the_same(data):
    assert len({path.read_bytes() for path in data.rglob("*.jpg")}) == 48


def test_current_data_is_left_alone(data, monkeypatch):
    monkeypatch.setattr(fundus, "draw_eye", lambda *_: pytest.fail("drew again"))
    fundus.write_example_data(data)


@pytest.mark.parametrize(
    "damage",
    [
        shutil.rmtree,
        lambda folder: next(folder.rglob("*.jpg")).unlink(),
        lambda folder: (folder / "stamp").write_text("an older generator"),
    ],
    ids=["absent", "incomplete", "stale"],
)
def test_a_damaged_set_comes_back_byte_for_byte(data, damage):
    before = contents(data)
    damage(data / "test")
    fundus.write_example_data(data)
    assert contents(data) == before


def test_the_detector_is_small_and_describes_itself():
    metadata = {entry.key: entry.value for entry in onnx.load(DETECTOR).metadata_props}
    assert ast.literal_eval(metadata["names"]) == dict(enumerate(fundus.CLASSES))
    assert DETECTOR.stat().st_size < 2e6
    assert b".py" not in DETECTOR.read_bytes()


def test_the_detectors_confident_boxes_lie_on_the_labelled_ones(data):
    session = onnxruntime.InferenceSession(DETECTOR)
    hits = []
    for _, image, boxes in eyes(data / "test"):
        pixels = cv2.resize(image, (256, 256)).transpose(2, 0, 1)[None] / np.float32(255)
        found = session.run(None, {"images": pixels})[0][0]
        labelled = np.hstack([boxes[:, 1:3] - boxes[:, 3:] / 2, boxes[:, 1:3] + boxes[:, 3:] / 2]) * 256
        for *corners, _, kind in found[found[:, 4] > 0.7]:
            hits.append(((abs(labelled - corners).max(axis=1) < 4) & (boxes[:, 0] == kind)).any())
    assert len(hits) > 48
    assert np.mean(hits) > 0.9
