"""Synthetic inputs for the benchmarks. Each is made once, in the work folder. Models have random weights."""

import csv
import multiprocessing
import os
import shutil
import struct
import tomllib
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

CLASSES = ["optic_disc", "hard_exudate", "fovea", "hemorrhage", "cotton_wool_spot", "microhemorrhages"]
FUNDUS_SIZES = [
    (819, 614),
    (1050, 1050),
    (1050, 1050),
    (2048, 1536),
    (2416, 1736),
    (2588, 1958),
    (3216, 2136),
    (3388, 2588),
]
EXAMPLE_PLAN = Path(__file__).parents[1] / "thresholds.toml"
STUDY_GATES = ["release", "untuned", "uniform", "per_class", "stability", "area", "area_with_per_class"]


def made_once(make):
    """`make(path, ...)` runs only if `path` is not there yet."""

    def wrapper(path, *arguments):
        if not path.exists():
            partial = path.with_name(f"partial-{path.name}")
            partial.parent.mkdir(parents=True, exist_ok=True)
            # In a process of its own, since a command's peak memory is never less than its parent's.
            maker = multiprocessing.get_context("fork").Process(target=make, args=(partial, *arguments))
            maker.start()
            maker.join()
            if maker.exitcode:
                raise SystemExit(f"could not make {path}")
            partial.rename(path)
        return path

    return wrapper


def photograph(seed, size):
    """Structure at several scales and sensor noise, so that it compresses about as a photograph does."""
    random = np.random.default_rng(seed)
    small = sum(
        cv2.resize(random.random((n, n, 1), np.float32), (512, 512), interpolation=cv2.INTER_CUBIC)
        for n in (4, 24, 160)
    )
    tinted = (small[..., None] * random.uniform([10, 25, 50], [25, 45, 80])).clip(0, 250).astype(np.uint8)
    return cv2.add(cv2.resize(tinted, size), random.integers(0, 3, (size[1], size[0], 3), np.uint8))


def fundus(seed):
    width, height = FUNDUS_SIZES[seed % len(FUNDUS_SIZES)]
    field = cv2.circle(
        np.zeros((height, width, 3), np.uint8), (width // 2, height // 2), int(height * 0.55), (255,) * 3, -1
    )
    return photograph(seed, (width, height)) & field


def write_images(folder, count, name, draw):
    folder.mkdir(exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(
            pool.map(
                lambda n: Image.fromarray(draw(n)[..., ::-1]).save(folder / name.format(n), quality=95),
                range(count),
            )
        )


@made_once
def fundus_pngs(folder, count):
    write_images(folder, count, "{:06}.png", fundus)


@made_once
def jpegs(folder, count, size):
    write_images(folder, count, "{:06}.jpg", lambda n: photograph(n, size))


@made_once
def more_pngs(folder, source, count):
    """Copies that differ in a text chunk: as costly to decode, and never the same to the cache."""
    folder.mkdir(exist_ok=True)
    files = sorted(source.iterdir())
    for n in range(count):
        data, text = files[n % len(files)].read_bytes(), b"tEXtcopy\0%d" % n
        chunk = struct.pack(">I", len(text) - 4) + text + struct.pack(">I", zlib.crc32(text))
        (folder / f"{n:06}.png").write_bytes(data[:-12] + chunk + data[-12:])


@made_once
def tiny_pngs(folder, count):
    write_images(
        folder, count, "{:06}.png", lambda n: np.random.default_rng(n).integers(0, 256, (32, 32, 3), np.uint8)
    )


@made_once
def yolo26s(path):
    """Batch norms are settled and the scores lifted, so that it lists some 290 boxes an image."""
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false")
    import torch
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    torch.manual_seed(0)
    yolo = YOLO("yolo26s.yaml")
    network = DetectionModel("yolo26s.yaml", nc=len(CLASSES), verbose=False)
    network.names, network.args, network.task = dict(enumerate(CLASSES)), yolo.model.args, "detect"
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    batch = torch.from_numpy(
        cv2.dnn.blobFromImages([fundus(n) for n in range(3)], 1 / 255, (640, 640), swapRB=True)
    )
    with torch.no_grad():
        for branch in network.model[-1].one2one_cv3:
            branch[-1].bias.fill_(-7)
            branch[-1].weight.mul_(3)
        network.train()(batch)
    yolo.model = network.eval()
    yolo.model.pt_path = str(path.with_suffix(".pt"))
    shutil.move(yolo.export(format="onnx", imgsz=640, end2end=True), path)


@made_once
def re_export(path, source):
    """The same network in other bytes, so that it is new to the cache and passes a comparison."""
    import onnx

    model = onnx.load(source)
    model.doc_string = "exported again"
    onnx.save(model, path)


@made_once
def mobilenet(path):
    import timm
    import torch

    torch.manual_seed(0)
    network = timm.create_model("mobilenetv3_large_100", num_classes=2).eval()
    torch.onnx.export(network, (torch.zeros(1, 3, 224, 224),), path, external_data=False, verbose=False)


def label_table(path, images):
    """Every other image is positive."""
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(
            [["image", "grade"], *([image.name, n // 8 % 2] for n, image in enumerate(images))]
        )
    return str(path)


@made_once
def stored_study(folder, images, detections):
    """A calibration set and a test set of stored detections, in which positives score higher."""
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    for name in ("calibration", "test"):
        ids, rows = np.array([f"{name}-{n}" for n in range(images // 2)]), detections // 2
        grade = random.integers(1, 5, len(ids)) * (random.random(len(ids)) < 0.5)
        pd.DataFrame({"image": ids, "grade": grade}).to_csv(folder / f"{name}.csv", index=False)
        case = np.sort(np.append(np.arange(len(ids)), random.integers(len(ids), size=rows - len(ids))))
        corner, side = random.uniform(0, 2000, (2, rows)), random.lognormal(3, 0.7, (2, rows))
        score = 0.05 + 0.95 * random.beta(1, np.where(grade[case] > 0, 3, 12))
        table = {"id": ids[case], "class": random.integers(len(CLASSES), size=rows), "score": score.round(6)}
        table |= dict(zip(["x1", "y1", "x2", "y2"], np.vstack([corner, corner + side]).round(1), strict=True))
        pd.DataFrame(table).to_csv(folder / f"{name}-detections.csv", index=False)


def study_plan(model, datasets):
    """The built-in example's six experiments and its release gate, on other data."""
    plan = tomllib.loads(EXAMPLE_PLAN.read_text())
    sides = {"positive": [1, 2, 3, 4], "negative": [0]}
    return {
        "visado": {"diagnose": False},
        "model": model | {"ignore": plan["model"]["ignore"]},
        "datasets": {name: {"role": name} | sides | keys for name, keys in datasets.items()},
        "rules": plan["rules"],
        "gates": {name: plan["gates"][name] for name in STUDY_GATES},
    }
