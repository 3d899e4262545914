"""How well the boxes are placed, by COCO's measures."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from visado.analysis import display
from visado.analysis.box_matches import MOST_DETECTIONS, match_boxes
from visado.analysis.standing import standing
from visado.errors import some
from visado.evidence.records import Chart, Findings, Series, Support, Table
from visado.evidence.study import Study
from visado.plan import gate
from visado.plan.schema import Plan
from visado.stats import average_precision
from visado.stats.average_precision import RECALLS
from visado.stats.estimate import Estimate
from visado.tasks.detection.detections import Detections

METHOD = (
    "Average precision is COCO's, over the classes that have a true box. hotcoco matches up to "
    f"{MOST_DETECTIONS} detections of a class in an image. Intervals come from a bootstrap, by cluster."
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
    matches = match_boxes(found, cases.boxes, len(names))
    curves = np.array([average_precision.precision(own, np.ones(len(cases), int)) for own in matches])
    ap, boxes = curves.mean(axis=2), [len(own.true_image) for own in matches]
    clusters = study.image_cohort(gate.dataset, np.arange(len(cases))).clusters
    draws = average_precision.resample(matches, clusters, study.plan.visado.seed)

    def estimate(classes: slice, thresholds: int | slice) -> Estimate:
        value, drawn = _mean(ap[None, classes, thresholds])[0], _mean(draws[:, classes, thresholds])
        box_clusters = np.concatenate([clusters[own.true_image] for own in matches[classes]])
        return average_precision.interval(value, drawn, box_clusters, study.plan.visado.confidence)

    every = slice(None)
    map50, map50_95 = estimate(every, 0), estimate(every, every)
    ap50 = [estimate(slice(at, at + 1), 0) for at in range(len(names))]
    stands = standing(study, gate.dataset)
    fields: dict[str, Any] = {"support": Support(cases=len(cases), noun="images"), **stands}
    detail = f"{gate.dataset}: {sum(boxes)} true boxes in {len(cases)} images"
    rows: list[list[Any]] = [
        *([name, boxes[at], display.cell(ap50[at]), ap[at].mean()] for at, name in enumerate(names)),
        ["all", sum(boxes), display.cell(map50), display.cell(map50_95)],
    ]
    unlabelled = [name for name, count in zip(names, boxes, strict=True) if not count]
    return Findings(
        answer=f"mAP50 is {display.number(map50.value)} and mAP50-95 is {display.number(map50_95.value)}, "
        f"on {sum(boxes)} true boxes.",
        figures=[
            display.figure("map50", map50, detail=detail, **fields),
            display.figure("map50_95", map50_95, detail=detail, **fields),
            *(
                display.figure("ap50", ap50[at], slice=name, detail=f"{boxes[at]} true boxes", **fields)
                for at, name in enumerate(names)
            ),
        ],
        tables=[
            Table(
                title=f"Average precision ({stands['basis']})",
                columns=["class", "true boxes", "ap50", "ap50_95"],
                rows=rows,
            )
        ],
        charts=[_chart({name: curves[at, 0] for at, name in enumerate(names) if boxes[at]})],
        methods=[METHOD],
        limitations=[f"{gate.dataset} has no true box of {some(unlabelled)}, which mAP leaves out."]
        if unlabelled
        else [],
    )


def _mean(values: np.ndarray) -> np.ndarray:
    """Per row, over the entries that are defined."""
    return np.ma.masked_invalid(values.reshape(len(values), -1)).mean(axis=1).filled(np.nan)


def _chart(curves: dict[str, np.ndarray]) -> Chart:
    return Chart(
        title="Precision against recall at IoU 0.5",
        alt="One precision-recall curve per class; the table gives their areas.",
        x_label="recall",
        y_label="precision",
        series=[Series(name=name, x=RECALLS.tolist(), y=curve.tolist()) for name, curve in curves.items()],
        unit_square=True,
    )
