"""The boxes check, against pycocotools on synthetic boxes."""

import json

import numpy as np
import pytest
from checking import checked
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from visado.datasets.cases import TrueBoxes
from visado.plan.model_spec import ModelSpec
from visado.stats import average_precision
from visado.tasks.detection import box_matches
from visado.tasks.detection.detections import Detections
from visado.tasks.detection.long_list import both_lists, with_long_list
from visado.tasks.registry import task_of

CLASSES = ["spot", "bleed", "unlabelled"]


def synthetic(seed=0, images=12):
    """Rows of image, class, x, y, width, height, and then the crowd flag or the score, which has ties."""
    random, true, found = np.random.default_rng(seed), [], []
    for image in range(images):
        for _ in range(random.integers(0, 7)):
            label, box = random.integers(2), random.integers([5, 5, 10, 10], [80, 80, 40, 40])
            true.append([image, label, *box, random.random() < 0.15])
            for _ in range(random.integers(0, 3) if image else 0):
                found.append([image, label, *(box + random.integers(-3, 4, 4)), random.integers(3, 10) / 10])
        for _ in range(random.integers(0, 4) if image else 0):
            found.append([image, random.integers(3), *random.integers(10, 50, 4), random.integers(1, 7) / 10])
    return np.array(true, float), np.array(found, float)


def as_coco(true, images):
    return {
        "info": {},
        "images": [
            {"id": n, "file_name": f"eye-{n}.png", "width": 128, "height": 128} for n in range(images)
        ],
        "categories": [{"id": n, "name": name} for n, name in enumerate(CLASSES)],
        "annotations": [
            {
                "id": n,
                "image_id": int(image),
                "category_id": int(label),
                "bbox": box,
                "area": box[2] * box[3],
                "iscrowd": int(crowd),
            }
            for n, (image, label, *box, crowd) in enumerate(true.tolist(), 1)
        ],
    }


def by_pycocotools(true, found, images=12, most=300, areas=(0, 1e10)):
    """Precision by class, IoU threshold and recall."""
    labelled = COCO()
    labelled.dataset = as_coco(true, images)
    labelled.createIndex()
    evaluator = COCOeval(labelled, labelled.loadRes(found[:, [0, 2, 3, 4, 5, 6, 1]]), "bbox")
    evaluator.params.maxDets, evaluator.params.areaRng = [most], [list(areas)]
    evaluator.evaluate()
    evaluator.accumulate()
    precision = evaluator.eval["precision"][..., 0, 0].transpose(2, 0, 1)
    return np.where(precision < 0, np.nan, precision)


def corners(rows):
    return np.column_stack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]])


def by_visado(true, found, weights, most=300, areas=(0, 1e10)):
    truth = TrueBoxes(*true[:, :2].T.astype(int), corners(true), true[:, 6] > 0, relative=False)
    detections = Detections(len(weights), *found[:, :2].T.astype(np.int32), found[:, 6], corners(found))
    return [
        average_precision.precision(own, weights)
        for own in box_matches.Matcher(detections, truth, 3, most).matches(areas)
    ]


def add_boxes(project, name, true, found, images=12):
    rows = [
        [f"eye-{row[0]:.0f}", int(row[1]), row[6], *box]
        for row, box in zip(found, corners(found), strict=True)
    ]
    rows += [[f"eye-{n}", -1, 0, 0, 0, 0, 0] for n in range(images) if n not in found[:, 0]]
    (project.path / f"{name}.json").write_text(json.dumps(as_coco(true, images)))
    project.plan["model"] = {"classes": CLASSES}
    project.plan["datasets"][name] = {
        "labels": project.write_csv(
            f"{name}-ids.csv", ["id", "grade"], [[f"eye-{n}", 1] for n in range(images)]
        ),
        "predictions": project.write_csv(
            f"{name}.csv", ["id", "class", "score", "x1", "y1", "x2", "y2"], rows
        ),
        "boxes": f"{name}.json",
    }
    project.plan["gates"][name] = {
        "check": "boxes",
        "dataset": name,
        "min": {"map50": 0.9, "map50_95": 0.01, "ap50": 0.1},
    }


@pytest.mark.parametrize(("seed", "at_once"), [(0, 100_000), (1, 7), (2, 1)])
def test_precision_is_that_of_pycocotools_however_the_images_are_batched(seed, at_once, monkeypatch):
    monkeypatch.setattr(box_matches, "PAIRS_AT_ONCE", at_once)
    true, found = synthetic(seed)
    assert true[:, 6].any()
    np.testing.assert_allclose(by_visado(true, found, np.ones(12, int)), by_pycocotools(true, found))


