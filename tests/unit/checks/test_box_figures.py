"""Boxes by size, at a rule, along the FROC curve and in pairs, against other libraries on synthetic boxes."""

import json

import cv2
import numpy as np
import pytest
from checking import checked, refused
from graphs import node, save
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import precision_score, roc_curve
from test_check_boxes import add_boxes, as_coco, by_pycocotools, corners, synthetic

from visado.datasets.cases import TrueBoxes
from visado.images.perturbations import perturb
from visado.stats.box_metrics import AREAS, BOX_METRICS, MatchedBoxes
from visado.stats.estimate import Sampling
from visado.tasks.detection.box_matches import Matcher
from visado.tasks.detection.detections import Detections
from visado.tasks.detection.moving import moved_boxes

SEEDS = st.integers(0, 2**16)
few = settings(max_examples=20, deadline=None, derandomize=True, database=None)


def evaluated(true, found, images=12):
    labelled = COCO()
    labelled.dataset = as_coco(true, images)
    labelled.createIndex()
    evaluator = COCOeval(labelled, labelled.loadRes(found[:, [0, 2, 3, 4, 5, 6, 1]]), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator


def hits_and_scores(true, found):
    """At an overlap of 0.5, without the detections on a crowd."""
    entries = [entry for entry in evaluated(true, found).evalImgs if entry and entry["aRng"] == [0, 1e10]]
    rows = [np.array([x["dtMatches"][0] > 0, x["dtScores"]])[:, x["dtIgnore"][0] == 0] for x in entries]
    is_hit, score = np.hstack(rows)
    return is_hit > 0, score


def matched(true, found, **keys):
    truth = TrueBoxes(*true[:, :2].T.astype(int), corners(true), true[:, 6] > 0, relative=False)
    listed = Detections(12, *found[:, :2].T.astype(np.int32), found[:, 6], corners(found))
    within = Matcher(listed, truth, 3, 100).matches
    matches = within()
    return MatchedBoxes(12, matches, within, matches, sampling=Sampling(), **keys)


def value(name, sample):
    return BOX_METRICS[name].estimate(sample).value


@few
@given(SEEDS)
def test_precision_by_size_is_that_of_pycocotools(seed):
    true, found = (rows * [1, 1, *[2 + seed % 3] * 4, 1] for rows in synthetic(seed))
    expected = evaluated(true, found).stats[3:6]
    sample = matched(true, found)
    np.testing.assert_allclose(
        [value(name, sample) for name in AREAS], np.where(expected < 0, np.nan, expected)
    )


@few
@given(SEEDS, st.sampled_from([0.1, 0.5, 1, 8]))
def test_shares_and_froc_are_those_of_scikit_learn_on_the_matches_of_pycocotools(seed, rate):
    true, found = synthetic(seed)
    (is_hit, score), boxes = hits_and_scores(true, found), (true[:, 6] == 0).sum()
    false, hits, _ = roc_curve(is_hit, score, drop_intermediate=False)
    within = hits[(false * (~is_hit).sum()).round() <= rate * 12].max() * is_hit.sum()
    sample = matched(true, found, false_boxes=rate)
    assert [
        value(name, sample) for name in ("box_precision", "box_recall", "froc_sensitivity")
    ] == pytest.approx([precision_score(is_hit, np.ones_like(is_hit)), is_hit.sum() / boxes, within / boxes])


@few
@given(SEEDS)
def test_a_drop_is_the_difference_of_pycocotools_figures(seed):
    true, found = synthetic(seed)
    worse = (found + np.array([0, 0, 2, 0, 0, 0, 0]))[np.arange(len(found)) % 4 > 0]
    samples = matched(true, found), matched(true, worse)
    expected = evaluated(true, found).stats[:2] - evaluated(true, worse).stats[:2]
    assert [BOX_METRICS[name].drop(*samples).value for name in ("map50_95", "map50")] == pytest.approx(
        expected
    )


def test_a_rule_keeps_boxes_by_class_and_area_and_leaves_map_alone(project):
    true, found = synthetic()
    add_boxes(project, "d", true, found)
    project.plan["model"]["ignore"] = ["unlabelled"]
    project.plan["rules"]["own"] = {"tau": {"spot": 0.4, "bleed": 0.7}, "min_area": 300}
    limits = dict.fromkeys(["box_precision", "box_recall", "map50", "froc_sensitivity"], 0.01)
    project.plan["gates"]["d"] |= {"rule": "own", "false_boxes": 0.25, "min": limits}
    run = checked(project)
    tau = np.array([0.4, 0.7, 2])[found[:, 1].astype(int)]
    is_hit, _ = hits_and_scores(true, found[(found[:, 6] >= tau) & (found[:, 4] * found[:, 5] >= 300)])
    assert [run.entry("d", name)["estimate"] for name in limits] == pytest.approx(
        [
            is_hit.mean(),
            is_hit.sum() / (true[:, 6] == 0).sum(),
            np.nanmean(by_pycocotools(true, found)[:, 0]),
            value("froc_sensitivity", matched(true, found[found[:, 1] < 2], false_boxes=0.25)),
        ]
    )
    assert run.table("d", "Boxes at the rule")["all"]["found"] == is_hit.sum()


def test_a_tau_fitted_here_makes_only_the_rules_figures_apparent(project):
    add_boxes(project, "d", *synthetic())
    project.write_csv("d-ids.csv", ["id", "grade"], [[f"eye-{n}", n % 2] for n in range(12)])
    project.plan["datasets"]["d"] |= {"positive": [1], "negative": [0]}
    project.plan["rules"]["own"] = {"calibrate": {"on": "d", "method": "fpr", "max_fpr": 0.5}}
    project.plan["gates"]["d"] |= {"rule": "own", "min": {"box_recall": 0, "map50": 0}}
    found = [(entry["basis"], entry["status"]) for entry in checked(project).verdict["gates"]]
    assert found == [("apparent", "INCONCLUSIVE"), ("held-out", "PASS")]


def test_by_judges_each_site_on_its_own_images(project):
    true, found = synthetic()
    add_boxes(project, "d", true, found)
    project.write_csv("d-ids.csv", ["id", "grade", "site"], [[f"eye-{n}", 1, "ab"[n % 2]] for n in range(12)])
    project.plan["gates"]["d"] |= {"by": "site", "min": {"map50": 0.1, "ap50": {"b / spot": 0.1}}}
    a, b = (by_pycocotools(true[true[:, 0] % 2 == n], found[found[:, 0] % 2 == n])[:, 0] for n in (0, 1))
    assert {
        entry["slice"]: entry["estimate"] for entry in checked(project).verdict["gates"]
    } == pytest.approx({"a": np.nanmean(a), "b": np.nanmean(b), "b / spot": b[0].mean()})


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"min": {"box_recall": 0.5}}, "box_recall needs the thresholds of a `rule`"),
        ({"rule": "half"}, "a rule has no part in the figures"),
        ({"check": "metrics", "rule": "half"}, 'map50 is a figure of check = "boxes"'),
    ],
)
def test_a_figure_and_its_keys_must_fit(project, keys, said):
    add_boxes(project, "d", *synthetic())
    project.plan["rules"]["half"] = {"tau": 0.5}
    project.plan["gates"]["d"] |= keys
    assert said in refused(project)


