"""A comparison of detectors sees boxes that move, and allows for a cut that loses none that count."""

import numpy as np
import pytest
from graphs import node, save

from visado import api

DETECTOR = {"output": "yolo-end2end", "resize": "stretch", "classes": ["landmark", "spot"]}


def lister(path, grown=1.0, cut=0.0):
    """One spot scores the image's mean red, and the other 0.38 of its mean green, which is below 0.25."""
    sides = np.array([-1, -1, 1, 1]) * grown
    rows = np.array([[[*(2 + sides), 0, 1], [*(6 + sides), 0, 1]]], np.float32)
    to_score = np.zeros((3, 12), np.float32)
    to_score[0, 4], to_score[1, 10] = 1, 0.38
    nodes = [
        node("ReduceMean", ["x"], ["colour"], axes=[2, 3], keepdims=0),
        node("MatMul", ["colour", "to_score"], ["all"]),
        node("ThresholdedRelu", ["all"], ["flat"], alpha=cut),
        node("Reshape", ["flat", "shape"], ["scores"]),
        node("Add", ["scores", "rows"], ["y"]),
    ]
    return save(path, nodes, {"rows": rows, "to_score": to_score, "shape": rows.shape})


def entry(evidence, metric):
    return next(result for result in evidence.gates if result.metric == metric)


@pytest.mark.parametrize("grown", [1.3, 1.6])
def test_grown_boxes_fail_although_no_decision_flips(project, grown):
    project.add_classifier(each=70)
    evidence = api.compare(lister("old.onnx"), lister("new.onnx", grown), "leaves", **DETECTOR)
    overlap = entry(evidence, "box_iou")
    assert (overlap.status, overlap.estimate) == ("FAIL", pytest.approx(1 / grown**2, abs=1e-3))
    assert entry(evidence, "flip_rate").status == "PASS"
    assert api.verify("reports/evidence.zip").verdict == "FAIL"


@pytest.mark.parametrize("order", [1, -1], ids=["the new file cuts", "the old file cuts"])
def test_a_cut_that_is_baked_in_below_tau_loses_nothing(project, order):
    project.add_classifier(each=70)
    files = [lister("raw.onnx"), lister("nms.onnx", cut=0.24999)][::order]
    evidence = api.compare(*files, "leaves", **DETECTOR)
    assert evidence.verdict == "PASS"
    assert any("lists no box below 0.250" in sentence for sentence in evidence.limitations)


def test_a_cut_above_tau_loses_boxes_that_count(project):
    project.add_classifier(each=70)
    evidence = api.compare(lister("raw.onnx"), lister("nms.onnx", cut=0.25), "leaves", tau=0.1, **DETECTOR)
    assert entry(evidence, "max_score_diff").status == "FAIL"
