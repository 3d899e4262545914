import io

import cv2
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image
from pytest import approx
from scipy.spatial.distance import cdist
from sklearn.metrics import f1_score, jaccard_score

from visado.errors import DataError, ModelError
from visado.images.masks import read_mask
from visado.images.perturbations import DEFAULT_STRENGTHS, moved, perturb
from visado.images.placement import frame
from visado.plan.model_spec import ModelSpec, Preprocess
from visado.stats.estimate import Sampling
from visado.stats.mask_metrics import MASK_METRICS, Marks
from visado.stats.proportions import proportion
from visado.tasks.raw import Traced
from visado.tasks.registry import task_of
from visado.tasks.segmentation.boundaries import hd95
from visado.tasks.segmentation.counting import tally

CLASSES, VOID = ("a", "b", "c"), 3
seeds = st.integers(0, 2**32 - 1)


def blobs(random, values, shape):
    coarse = random.choice(random.choice(values, 3), random.integers(1, 8, 2))
    return cv2.resize(coarse.astype(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST)


def study(seed, true_values):
    """Pairs of a true and a predicted mask, of several sizes, in which classes are often absent."""
    random = np.random.default_rng(seed)
    shapes = [tuple(random.integers(3, 40, 2).tolist()) for _ in range(6)]
    return [(blobs(random, true_values, shape), blobs(random, 3, shape)) for shape in shapes]


def marks(pairs, **sampling):
    own = np.concatenate([tally(predicted, true, None, np.ones(3, bool)) for true, predicted in pairs])
    counts = (own[name] for name in ("true", "predicted", "hit", "hd95"))
    diagonal = np.hypot(own["width"], own["height"])
    return Marks(*counts, diagonal, sampling=Sampling(**{"draws": 99} | sampling), classes=CLASSES)


def values(sample, metric):
    return [MASK_METRICS[metric].estimate(sample, name).value for name in CLASSES]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(seeds)
def test_overlap_agrees_with_scikit_learn(seed):
    pairs = study(seed, 4)
    judged = [(true[true != VOID], predicted[true != VOID]) for true, predicted in pairs]
    true, predicted = map(np.concatenate, zip(*judged, strict=True))
    assume(len(set(true)) == 3)
    sample = marks(pairs)
    for name, score in (("dice", f1_score), ("iou", jaccard_score)):
        assert values(sample, name) == approx(score(true, predicted, average=None))
        assert MASK_METRICS[f"mean_{name}"].estimate(sample).value == approx(
            score(true, predicted, average="macro")
        )
    by_image = [np.mean([f1_score(t == at, p == at) for t, p in judged if at in t]) for at in range(3)]
    assert values(sample, "image_dice") == approx(by_image)


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore")
def test_hd95_and_image_dice_agree_with_monai():
    metrics, torch = pytest.importorskip("monai.metrics"), pytest.importorskip("torch")

    @settings(max_examples=25, deadline=None, derandomize=True)
    @given(seeds)
    def agree(seed):
        pairs, distances, dice = study(seed, 3), [], []
        assume(len(set(np.concatenate([true.ravel() for true, _ in pairs]))) == 3)
        for true, predicted in pairs:
            y, y_pred = (torch.tensor(mask == np.arange(3).reshape(1, 3, 1, 1)) for mask in (true, predicted))
            found = metrics.compute_hausdorff_distance(y_pred, y, include_background=True, percentile=95)[0]
            found = np.where(np.isin(range(3), predicted), found, np.hypot(*true.shape))
            distances.append(np.where(np.isin(range(3), true), found, np.nan))
            dice.append(metrics.compute_dice(y_pred, y)[0].numpy())
        assert values(marks(pairs), "hd95") == approx(np.nanmean(distances, axis=0), abs=1e-4)
        assert values(marks(pairs), "image_dice") == approx(np.nanmean(dice, axis=0), abs=1e-6)

    agree()


@pytest.mark.parametrize("width", [300, 4000, 9000])
def test_distances_are_exact_in_wide_images(width):
    one, other = np.random.default_rng(0).random((2, 1, width)).repeat(2, axis=1) < 20 / width
    one[0, 0] = other[1, -1] = True
    apart = cdist(np.argwhere(one), np.argwhere(other))
    assert hd95(one, other) == approx(max(np.quantile(apart.min(axis=axis), 0.95) for axis in (0, 1)))


def test_with_all_or_nothing_images_the_bounds_are_clopper_pearsons():
    full, found = np.zeros((30, 40), np.uint8), np.arange(50) >= 7
    sample = marks([(full, full + (not hit)) for hit in found], draws=20_000)
    exact = proportion(found, Sampling())
    assert tuple(MASK_METRICS["image_dice"].estimate(sample, "a")) == approx(tuple(exact), abs=0.005)
    missed = (50 * (1 - x) for x in (exact.value, exact.high, exact.low))
    assert tuple(MASK_METRICS["hd95"].estimate(sample, "a")) == approx(tuple(missed), abs=0.3)


def test_more_pixels_and_copies_in_a_group_are_no_more_evidence():
    pairs, dice = [pair for seed in range(4) for pair in study(seed, 3)], MASK_METRICS["mean_dice"]
    plain = dice.estimate(marks(pairs))
    larger = [tuple(mask.repeat(3, 0).repeat(3, 1) for mask in pair) for pair in pairs]
    assert tuple(dice.estimate(marks(larger))) == approx(tuple(plain))
    assert tuple(dice.estimate(marks(pairs * 3, clusters=np.tile(np.arange(24), 3)))) == approx(tuple(plain))
    assert tuple(dice.estimate(marks(pairs[::-1]))) == approx(tuple(plain))


def test_a_class_that_no_image_has_leaves_the_mean_undefined():
    mask = np.uint8([[0, 1], [1, 0]])
    sample = marks([(mask, mask)] * 20)
    assert np.isnan(MASK_METRICS["mean_dice"].estimate(sample).value)
    assert "no image has c" in sample.detail("mean_dice", None)


def decoded(values, size, output="logits", classes=CLASSES, resize="stretch", ending=None, side=16):
    task = task_of(ModelSpec(task="segmentation", output=output, classes=classes))
    raw = Traced({"y": values}, {"y": ending} if ending else {})
    return task.decode(raw, frame(Preprocess(resize=resize), (side, side), size), lambda: [raw])


@pytest.mark.parametrize("size", [(53, 37), (5, 7), (8, 8)])
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_scores_are_resized_before_the_highest_wins(size, axes):
    logits = np.random.default_rng(0).normal(size=(1, 3, 8, 8)).astype(np.float32)
    expected = cv2.resize(logits[0].transpose(1, 2, 0), size).argmax(axis=2)
    assert np.array_equal(decoded(logits.transpose(axes), size), expected)


def test_a_letterbox_is_undone_and_its_padding_never_bleeds_in():
    logits = np.zeros((1, 3, 16, 16), np.float32)
    logits[0, 2], logits[0, 2, 4:12], logits[0, 1, 4:8, :8] = 100, -1, 1
    expected = np.zeros((32, 64), np.uint8)
    expected[:18, :34] = 1  # Half a cell past its edge, where the two logits tie.
    assert np.array_equal(decoded(logits, (64, 32), resize="letterbox"), expected)


@pytest.mark.parametrize("output", ["logits", "labels"])
def test_what_a_crop_cuts_off_is_missed(output):
    values = np.ones((1, 16, 16), int) if output == "labels" else np.full((1, 3, 16, 16), -1, np.float32)
    mask = decoded(values, (32, 16), output, resize="center-crop")
    assert (mask == VOID).all(axis=0).tolist() == [True] * 8 + [False] * 16 + [True] * 8
    counts = tally(mask, np.full_like(mask, mask[0, 16]), None, np.ones(3, bool))[0]
    assert (counts["true"].sum(), counts["hit"].sum(), counts["predicted"].sum()) == (512, 256, 256)


@pytest.mark.parametrize(("output", "levels"), [("logits", (-0.2, 0.2)), ("probabilities", (0.4, 0.6))])
@pytest.mark.parametrize("shape", [(1, 1, 4, 4), (1, 4, 4, 1), (1, 4, 4)])
def test_one_plane_stands_for_the_second_class(output, levels, shape):
    mask = np.arange(16).reshape(4, 4) % 3 // 2
    assert np.array_equal(decoded(np.float32(levels)[mask].reshape(shape), (4, 4), output, ("a", "b")), mask)


@pytest.mark.parametrize(
    ("values", "keys", "said"),
    [
        (np.full((1, 1, 4, 4), 0.3), {"classes": ("a", "b")}, "never leave 0..1"),
        (np.full((1, 3, 4, 4), 1 / 3), {"ending": "softmax"}, "ends in a softmax"),
        (np.full((1, 3, 4, 4), 0.9), {"ending": "sigmoid"}, "overlap"),
        (np.full((1, 3, 4, 4), 0.9), {"output": "probabilities"}, "sum to 1"),
        (np.full((1, 4, 4), 3), {"output": "labels"}, "from 0 to 2"),
        (np.full((1, 4, 4), 0.5), {"output": "labels"}, "whole class indexes"),
        (np.zeros((1, 32, 8, 8)), {}, "Instance masks"),
        (np.zeros((1, 3)), {}, "needs an output of shape"),
    ],
)
def test_outputs_that_are_not_what_the_plan_says_are_refused(values, keys, said):
    with pytest.raises(ModelError, match=said):
        decoded(values, (4, 4), **keys)


@pytest.mark.parametrize("name", DEFAULT_STRENGTHS)
def test_a_mask_goes_where_its_image_does(name):
    mask = np.zeros((120, 200), np.uint8)
    mask[20:60, 130:180] = 1
    strength = DEFAULT_STRENGTHS[name][0]
    seen = perturb(np.dstack([mask * 200] * 3), name, strength, 0)[..., 0] > 100
    there = moved(mask, name, strength, outside=9)
    assert (seen != (there == 1)).sum() < 20
    assert (there[0, 0] == 9) == (name == "rotation")


MASK = np.uint8([[0, 1, 2], [2, 255, 0]])


def saved(picture, format="PNG", **options):
    picture.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def with_palette(indexes, colours):
    picture = Image.fromarray(np.uint8(indexes))
    picture.putpalette(np.uint8(colours).tobytes())
    return picture


@pytest.mark.parametrize(
    "data",
    [
        *(saved(Image.fromarray(MASK), format) for format in ("PNG", "TIFF", "BMP", "GIF")),
        *(saved(Image.fromarray(MASK).convert(mode)) for mode in ("RGB", "RGBA", "LA")),
        *(saved(Image.fromarray(MASK.astype(kind)), "TIFF") for kind in ("uint16", "int32", "float32")),
        saved(Image.fromarray(MASK.astype(np.uint16))),
        saved(with_palette(MASK, np.random.default_rng(0).integers(0, 256, (256, 3))), transparency=0),
        saved(with_palette([[3, 2, 1], [1, 0, 3]], np.repeat([255, 2, 1, 0], 3))),
    ],
    ids=lambda data: len(data),
)
def test_a_mask_reads_the_same_however_it_was_saved(data):
    assert np.array_equal(read_mask(data), MASK)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (saved(Image.fromarray(MASK), "JPEG"), "JPEG"),
        (saved(Image.new("RGB", (3, 2), "red")), "colours"),
        (saved(Image.fromarray(np.dstack([MASK] * 4))), "transparent"),
        (saved(Image.fromarray(np.float32(MASK) / 2), "TIFF"), "whole numbers"),
        (
            saved(Image.fromarray(MASK), "TIFF", save_all=True, append_images=[Image.fromarray(MASK)]),
            "several",
        ),
        (saved(Image.fromarray(MASK))[:45], "cut short"),
        (b"", "no image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_mask_is_refused(data, said):
    with pytest.raises(DataError, match=said):
        read_mask(data)
