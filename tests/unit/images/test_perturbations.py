import subprocess
import sys

import cv2
import numpy as np
import pytest

from visado.images.perturbations import DEFAULT_NAMES, DEFAULT_STRENGTHS, RANGES, UNITS, perturb

PICTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (30, 40, 3), dtype=np.uint8), (400, 300))
PICTURE.flags.writeable = False


def flat(*colour):
    return np.full((64, 64, 3), colour, np.uint8)


def hue_of(pixels):
    return cv2.cvtColor(pixels.astype(np.float32), cv2.COLOR_RGB2HSV)[..., 0]


def test_the_tables_agree():
    assert set(DEFAULT_STRENGTHS) == set(UNITS) == set(RANGES) == {*DEFAULT_NAMES, "hue"}
    assert "hue" not in DEFAULT_NAMES
    for name, (low, high) in RANGES.items():
        assert all(low <= strength <= high for strength in DEFAULT_STRENGTHS[name])


def test_reading_the_tables_does_not_import_opencv():
    script = "import sys, visado.images.perturbations; sys.exit('cv2' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("shape", [(1, 1), (4, 1), (2, 70_000), (70_000, 1)])
@pytest.mark.parametrize("name", RANGES)
def test_any_shape_survives_the_ends_of_the_range(name, shape):
    pixels = np.resize(PICTURE, (*shape, 3))
    for strength in RANGES[name]:
        changed = perturb(pixels, name, strength, seed=0)
        assert (changed.shape, changed.dtype, changed.flags.c_contiguous) == (pixels.shape, np.uint8, True)


@pytest.mark.parametrize("name", RANGES)
def test_each_default_changes_the_picture_the_same_way_every_time(name):
    for strength in DEFAULT_STRENGTHS[name]:
        changed = perturb(PICTURE, name, strength, seed=1)
        assert not np.array_equal(changed, PICTURE)
        assert np.array_equal(changed, perturb(PICTURE, name, strength, seed=1))


@pytest.mark.parametrize(
    ("name", "strength", "expected"),
    [
        *[(name, 0, PICTURE) for name in ("rotation", "blur", "noise", "hue")],
        *[(name, 1, PICTURE) for name in ("brightness", "contrast", "downscale")],
        ("flip_horizontal", 1, PICTURE[:, ::-1]),
        ("flip_vertical", 1, PICTURE[::-1]),
        ("brightness", 0.5, np.rint(PICTURE * 0.5)),
        ("contrast", 0.5, np.rint((PICTURE + PICTURE.mean()) / 2)),
    ],
)
def test_known_results(name, strength, expected):
    np.testing.assert_array_equal(perturb(PICTURE, name, strength, seed=0), expected)


def test_rotation_is_anticlockwise_about_the_centre():
    square = PICTURE[:51, :51]
    np.testing.assert_array_equal(perturb(square, "rotation", 90, seed=0), np.rot90(square))


def test_brightening_multiplies_until_a_channel_is_full():
    assert perturb(flat(100, 60, 20), "brightness", 1.5, seed=0)[0, 0].tolist() == [150, 90, 30]
    assert perturb(flat(240, 120, 0), "brightness", 1.5, seed=0)[0, 0].tolist() == [255, 128, 0]


def test_noise_has_the_stated_sigma_and_follows_the_seed():
    noisy = perturb(flat(128, 128, 128), "noise", 10, seed=0)
    assert noisy.std() == pytest.approx(10, rel=0.05)
    assert not np.array_equal(noisy, perturb(flat(128, 128, 128), "noise", 10, seed=1))


def test_blur_is_relative_to_the_size():
    def small_after_blur(scale):
        large = cv2.resize(PICTURE, None, fx=scale, fy=scale)
        return cv2.resize(perturb(large, "blur", 1, seed=0), (100, 75), interpolation=cv2.INTER_AREA)

    assert cv2.absdiff(small_after_blur(1), small_after_blur(3)).mean() < 1


@pytest.mark.parametrize("name", DEFAULT_NAMES)
def test_hue_is_left_alone_even_near_clipping(name):
    orange = flat(250, 130, 6)
    for strength in DEFAULT_STRENGTHS[name]:
        assert np.abs(hue_of(perturb(orange, name, strength, seed=0)) - hue_of(orange)).max() < 1


def test_hue_turns_by_degrees():
    assert perturb(flat(200, 0, 0), "hue", -120, seed=0)[0, 0].tolist() == [0, 0, 200]


@pytest.mark.parametrize("name", DEFAULT_STRENGTHS)
def test_deep_pixels_change_as_8_bit_ones_do_and_stay_deep(name):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    for strength in DEFAULT_STRENGTHS[name]:
        deep = perturb(pixels.astype(np.uint16) * 257, name, strength, 0)
        assert deep.dtype == np.uint16
        np.testing.assert_allclose(deep / 257, perturb(pixels, name, strength, 0), atol=2)


def test_a_very_long_image_is_rotated_as_any_other():
    rows, columns = np.mgrid[:40, :32_768]
    smooth = np.dstack([rows * 6, 127 + 120 * np.sin(columns / 9), rows * 0]).astype(np.uint8)
    middle = slice(32_768 // 2 - 30, 32_768 // 2 + 30)
    long, short = (
        perturb(smooth, "rotation", 10, 0)[:, middle],
        perturb(smooth[:, middle].copy(), "rotation", 10, 0),
    )
    assert np.abs(long.astype(int) - short)[:, 8:-8].max() <= 1
