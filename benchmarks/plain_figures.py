"""What a user would write for the same figures: plain_figures.py NAME FOLDER prints them as JSON."""

import json
import os
import sys
from pathlib import Path

os.environ.update(ORT_DISABLE_TELEMETRY="1")

DRAWS = 1000
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def coco(folder):
    """pycocotools with its defaults. It gives no interval."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    truth = COCO(folder / "annotations.json")
    evaluator = COCOeval(truth, truth.loadRes(str(folder / "results.json")), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    names = ["map50_95", "map50", None, "map_small", "map_medium", "map_large"]
    return {name: value for name, value in zip(names, evaluator.stats, strict=False) if name}


def monai(folder):
    """OpenCV, onnxruntime and MONAI's metrics, as means over the images. It gives no interval."""
    import cv2
    import numpy as np
    import onnxruntime
    import torch
    from monai.metrics import DiceMetric, HausdorffDistanceMetric, MeanIoU

    session = onnxruntime.InferenceSession(folder / "segmenter.onnx")
    (port,) = session.get_inputs()
    metrics = {
        "image_dice": DiceMetric(include_background=False, reduction="mean_batch"),
        "image_iou": MeanIoU(include_background=False, reduction="mean_batch"),
        "hd95": HausdorffDistanceMetric(include_background=False, percentile=95, reduction="mean_batch"),
    }
    for path in sorted((folder / "images").iterdir()):
        pixels = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)
        true = cv2.imread(str(folder / "masks" / f"{path.stem}.png"), cv2.IMREAD_GRAYSCALE)
        resized = cv2.resize(pixels, port.shape[:1:-1]).astype(np.float32) / 255
        (logits,) = session.run(None, {port.name: resized.transpose(2, 0, 1)[None]})
        predicted = cv2.resize(logits[0].transpose(1, 2, 0), true.shape[::-1]).argmax(axis=-1)
        classes = np.arange(logits.shape[1]).reshape(1, -1, 1, 1)
        for metric in metrics.values():
            metric(torch.from_numpy(predicted == classes), torch.from_numpy(true == classes))
    names = (folder / "classes.txt").read_text().split()[1:]
    return {
        f"{figure} {name}": value
        for figure, metric in metrics.items()
        for name, value in zip(names, metric.aggregate().tolist(), strict=True)
    }


def bootstrap(folder):
    """scikit-learn's AUC of each class and their mean, with percentile intervals."""
    import numpy as np
    import pandas as pd
    from sklearn.metrics import roc_auc_score

    scores = pd.read_csv(folder / "scores.csv", index_col=0)
    truth = pd.read_csv(folder / "labels.csv", index_col=0).loc[scores.index, scores.columns].to_numpy()
    names, scores, random = scores.columns, scores.to_numpy(), np.random.default_rng(0)
    picks = (random.integers(len(truth), size=len(truth)) for _ in range(DRAWS))
    draws = np.array([roc_auc_score(truth[rows], scores[rows], average=None) for rows in picks])
    print(np.percentile(np.column_stack([draws, draws.mean(axis=1)]), [2.5, 97.5], axis=0))
    areas = roc_auc_score(truth, scores, average=None)
    return {f"auc {name}": area for name, area in zip(names, areas, strict=True)} | {
        "macro_auc": areas.mean()
    }


def nodes(folder):
    """On every tenth test image: quantise each node alone, then leave ever more of the worst in float.

    It takes the scales from the int8 file, which is much quicker than to calibrate for each node.
    """
    import numpy as np
    import onnx
    import onnxruntime
    from PIL import Image
    from scipy.special import softmax

    def tensor(path):
        resized = Image.open(path).convert("RGB").resize((224, 224), Image.BILINEAR)
        values = (np.asarray(resized) / 255 - IMAGENET[0]) / IMAGENET[1]
        return values.astype(np.float32).transpose(2, 0, 1)[None]

    tensors = [tensor(path) for path in sorted((folder / "test").glob("*/*"))[::10]]
    original, twin = (onnx.load(folder / name) for name in ("classifier.onnx", "classifier-int8.onnx"))
    twins = {node.name: node for node in twin.graph.node}
    quantised_tensors = {node.input[0] for node in twin.graph.node if node.op_type == "QuantizeLinear"}

    def scores(quantised):
        session = onnxruntime.InferenceSession(_partly_quantised(original, twin, quantised))
        logits = np.concatenate([session.run(None, {original.graph.input[0].name: x})[0] for x in tensors])
        return softmax(logits, axis=1)

    onnxruntime.set_default_logger_severity(3)
    wanted = scores([])
    names = [
        node.name
        for node in original.graph.node
        if node.name in twins and quantised_tensors.intersection(twins[node.name].output)
    ]
    ranked = sorted(names, key=lambda name: -np.abs(scores([name]) - wanted).max(axis=1).mean())
    kept = 1
    while (scores(ranked[kept:]).argmax(axis=1) != wanted.argmax(axis=1)).any():
        kept *= 2
    return {"nodes": len(ranked), "in float": ranked[:kept]}


def _partly_quantised(original, twin, quantised):
    """The float graph, in which these nodes have the int8 file's weights, and round what they touch."""
    import onnx

    makers = {name: node for node in twin.graph.node for name in node.output}
    quantisers = {node.input[0]: node for node in twin.graph.node if node.op_type == "QuantizeLinear"}
    constants = {each.name: each for each in twin.graph.initializer}
    rounded, weights = set(), {}
    for node in (node for node in twin.graph.node if node.name in quantised):
        rounded |= quantisers.keys() & node.output
        for at, source in enumerate(map(makers.get, node.input)):
            if source and source.op_type == "DequantizeLinear" and source.input[0] in constants:
                weights[node.name, at] = source
            elif source and source.op_type == "DequantizeLinear":
                rounded.add(makers[source.input[0]].input[0])
    model, added = onnx.ModelProto(), {}
    model.CopyFrom(original)
    for node in model.graph.node:
        for at, name in enumerate(node.input):
            if source := weights.get((node.name, at)):
                node.input[at] = f"{source.output[0]} rounded"
                added[node.input[at]] = source.op_type, source.input
            elif name in rounded:
                node.input[at] = f"{name} rounded"
                added[f"{name} integer"] = "QuantizeLinear", quantisers[name].input
                added[node.input[at]] = "DequantizeLinear", [f"{name} integer", *quantisers[name].input[1:]]
    model.graph.node.extend(onnx.helper.make_node(kind, inputs, [x]) for x, (kind, inputs) in added.items())
    used = {name for _, inputs in added.values() for name in inputs}
    model.graph.initializer.extend(constants[name] for name in used & constants.keys())
    return model.SerializeToString()


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    print(json.dumps({job.__name__: job for job in (coco, monai, bootstrap, nodes)}[name](Path(folder))))
