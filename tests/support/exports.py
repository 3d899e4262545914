"""Synthetic projects with a sound model, and graph surgery that breaks or merely re-exports it."""

import json
import tomllib

import cv2
import numpy as np
import onnx
from graphs import node, save
from onnx import helper, numpy_helper

from visado.example import fundus

CLASSES = ["north", "east", "south", "west"]
MATRIX = np.random.default_rng(0).normal(size=(48, 4)).astype(np.float32) * 2
IMAGENET = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]


def classifier(path, matrix=MATRIX, rows=(0, 32), batch=1, dtype="float32", **saving):
    """Linear in the colours of a 4 x 4 grid, which covers these rows of the input."""
    cell = [(rows[1] - rows[0]) // 4, 8]
    nodes = [
        node("Slice", ["x", "top", "bottom", "down"], ["band"]),
        node("AveragePool", ["band"], ["grid"], kernel_shape=cell, strides=cell),
        node("Sub", ["grid", "half"], ["centred"]),
        node("Flatten", ["centred"], ["flat"]),
        node("MatMul", ["flat", "matrix"], ["y"]),
    ]
    weights = {"top": rows[:1], "bottom": rows[1:], "down": [2]}
    weights |= {"half": np.array(0.5, dtype), "matrix": matrix.astype(dtype)}
    return save(path, nodes, weights, shape=(batch, 3, 32, 32), dtype=dtype, **saving)


def write_patchworks(folder, each=24):
    """Wide, grainy patchworks, filed under the class that the sound classifier clearly gives them."""
    random, counts = np.random.default_rng(1), [0] * len(CLASSES)
    while min(counts) < each:
        grid = random.integers(30, 226, (4, 4, 3))
        logits = (grid.transpose(2, 0, 1).ravel() / 255 - 0.5) @ MATRIX
        label, (second, first) = logits.argmax(), np.sort(logits)[-2:]
        if first - second > 2 and counts[label] < each:
            counts[label] += 1
            pixels = grid.repeat(16, axis=0).repeat(32, axis=1) + random.integers(-30, 31, (64, 128, 3))
            (folder / CLASSES[label]).mkdir(exist_ok=True)
            name = folder / CLASSES[label] / f"patchwork-{counts[label]}.png"
            cv2.imwrite(str(name), pixels.astype(np.uint8)[..., ::-1])
    return folder


def write_eyes(folder, count=60):
    """Synthetic eyes, half of them healthy, with their boxes in both COCO's and YOLO's form."""
    for name in ("images", "yolo"):
        (folder / name).mkdir()
    random, images, annotations = np.random.default_rng(5), [], []
    for n in range(count):
        eye = fundus.draw_eye(random, 3 * (n % 2), "north", 1)
        cv2.imwrite(str(folder / "images" / f"eye-{n}.png"), eye.pixels[..., ::-1])
        images.append({"id": n, "file_name": f"eye-{n}.png", "width": fundus.WIDTH, "height": fundus.HEIGHT})
        lines = []
        for kind, x, y, w, h in eye.boxes:
            box = [float(side) for side in (x - w / 2, y - h / 2, w, h)]
            annotations.append({"id": len(annotations), "image_id": n, "category_id": int(kind), "bbox": box})
            lines.append(
                f"{kind} {x / fundus.WIDTH} {y / fundus.HEIGHT} {w / fundus.WIDTH} {h / fundus.HEIGHT}\n"
            )
        (folder / "yolo" / f"eye-{n}.txt").write_text("".join(lines))
    categories = [{"id": n, "name": name} for n, name in enumerate(fundus.CLASSES)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "coco.json").write_text(json.dumps(coco))
    return folder


def operate(source, target, before=(), after=(), **image):
    """Copy a model with steps before its input and after its output. `image` changes the input's type."""
    model = onnx.load(source)
    graph, first, last = model.graph, model.graph.input[0], model.graph.output[0]
    inner_input, inner_output = first.name, last.name
    first.name, last.name = "new input", "new output"
    if image:
        first.CopyFrom(helper.make_tensor_value_info(first.name, **image))
    last.type.tensor_type.ClearField("shape")
    nodes = [*_chain(graph, first.name, before, inner_input), *graph.node]
    nodes += _chain(graph, inner_output, after, last.name)
    graph.ClearField("node")
    graph.node.extend(nodes)
    onnx.save(onnx.shape_inference.infer_shapes(model), target)
    return target


def step(operator, *constants, **attributes):
    """An operator on the last value. A constant that is a string names another value of the graph."""
    return operator, constants, attributes


def _chain(graph, start, steps, end):
    nodes, value = [], start
    for at, (operator, constants, attributes) in enumerate(steps):
        names = [c if isinstance(c, str) else f"{start} {at} {n}" for n, c in enumerate(constants)]
        for name, constant in zip(names, constants, strict=True):
            if not isinstance(constant, str):
                array = np.asarray(constant)
                array = array.astype(np.float32) if array.dtype == np.float64 else array
                graph.initializer.append(numpy_helper.from_array(array, name))
        nodes.append(node(operator, [value, *names], [value := f"{start} {at}"], **attributes))
    return [*nodes, node("Identity", [value], [end])]


BGR = [step("Gather", [2, 1, 0], axis=1)]


def apply_toml(plan, text):
    """Set the printed keys in a plan, as a user would."""

    def merge(table, keys):
        for key, value in keys.items():
            table[key] = merge(table.get(key, {}), value) if isinstance(value, dict) else value
        return table

    merge(plan, tomllib.loads(text))


def patchwork_plan(folder):
    """model.onnx beside sound.onnx, with no gate yet."""
    model = {"path": "model.onnx", "output": "logits", "classes": CLASSES}
    return {
        "model": model | {"preprocess": {"resize": "stretch"}},
        "references": {"original": {"path": "sound.onnx"}},
        "datasets": {"patchworks": {"images": str(folder)}},
    }