@pytest.mark.parametrize("seed", range(12))
def test_crowded_boxes_with_tied_overlaps_are_matched_as_by_pycocotools(seed):
    """On a coarse grid, many boxes contend for one, and overlaps fall exactly on the thresholds."""
    random, most, areas = (
        np.random.default_rng(seed),
        [300, 5][seed % 2],
        [(0, 1e10), (16, 20), (0, 12)][seed % 3],
    )

    def rows(count, last):
        grid = random.integers([0, 0, 0, 0, 3, 3], [3, 2, 3, 3, 6, 6], (count, 6))
        return np.column_stack([grid, last])[np.argsort(grid[:, 0])].astype(float)

    true, found = rows(60, random.random(60) < 0.1), rows(150, random.integers(1, 9, 150) / 10)
    np.testing.assert_allclose(
        by_visado(true, found, np.ones(12, int), most, areas), by_pycocotools(true, found, 12, most, areas)
    )


def test_a_bootstrap_weight_is_that_many_copies_of_the_image():
    true, found = synthetic()
    found[:, 6] += np.arange(len(found)) * 1e-6
    weights = np.array([1, 0, 2, 3, 0, 1, 1, 2, 0, 1, 0, 1])

    def copied(rows):
        drawn = enumerate(np.repeat(np.arange(12), weights))
        return np.array([[new, *row[1:]] for new, old in drawn for row in rows if row[0] == old])

    np.testing.assert_allclose(by_visado(true, found, weights), by_pycocotools(copied(true), copied(found)))


def test_gates_on_boxes(project):
    true, found = synthetic()
    perfect = np.array([[0, n % 2, 6 * (n % 20), 6 * (n // 20), 5, 5, 0] for n in range(200)], float)
    add_boxes(project, "usual", true, found)
    add_boxes(project, "blind", true, found[:0])
    add_boxes(project, "empty", true[:0], found)
    add_boxes(project, "one image", perfect, perfect + 0.9 * (np.arange(7) == 6), images=1)
    run = checked(project)
    ap = by_pycocotools(true, found).mean(axis=2)
    usual = [entry for entry in run.verdict["gates"] if entry["gate"] == "usual"]
    assert [entry["estimate"] for entry in usual] == pytest.approx(
        [ap[:2, 0].mean(), ap[:2].mean(), *ap[:2, 0], None]
    )
    assert all(entry["low"] < entry["estimate"] < entry["high"] for entry in usual[:4])
    outcomes = {name: run.entry(name, "map50") for name in ("blind", "empty", "one image")}
    assert [(entry["estimate"], entry["status"]) for entry in outcomes.values()] == [
        (0, "FAIL"),
        (None, "INCONCLUSIVE"),
        (1, "INCONCLUSIVE"),
    ]


def test_map_ranks_low_scores_that_no_other_gate_sees(project):
    true, found = synthetic()
    found[::2, 6] /= 100
    add_boxes(project, "all", true, found)
    project.write_csv("all-ids.csv", ["id", "grade"], [[f"eye-{n}", n % 2] for n in range(12)])
    project.plan["datasets"]["all"] |= {"positive": [1], "negative": [0]}
    project.plan["rules"] = {"low": {"tau": 0.05}}
    boxes = project.plan["gates"].pop("all")
    project.plan["gates"]["flags"] = {"rule": "low", "min": {"sensitivity": 0.1, "auc": 0.1}}
    alone = checked(project).verdict["gates"]
    project.plan["gates"] |= {
        "all": boxes,
        "cut": boxes | {"min_score": 0.35},
        "one": boxes | {"max_detections": 1},
    }
    run = checked(project)
    assert [entry for entry in run.verdict["gates"] if entry["gate"] == "flags"] == alone
    expected = [
        np.nanmean(precision[:, 0])
        for precision in (
            by_pycocotools(true, found),
            by_pycocotools(true, found[found[:, 6] >= 0.35]),
            by_pycocotools(true, found, most=1),
        )
    ]
    assert len(set(expected)) == 3
    assert [run.entry(gate, "map50")["estimate"] for gate in ("all", "cut", "one")] == pytest.approx(expected)
    assert "scores from 0.001, up to 300 detections" in run.output


def test_a_raw_head_is_ranked_under_every_class_and_decides_under_its_best():
    spec = ModelSpec(output="yolo-v8", classes=("spot", "bleed"))
    raw = {
        "y": np.array([[[20, 20, 10, 10, 0.6, 0.3], [60, 60, 10, 10, 0.0005, 0.01]]], np.float32).swapaxes(
            1, 2
        )
    }
    task, size = task_of(with_long_list(spec, 0.001)), (100, 100)
    found = task.collect([both_lists(task.as_cached(), raw, size)], np.array([size]))
    assert (found.label.tolist(), found.score.round(2).tolist()) == ([0], [0.6])
    assert found.long_list.label.tolist() == [0, 1, 1]
    assert found.long_list.score.round(2).tolist() == [0.6, 0.3, 0.01]
