"""Synthetic pictures of coloured shapes, their masks, and a model that segments them by colour."""

import cv2
import graphs
import numpy as np
from PIL import Image

CLASSES = ["background", "lesion", "disc"]
SIDE = 64


def scene(number):
    random, mask = np.random.default_rng(number), np.zeros((SIDE, SIDE), np.uint8)
    left, top = random.integers(6, 14, 2)
    mask[top : top + random.integers(10, 16), left : left + random.integers(10, 16)] = 1
    return cv2.circle(mask, random.integers(40, 48, 2).tolist(), int(random.integers(8, 12)), 2, -1)


def save_segmenter(path, bias=(0, 0, 0), order=(0, 1, 2), tail=None, **options):
    """A class's logit is the colour channel of its number."""
    weights = {
        "w": 10 * np.eye(3, dtype=np.float32)[list(order)].reshape(3, 3, 1, 1),
        "b": np.float32(bias)[list(order)],
    }
    nodes = [graphs.node("Conv", ["x", "w", "b"], ["z"]), tail or graphs.node("Identity", ["z"], ["y"])]
    return graphs.save(path, nodes, weights, shape=(1, 3, SIDE, SIDE), **options)


def save_masks(folder, masks, suffix=""):
    folder.mkdir(exist_ok=True)
    for number, mask in enumerate(masks):
        Image.fromarray(mask).save(folder / f"eye-{number}{suffix}.png")
    return folder.name


def add_segmenter(project, images=30, **keys):
    masks = [scene(number) for number in range(images)]
    noise = np.random.default_rng(0).integers(0, 40, (images, SIDE, SIDE, 3), np.uint8)
    save_masks(project.path / "images", np.eye(3, dtype=np.uint8)[masks] * 200 + noise)
    save_segmenter(project.path / "segmenter.onnx")
    project.plan["model"] = {
        "path": "segmenter.onnx",
        "task": "segmentation",
        "output": "logits",
        "classes": CLASSES,
        "ignore": ["background"],
        "preprocess": {"resize": "stretch"},
    }
    project.plan["datasets"]["test"] = {
        "images": "images",
        "masks": save_masks(project.path / "masks", masks),
    } | keys
    project.plan["gates"]["overlap"] = {"min": {"mean_dice": 0.7}}
    return masks
