"""Synthetic inputs that cost little to read or to run, so that a feature's own cost shows."""

import json

import cv2
import numpy as np
import pandas as pd
from labelled_sets import scenes, write_coco
from workloads import CLASSES, made_once

KINDS = ["red", "green", "blue"]


@made_once
def clinic(folder, cases):
    """One label table in each format, people's answers, and two models' scores and values."""
    folder.mkdir(exist_ok=True)
    random, ids = np.random.default_rng(0), pd.Index([f"eye-{n}" for n in range(cases)], name="image")
    grade = random.choice(5, cases, p=[0.5, 0.1, 0.25, 0.05, 0.1])
    columns = {
        "grade": grade,
        "patient": np.arange(cases) // 2,
        "sex": random.choice(["f", "m"], cases),
        "age": random.integers(18, 90, cases),
        "site": random.integers(cases // 200, size=cases),
    }
    labels = pd.DataFrame(columns, ids)
    labels.to_csv(folder / "labels.csv")
    labels.to_csv(folder / "labels.tsv", sep="\t")
    labels.to_excel(folder / "labels.xlsx")
    labels["grade"].to_csv(folder / "labels.txt", sep=" ", header=False)
    for person in range(5):
        said = np.where(random.random(cases) < 0.8, grade, random.integers(5, size=cases))
        pd.DataFrame({"grade": said}, ids).to_csv(folder / f"person-{person}.csv")
    pd.DataFrame({"value": (grade + random.normal(0, 0.6, cases)).round(4)}, ids).to_csv(
        folder / "values.csv"
    )
    logits = 3 * np.eye(5)[grade] + random.normal(size=(cases, 5))
    pd.DataFrame(logits.round(4), ids).to_csv(folder / "logits.csv")


@made_once
def many_classes(folder, classes):
    folder.mkdir(exist_ok=True)
    random, truth = np.random.default_rng(0), np.arange(5000) % classes
    ids = pd.Index([f"photo-{n}" for n in range(len(truth))], name="image")
    pd.DataFrame({"label": truth}, ids).to_csv(folder / "labels.csv")
    logits = 5 * np.eye(classes)[truth] + random.normal(size=(len(truth), classes))
    pd.DataFrame(logits.round(2), ids).to_csv(folder / "logits.csv")


@made_once
def annotations(folder, images):
    """The same true boxes in each format, and two exports' detections."""
    for part in ("yolo", "voc"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    true, found = scenes(images, len(CLASSES), 20)
    write_coco(folder, true, found, images, CLASSES)

    def listed(table):
        corners = {
            "x1": table["x"],
            "y1": table["y"],
            "x2": table["x"] + table["w"],
            "y2": table["y"] + table["h"],
        }
        names = {"image": table["image"].map("{:06}.png".format), "class": np.take(CLASSES, table["label"])}
        return pd.DataFrame(names | corners).round(2)

    listed(true).to_csv(folder / "boxes.csv", index=False)
    for name, shift in [("detections", 0), ("older", 0.5)]:
        rows = listed(found.assign(x=(found["x"] - shift).clip(0))).assign(
            score=found["score"], img_w=640, img_h=480
        )
        rows.to_csv(folder / f"{name}.csv", index=False)
    for image, own in true.groupby("image"):
        rows = own[["label", *"xywh"]].to_numpy().tolist()
        lines = (
            f"{at:.0f} {(x + w / 2) / 640} {(y + h / 2) / 480} {w / 640} {h / 480}\n"
            for at, x, y, w, h in rows
        )
        (folder / "yolo" / f"{image:06}.txt").write_text("".join(lines))
        objects = "".join(
            f"<object><name>{CLASSES[int(at)]}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
            f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
            for at, x, y, w, h in rows
        )
        (folder / "voc" / f"{image:06}.xml").write_text(f"<annotation>{objects}</annotation>")


def _picture(seed):
    """No two alike. The tint is its kind."""
    random = np.random.default_rng(seed)
    layers = (
        cv2.resize(random.random((n, n), np.float32), (160, 120), interpolation=cv2.INTER_CUBIC)
        for n in (5, 20)
    )
    tint = 60 + 40 * np.eye(3)[seed % 3] + random.normal(0, 8, 3)
    return (sum(layers)[..., None] * tint).clip(0, 255).astype(np.uint8)[..., ::-1]


@made_once
def class_folders(folder, first, count):
    for n in range(first, first + count):
        (folder / KINDS[n % 3]).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(folder / KINDS[n % 3] / f"{n:06}.jpg", _picture(n))


@made_once
def ultralytics_set(folder, count):
    for part in ("images", "labels"):
        (folder / part / "val").mkdir(parents=True, exist_ok=True)
    for n in range(count):
        cv2.imwrite(folder / "images" / "val" / f"{n:06}.jpg", _picture(n))
        (folder / "labels" / "val" / f"{n:06}.txt").write_text(f"{n % len(CLASSES)} 0.5 0.5 0.2 0.2\n")
    (folder / "data.yaml").write_text(
        json.dumps({"train": "images/val", "val": "images/val", "names": CLASSES})
    )


@made_once
def tint_classifier(path, gain, depth):
    """It tells `KINDS` by their mean colour, after `depth` convolutions that change little."""
    import onnx

    random, make = np.random.default_rng(0), onnx.helper.make_node
    weights, nodes = {}, [make("AveragePool", ["image"], ["map0"], kernel_shape=[4, 4], strides=[4, 4])]
    for at in range(depth):
        weights[f"w{at}"] = np.eye(3)[..., None, None] + random.normal(0, 0.002, (3, 3, 1, 1))
        nodes += [
            make("Conv", [f"map{at}", f"w{at}"], [f"sum{at}"]),
            make("Relu", [f"sum{at}"], [f"map{at + 1}"]),
        ]
    weights["head"] = gain * (np.eye(3) - 1 / 3)
    nodes += [
        make("GlobalAveragePool", [f"map{depth}"], ["mean"]),
        make("Flatten", ["mean"], ["flat"]),
        make("Gemm", ["flat", "head"], ["logits"]),
    ]
    image, logits = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name, shape in [("image", [1, 3, 64, 64]), ("logits", [1, 3])]
    )
    stored = [
        onnx.numpy_helper.from_array(values.astype(np.float32), name) for name, values in weights.items()
    ]
    graph = onnx.helper.make_graph(nodes, "tint", [image], [logits], stored)
    onnx.save(
        onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)]), path
    )