@pytest.mark.parametrize("cut", [0, 0.45], ids=["whole", "the reference has a cut"])
@pytest.mark.parametrize("rule", [False, True], ids=["alone", "beside a flip rate"])
def test_a_comparison_ranks_both_models_equally_deep(project, cut, rule):
    true, found = synthetic()
    found[::2, 6] /= 100
    worse = (found + np.array([0, 0, 3, 0, 0, 0, 0]))[np.arange(len(found)) % 4 > 0]
    add_boxes(project, "old", true, found[found[:, 6] >= cut])
    add_boxes(project, "d", true, worse)
    del project.plan["datasets"]["old"]
    project.plan["references"] = {"old": {"predictions": "old.csv"}}
    gate = {"check": "comparison", "against": "old", "max": {"map50_drop": 0.01, "map50_95_drop": 0.9}}
    if rule:
        project.plan["rules"]["half"] = {"tau": 0.5}
        gate |= {"rule": "half", "max": gate["max"] | {"flip_rate": 0.9}}
    project.plan["gates"] = {"same": gate}
    run = checked(project)
    lost = np.subtract(*(by_pycocotools(true, own[own[:, 6] >= cut]) for own in (found, worse)))
    assert [run.entry("same", name)["estimate"] for name in ("map50_drop", "map50_95_drop")] == pytest.approx(
        [np.nanmean(lost[:, 0]), np.nanmean(lost)]
    )
    assert ("the reference lists no lower score" in run.entry("same", "map50_drop")["detail"]) == (cut > 0)


