"""Synthetic truths, with predictions or a model that gets most of them right. Each is made once."""

import json

import cv2
import numpy as np
import pandas as pd
from workloads import made_once, photograph

# Of ChestX-ray14's findings, rounded: from one image in six to one in five hundred.
PREVALENCES = [0.18, 0.12, 0.1, 0.056, 0.052, 0.047, 0.042, 0.03, 0.025, 0.022, 0.02, 0.015, 0.013, 0.002]
FINDINGS = [f"finding_{n}" for n in range(len(PREVALENCES))]
STRUCTURES = ["background", "organ", "tumour", "cyst", "speck"]
COLOURS = np.array([[60, 45, 30], [190, 90, 70], [90, 190, 90], [70, 90, 200], [220, 210, 90]])
BLOBS = [(1, 0.3), (2, 0.08), (3, 0.05), (12, 0.015)]  # By structure: how many, and their radius by height.


def scenes(images, classes, each):
    """True boxes and detections in 640 x 480 images, as in COCO: a few classes are most of the seven boxes.

    Each image has `each` detections: near misses around its boxes, some of a wrong class, and strays.
    """
    random = np.random.default_rng(0)
    shares = 1 / np.arange(1, classes + 1)

    def boxes(image):
        sides = (random.lognormal(4, 0.9, (len(image), 1)) * random.lognormal(0, 0.3, (len(image), 2))).clip(
            4, 470
        )
        table = pd.DataFrame(
            np.hstack([random.random(sides.shape) * ([640, 480] - sides), sides]), columns=[*"xywh"]
        )
        return table.assign(image=image, label=random.choice(classes, len(image), p=shares / shares.sum()))

    counts = random.geometric(1 / 7.3, images)
    true = boxes(np.repeat(np.arange(images), counts))
    found = boxes(np.repeat(np.arange(images), each))
    near = true.iloc[np.repeat(counts.cumsum() - counts, each) + random.integers(np.repeat(counts, each))]
    near, is_near = near.reset_index(drop=True), random.random(len(found)) < 0.4
    slip = random.exponential(0.3, len(found))
    sides = near[["w", "h"]].to_numpy()
    near[["x", "y"]] = (near[["x", "y"]] + sides * slip[:, None] * random.normal(0, 0.5, sides.shape)).clip(
        0, [630, 470]
    )
    near[["w", "h"]] = sides * np.exp(slip[:, None] * random.normal(0, 0.5, sides.shape))
    near[["w", "h"]] = np.minimum(near[["w", "h"]], [640, 480] - near[["x", "y"]].to_numpy())
    near["label"] = near["label"].where(random.random(len(found)) < 0.7, found["label"])
    found[is_near] = near[is_near]
    found["score"] = 0.001 + 0.999 * random.beta(0.5 + 6 * is_near * np.exp(-30 * slip), 6)
    return true.assign(crowd=random.random(len(true)) < 0.01).round(2), found.round(
        {"score": 5} | dict.fromkeys("xywh", 2)
    )


def write_coco(folder, true, found, images, classes):
    def records(table, **more):
        bbox = table[[*"xywh"]].to_numpy().tolist()
        columns = {"image_id": table["image"] + 1, "category_id": table["label"] + 1, "bbox": bbox} | more
        return pd.DataFrame(columns).to_dict("records")

    document = {
        "info": {},
        "images": [
            {"id": n + 1, "file_name": f"{n:06}.png", "width": 640, "height": 480} for n in range(images)
        ],
        "categories": [{"id": n + 1, "name": name} for n, name in enumerate(classes)],
        "annotations": records(
            true, id=true.index + 1, area=true["w"] * true["h"], iscrowd=true["crowd"] * 1
        ),
    }
    pd.DataFrame(document["images"])["file_name"].to_csv(folder / "images.csv", index=False)
    (folder / "annotations.json").write_text(json.dumps(document))
    (folder / "results.json").write_text(json.dumps(records(found, score=found["score"])))


@made_once
def coco_files(folder, images, classes):
    folder.mkdir(exist_ok=True)
    write_coco(folder, *scenes(images, len(classes), 100), images, classes)


@made_once
def finding_tables(folder, cases):
    """Findings go together, and a patient has about three images."""
    folder.mkdir(exist_ok=True)
    random, shape = np.random.default_rng(0), (cases, len(FINDINGS))
    illness = random.normal(size=shape) + 0.5 * random.normal(size=(cases, 1))
    truth = illness > np.quantile(illness, 1 - np.array(PREVALENCES))
    scores = 1 / (1 + np.exp(3 - 1.5 * truth - random.normal(size=shape)))
    ids = pd.Index([f"{n:08}.png" for n in range(cases)], name="image")
    labels = pd.DataFrame(truth * 1, ids, FINDINGS).assign(patient=random.integers(cases // 3, size=cases))
    labels.to_csv(folder / "labels.csv")
    pd.DataFrame(scores.round(6), ids, FINDINGS).to_csv(folder / "scores.csv")


@made_once
def outlined_images(folder, count, size, side, widths):
    """Structures of telling colours, masks that are drawn a little off, and a segmenter of `side` pixels."""
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "classes.txt").write_text("\n".join(STRUCTURES))
    grounds = [photograph(n, size) // 4 for n in range(50)]
    for n in range(count):
        random, shown, mask = np.random.default_rng(n), *np.zeros((2, *size[::-1]), np.uint8)
        for label, (blobs, radius) in enumerate(BLOBS, 1):
            for _ in range(blobs):
                centre, angle = random.uniform(0.1, 0.9, 2) * size, random.uniform(0, 180)
                axes = random.uniform(1.2, 2.8, 2) * radius * size[1] + 2
                cv2.ellipse(shown, (centre, axes, angle), label, -1)
                cv2.ellipse(mask, (centre + random.normal(0, 0.04, 2) * axes, axes, angle), label, -1)
        pixels = cv2.add(COLOURS.astype(np.uint8)[shown], grounds[n % len(grounds)])
        cv2.imwrite(folder / "images" / f"{n:06}.jpg", pixels[..., ::-1])
        cv2.imwrite(folder / "masks" / f"{n:06}.png", mask)
    _export_segmenter(folder / "segmenter.onnx", side, widths)


def _export_segmenter(path, side, widths):
    """A U-Net with random weights gives the cost, and the nearest colour gives the answer."""
    import torch
    from monai.networks.nets import UNet

    class Segmenter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.net = UNet(
                2, 3, len(COLOURS), widths, [2] * (len(widths) - 1), num_res_units=2, norm="batch"
            )
            self.colour = torch.nn.Conv2d(3, len(COLOURS), 1)
            centres = torch.tensor(COLOURS + 15.0).float() / 255
            self.colour.weight.data = 40 * centres[..., None, None]
            self.colour.bias.data = -20 * centres.square().sum(1)

        def forward(self, images):
            return self.colour(images) + 0.1 * self.net(images)

    torch.manual_seed(0)
    example = (torch.zeros(1, 3, side, side),)
    torch.onnx.export(Segmenter().eval(), example, path, external_data=False, verbose=False)


def segmentation_plan(folder):
    model = {"path": str(folder / "segmenter.onnx"), "task": "segmentation", "output": "logits"}
    return {
        "visado": {"diagnose": False},
        "model": model
        | {"classes": STRUCTURES, "ignore": STRUCTURES[:1], "preprocess": {"resize": "stretch"}},
        "datasets": {"scans": {"images": str(folder / "images"), "masks": str(folder / "masks")}},
        "gates": {"overlap": {"min": {"dice": 0.5, "iou": 0.4, "image_dice": 0.5}, "max": {"hd95": 100}}},
    }
