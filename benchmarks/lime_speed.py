"""Time visado's LIME against the `lime` package: the same ONNX classifier, image and number of samples.

    python benchmarks/lime_speed.py [--model classifier.onnx] [--image leaf.jpg]

The model takes RGB with ImageNet's mean and std, and gives logits. The defaults are a MobileNetV3-Small with
random weights and a synthetic image. Needs the `training` extra and the `peers` group.
"""

import argparse
import contextlib
import io
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import joblib
import numpy as np
from lime.lime_image import LimeImageExplainer
from scipy.special import softmax

from visado.checks.explanations import quality
from visado.checks.explanations.explainer import ExplainedImage, Explainer
from visado.checks.explanations.maps import Map, superpixels
from visado.checks.explanations.recipe import Recipe
from visado.images.decoding import decode, read_bytes
from visado.models.pipeline import Model
from visado.plan.model_spec import ModelSpec, Preprocess

IMAGENET = Preprocess(resize="stretch", mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))


def random_model(path: Path) -> Path:
    import torch
    import torchvision

    torch.manual_seed(0)
    net, images = torchvision.models.mobilenet_v3_small(num_classes=4), torch.randn(4, 3, 224, 224)
    torch.optim.swa_utils.update_bn([images], net)
    torch.onnx.export(net.eval(), (images,), path, dynamic_shapes=({0: "batch"},), verbose=False)
    return path


def synthetic_image() -> np.ndarray:
    patches = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)
    return cv2.resize(patches, (224, 224), interpolation=cv2.INTER_CUBIC)


def spec_of(path: Path) -> ModelSpec:
    model = Model(ModelSpec(path=path, output="logits", preprocess=IMAGENET))
    logits = model.run(model.tensor(model.resize(synthetic_image())))[0]
    return model.spec.model_copy(update={"classes": tuple(map(str, range(logits.size)))})


def with_package(model: Model, resized: np.ndarray, recipe: Recipe, segment: Callable | None) -> Map:
    """The package gets every core, batches where the model takes them, and visado's quick preprocessing."""

    def probabilities(images: np.ndarray) -> np.ndarray:
        return softmax(model.run(np.concatenate([model.tensor(image) for image in images]))[0], axis=1)

    with contextlib.redirect_stderr(io.StringIO()):  # Its progress bar.
        found = LimeImageExplainer(random_state=0).explain_instance(
            resized,
            probabilities,
            top_labels=1,
            num_samples=recipe.samples,
            batch_size=model.port.shape[0] or 10,
            segmentation_fn=segment,
        )
    return Map(found.segments, np.array([w for _, w in sorted(found.local_exp[found.top_labels[0]])]))


def compare(spec: ModelSpec, pixels: np.ndarray, samples: int, rounds: int) -> None:
    recipe = Recipe(samples=samples, fill="superpixel-mean")  # The package's own fill.
    threaded = Model(spec, threads=joblib.cpu_count())
    resized = threaded.resize(pixels)
    with Explainer(spec) as explainer:
        runs = {
            "visado": lambda: ExplainedImage(explainer, resized, recipe).explain("lime"),
            "lime, its defaults": lambda: with_package(threaded, resized, recipe, None),
            "lime, same superpixels": lambda: with_package(
                threaded, resized, recipe, lambda image: superpixels(image, recipe.superpixels)
            ),
        }
        found = {name: run() for name, run in runs.items()}  # Also the warm-up.
        seconds: dict[str, list[float]] = {name: [] for name in runs}
        for _ in range(rounds):
            for name, run in runs.items():
                start = time.perf_counter()
                run()
                seconds[name].append(time.perf_counter() - start)

    print(f"{samples} samples, {joblib.cpu_count()} cores, median of {rounds} alternating rounds")
    for name, timings in seconds.items():
        median = statistics.median(timings)
        ratio = median / statistics.median(seconds["visado"])
        print(f"{name:24}{len(found[name].weights):4} superpixels {median:7.2f} s {ratio:6.2f}x")
    agreement = quality.correlation(found["visado"], found["lime, same superpixels"])
    print(f"On the same superpixels, the two maps correlate at {agreement:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--image", type=Path)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    pixels = decode(read_bytes(args.image)).pixels if args.image else synthetic_image()
    with tempfile.TemporaryDirectory() as folder:
        path = args.model or random_model(Path(folder, "mobilenet.onnx"))
        compare(spec_of(path), pixels, args.samples, args.rounds)


if __name__ == "__main__":
    main()