@pytest.mark.parametrize(
    "change",
    [("flip_horizontal", 1), ("flip_vertical", 1), ("rotation", 25), ("rotation", -90), ("jpeg", 95)],
)
def test_a_true_box_follows_the_ellipse_that_it_holds(change):
    pixels = cv2.ellipse(np.zeros((200, 300, 3), np.uint8), (120, 70), (30, 10), 0, 0, 360, (255,) * 3, -1)
    truth = TrueBoxes(
        np.zeros(1, int), np.zeros(1, int), np.array([[90.0, 60, 151, 81]]), np.zeros(1, bool), False
    )
    x, y, width, height = cv2.boundingRect((perturb(pixels, *change, 0)[..., 0] > 127).astype(np.uint8))
    box = moved_boxes(truth, np.array([[300, 200]]), change).box[0]
    assert box == pytest.approx([x, y, x + width, y + height], abs=1.5)


def test_a_box_that_is_turned_out_of_view_counts_neither_way():
    boxes = np.array([[0.0, 0, 10, 10], [45, 45, 55, 55]])
    truth = TrueBoxes(np.zeros(2, int), np.zeros(2, int), boxes, np.zeros(2, bool), False)
    assert moved_boxes(truth, np.array([[100, 100]]), ("rotation", 45)).crowd.tolist() == [True, False]


def cell_detector(path, blind=()):
    """It gives each of 4 x 4 cells a box, with a score too low for `min_score` where the cell is red."""
    y, x = np.divmod(np.arange(16), 4)
    rows = np.column_stack([2 * x, 2 * y, 2 * x + 2, 2 * y + 2, 0 * x, 0 * x])[None].astype(np.float32)
    to_score = np.zeros((48, 96), np.float32)
    to_score[np.arange(16), 6 * np.arange(16) + 4] = 0.02 * ~np.isin(np.arange(16), blind)
    nodes = [
        node("AveragePool", ["x"], ["cells"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Flatten", ["cells"], ["colours"]),
        node("MatMul", ["colours", "to_score"], ["flat"]),
        node("Reshape", ["flat", "shape"], ["scores"]),
        node("Add", ["scores", "rows"], ["y"]),
    ]
    return str(save(path, nodes, {"rows": rows, "to_score": to_score, "shape": rows.shape}))


@pytest.fixture
def cells(project):
    """Each image has one red cell, in its left half."""
    (project.path / "images").mkdir()
    true = np.array([[n, 0, 32 * (n % 2), 32 * (n // 2 % 4), 32, 32, 0] for n in range(48)], float)
    for n, (x, y) in enumerate(true[:, 2:4].astype(int)):
        pixels = np.zeros((128, 128, 3), np.uint8)
        pixels[..., :2] = cv2.resize(
            np.random.default_rng(n).integers(0, 99, (16, 16, 2), np.uint8), (128, 128)
        )
        pixels[y : y + 32, x : x + 32, 2] = 200 + n
        cv2.imwrite(str(project.path / "images" / f"eye-{n}.png"), pixels)
    (project.path / "boxes.json").write_text(json.dumps(as_coco(true, 48)))
    project.plan["datasets"]["d"] = {"images": "images", "boxes": "boxes.json"}
    project.plan["model"] = {
        "path": cell_detector("model.onnx", blind=[3, 7, 11, 15]),
        "output": "yolo-end2end",
        "classes": ["spot", "bleed", "unlabelled"],
        "preprocess": {"resize": "stretch"},
    }
    return project


def test_a_model_loses_only_the_boxes_that_move_to_where_it_is_blind(cells):
    changes = {"flip_vertical": 1, "flip_horizontal": 1, "rotation": 90}
    cells.plan["gates"]["steady"] = {
        "check": "robustness",
        "perturbations": changes,
        "max": {"map50_drop": 0.2},
    }
    run = checked(cells)
    found = [run.entry("steady", "map50_drop", name) for name in changes]
    assert [entry["estimate"] for entry in found] == pytest.approx([0, 0.5, 0.25], abs=0.01)
    assert [entry["status"] for entry in found[:2]] == ["PASS", "FAIL"]


def test_a_reference_model_lists_its_low_scores_too(cells):
    cells.plan["model"]["path"] = cell_detector("new.onnx", blind=[0, 4, 8, 12])
    cells.plan["references"] = {"old": {"path": "model.onnx"}}
    cells.plan["gates"]["same"] = {"check": "comparison", "against": "old", "max": {"map50_95_drop": 0.1}}
    entry = checked(cells).entry("same", "map50_95_drop")
    assert (entry["status"], entry["estimate"]) == ("FAIL", pytest.approx(0.5, abs=0.01))
