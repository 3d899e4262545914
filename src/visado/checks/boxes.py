"""How well the boxes are placed, by COCO's measures."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from visado.analysis import display
from visado.analysis.standing import standing
from visado.data.records import Detections, TrueBoxes
from visado.errors import DataError
from visado.evidence.records import Chart, Findings, Series, Support
from visado.evidence.study import Study
from visado.plan import gate
from visado.plan.schema import Plan
from visado.stats import average_precision
from visado.stats.average_precision import RECALLS, Matches

MOST_DETECTIONS = 300
METHOD = (
    f"Average precision is COCO's, computed by hotcoco with up to {MOST_DETECTIONS} detections an image, "
    "over the classes that have a true box. Its intervals come from a bootstrap over images, by cluster."
)


class Gate(gate.Gate):
    question = "Does it put its boxes in the right places?"
    needs_unseen_data = True

    def figures(self, plan: Plan) -> Collection[str]:
        return ["map50", "map50_95", "ap50"]

    def slices(self, figure: str, study: Study) -> Sequence[str | None]:
        return study.plan.model.classes if figure == "ap50" else [None]

    def validate_in(self, plan: Plan) -> None:
        if plan.model.is_classifier or plan.datasets[self.dataset].boxes is None:
            raise ValueError("this check needs a detector, and a dataset with `boxes`")


def measure(study: Study, gate: Gate) -> Findings:
    names, cases, found = study.plan.model.classes, study.cases(gate.dataset), study.outputs(gate.dataset)
    assert isinstance(found, Detections) and cases.boxes is not None
    evaluated = _evaluate(found, cases.boxes, len(names))
    precision = np.array(evaluated.eval["precision"])[..., 0, -1]  # IoU threshold, recall, class.
    ap = np.where(precision[:, 0] < 0, np.nan, precision.mean(axis=1)).T
    matches = _matches(evaluated.eval_imgs, len(names), len(cases))
    boxes = [int(own.true_boxes.sum()) for own in matches]
    cohort = study.image_cohort(gate.dataset, np.arange(len(cases)))
    draws = average_precision.resample(matches, cohort.clusters, study.plan.visado.seed)
    fields: dict[str, Any] = {
        "support": Support(cases=len(cases), noun="images"),
        **standing(study, gate.dataset),
    }

    def estimate(classes: Any, thresholds: Any) -> Any:
        value, drawn = _mean(ap[None, classes, thresholds])[0], _mean(draws[:, classes, thresholds])
        return average_precision.interval(
            value, drawn, int(np.sum(np.array(boxes)[classes])), study.sampling()
        )

    every = slice(None)
    overall = {"map50": estimate(every, 0), "map50_95": estimate(every, every)}
    ap50 = [estimate(at, 0) for at in range(len(names))]
    rows = [
        {"class": name, "true boxes": boxes[at], "ap50": display.cell(ap50[at]), "ap50_95": ap[at].mean()}
        for at, name in enumerate(names)
    ]
    rows.append(
        {
            "class": "all",
            "true boxes": sum(boxes),
            "ap50": display.cell(overall["map50"]),
            "ap50_95": display.cell(overall["map50_95"]),
        }
    )
    curves = [
        Series(name=name, x=RECALLS.tolist(), y=precision[0, :, at].tolist())
        for at, name in enumerate(names)
        if boxes[at]
    ]
    return Findings(
        answer=" and ".join(f"{name} is {display.number(value.value)}" for name, value in overall.items())
        + ".",
        figures=[
            *(display.figure(name, value, **fields) for name, value in overall.items()),
            *(
                display.figure("ap50", ap50[at], slice=name, detail=f"{boxes[at]} true boxes", **fields)
                for at, name in enumerate(names)
            ),
        ],
        tables=[display.records_table(f"Average precision ({fields['basis']})", rows)],
        charts=[
            Chart(
                title="Precision against recall at IoU 0.5",
                alt="One precision-recall curve per class; the table gives their areas.",
                x_label="recall",
                y_label="precision",
                series=curves,
                unit_square=True,
            )
        ],
        methods=[METHOD],
    )


def _mean(values: np.ndarray) -> np.ndarray:
    """Per row, over the entries that are defined."""
    return np.ma.masked_invalid(values.reshape(len(values), -1)).mean(axis=1).filled(np.nan)


def _evaluate(found: Detections, truth: TrueBoxes, classes: int) -> Any:
    from hotcoco import COCO, COCOeval

    if found.box is None or (truth.relative and found.sizes is None):
        reason = (
            "the `boxes` check needs stored predictions with x1,y1,x2,y2, and img_w,img_h for YOLO labels"
        )
        raise DataError(reason, reason)
    corners = (
        truth.box * np.tile(found.sizes[truth.case], 2)
        if truth.relative and found.sizes is not None
        else truth.box
    )
    annotations = [
        {
            "id": n,
            "image_id": case,
            "category_id": label,
            "bbox": box,
            "area": box[2] * box[3],
            "iscrowd": int(crowd),
        }
        for n, (case, label, box, crowd) in enumerate(
            zip(
                truth.case.tolist(),
                truth.label.tolist(),
                _xywh(corners).tolist(),
                truth.crowd.tolist(),
                strict=True,
            ),
            1,
        )
    ]
    labelled = COCO(
        {
            "images": [{"id": case, "width": 1, "height": 1} for case in range(found.cases)],
            "categories": [{"id": label, "name": str(label)} for label in range(classes)],
            "annotations": annotations,
        }
    )
    detected = labelled.load_res(np.column_stack([found.case, _xywh(found.box), found.score, found.label]))
    evaluator = COCOeval(labelled, detected, "bbox")
    params = evaluator.params
    params.max_dets, params.area_rng, params.area_rng_lbl = [MOST_DETECTIONS], [[0, 1e10]], ["all"]
    evaluator.params = params
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator


def _xywh(corners: np.ndarray) -> np.ndarray:
    corners = corners.astype(float)
    return np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def _matches(evaluated: list[dict[str, Any] | None], classes: int, images: int) -> list[Matches]:
    by_class: list[list[dict[str, Any]]] = [[] for _ in range(classes)]
    for entry in filter(None, evaluated):
        by_class[entry["category_id"]].append(entry)
    return [_merge(entries, images) for entries in by_class]


def _merge(entries: list[dict[str, Any]], images: int) -> Matches:
    order = np.argsort([-score for entry in entries for score in entry["dtScores"]], kind="stable")

    def mask(key: str) -> np.ndarray:
        parts = [np.array(entry[key], bool).reshape(10, -1) for entry in entries]
        return np.concatenate([np.empty((10, 0), bool), *parts], axis=1)[:, order]

    ids = np.array([entry["image_id"] for entry in entries], int)
    image = np.repeat(ids, np.array([len(entry["dtScores"]) for entry in entries], int))[order]
    true_boxes = np.bincount(ids, [np.logical_not(entry["gtIgnore"]).sum() for entry in entries], images)
    return Matches(image, mask("dtMatches"), mask("dtIgnore"), true_boxes)
