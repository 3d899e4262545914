"""Fine-tune an ImageNet network on a folder with one sub-folder per class; export fp32 and int8 ONNX."""

import argparse
import copy
import os
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads this when it is imported.

import numpy as np
import onnx
import onnxruntime
import timm
import torch
from onnxruntime import quantization
from PIL import Image, ImageOps
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils.data import DataLoader, Dataset, Subset, WeightedRandomSampler
from torchvision import transforms
from torchvision.datasets import ImageFolder

SIZE = 224
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CALIBRATION_IMAGES = 64
# The first layers suffer most from 8 bits and hold few weights: these shares of the graph may stay in float.
FLOAT_SHARES = (0, 0.1, 0.3, 0.5)
# thresholds.toml declares the same steps: stretch with Pillow's bilinear filter, then normalise.
PREPARE = transforms.Compose(
    [transforms.Resize((SIZE, SIZE)), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
)
# Colour tells one disease from another, so the hue is never shifted.
AUGMENT = transforms.Compose(
    [
        transforms.RandomResizedCrop(SIZE, scale=(0.6, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.RandomVerticalFlip(),
        transforms.ColorJitter(brightness=0.2, contrast=0.2),
        PREPARE,
    ]
)


def read_image(path: str) -> Image.Image:
    with Image.open(path) as image:
        return ImageOps.exif_transpose(image).convert("RGB")


def macro_f1(labels: np.ndarray, logits: np.ndarray) -> float:
    return f1_score(labels, logits.argmax(axis=1), average="macro")


def fine_tune(
    model: nn.Module, batches: DataLoader, validation: Dataset, options: argparse.Namespace
) -> None:
    """Train, and leave the model with the weights of the epoch that had the best validation macro-F1."""
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, options.epochs)
    best_score, best_weights = -1.0, {}
    for epoch in range(1, options.epochs + 1):
        model.train()
        for images, labels in batches:
            optimiser.zero_grad()
            logits = model(images.contiguous(memory_format=torch.channels_last))
            nn.functional.cross_entropy(logits, labels).backward()
            optimiser.step()
        if options.cosine:
            schedule.step()
        model.eval()
        with torch.no_grad():
            results = [(labels, model(images)) for images, labels in DataLoader(validation, 16)]
        score = macro_f1(*map(np.concatenate, zip(*results, strict=True)))
        print(f"epoch {epoch}: validation macro-F1 {score:.4f}", flush=True)
        if score >= best_score:
            best_score, best_weights = score, copy.deepcopy(model.state_dict())
    model.load_state_dict(best_weights)


def export_fp32(model: nn.Module, classes: list[str], path: Path) -> None:
    example = (torch.zeros(1, 3, SIZE, SIZE),)
    program = torch.onnx.export(
        model, example, input_names=["image"], output_names=["logits"], dynamo=True, verbose=False
    )
    proto = program.model_proto
    onnx.helper.set_model_props(proto, {"names": str(dict(enumerate(classes)))})
    onnx.save(proto, path)


class Feed(quantization.CalibrationDataReader):
    """A dataset's images, one at a time, as onnxruntime takes them."""

    def __init__(self, images: Dataset) -> None:
        self.inputs = ({"image": image.numpy()} for image, _ in DataLoader(images))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.inputs, None)


def decisions(path: Path, images: Dataset) -> np.ndarray:
    session = onnxruntime.InferenceSession(path)
    return np.array([session.run(None, inputs)[0].argmax() for inputs in Feed(images)])


def export_int8(fp32: Path, calibration: Dataset, validation: Dataset, path: Path) -> None:
    """Quantise as much of the graph as changes no validation decision, and at least half of it."""
    expected = decisions(fp32, validation)
    with tempfile.TemporaryDirectory() as scratch:
        prepared = Path(scratch, "prepared.onnx")
        quantization.quant_pre_process(fp32, prepared, skip_symbolic_shape=True)
        nodes = [node.name for node in onnx.load(prepared).graph.node]
        for share in FLOAT_SHARES:
            quantization.quantize_static(
                prepared,
                path,
                Feed(calibration),
                quant_format=quantization.QuantFormat.QDQ,
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QUInt8,  # Signed weights saturate on x86 without VNNI.
                nodes_to_exclude=nodes[: int(share * len(nodes))],
                extra_options={"CalibMovingAverage": True},  # One odd image must not stretch a range.
            )
            flips = np.count_nonzero(decisions(path, validation) != expected)
            print(f"first {share:.0%} in float: {flips} of {len(expected)} validation decisions change")
            if not flips:
                break


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="the training images, one sub-folder per class")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent, help="folder for the two models")
    parser.add_argument("--network", default="efficientnet_b0", help="a timm model name")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--cosine", action="store_true", help="lower the learning rate along a cosine")
    parser.add_argument("--from-scratch", action="store_true", help="download no pretrained weights")
    parser.add_argument("--seed", type=int, default=42)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    torch.manual_seed(options.seed)
    plain = ImageFolder(options.images, PREPARE, loader=read_image)
    augmented = ImageFolder(options.images, AUGMENT, loader=read_image)
    labels = np.array(plain.targets)
    fit, held = train_test_split(
        range(len(labels)), test_size=0.2, stratify=labels, random_state=options.seed
    )
    balanced = WeightedRandomSampler(1 / np.bincount(labels[fit])[labels[fit]], len(fit))
    batches = DataLoader(Subset(augmented, fit), min(16, len(fit)), sampler=balanced, drop_last=True)

    model = timm.create_model(options.network, not options.from_scratch, num_classes=len(plain.classes))
    nn.init.zeros_(model.get_classifier().weight)  # A random head would first undo the pretrained features.
    validation = Subset(plain, held)
    fine_tune(model, batches, validation, options)

    options.out.mkdir(parents=True, exist_ok=True)
    fp32 = options.out / "fp32.onnx"
    export_fp32(model, plain.classes, fp32)
    export_int8(fp32, Subset(plain, fit[:CALIBRATION_IMAGES]), validation, options.out / "int8.onnx")


if __name__ == "__main__":
    main()
