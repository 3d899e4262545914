import tracemalloc

import cv2
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from visado.example.fundus import draw_eye
from visado.images.decoding import decode, read_bytes
from visado.images.fingerprints import (
    LENGTH,
    MIN_SIMILARITY,
    MIN_SIMILARITY_WITHIN,
    find_copies,
    fingerprint,
    similarity,
)
from visado.images.perturbations import perturb


def gamma(pixels, power):
    return cv2.LUT(pixels, np.uint8(255 * np.linspace(0, 1, 256) ** power))


def without_surround(pixels):
    left, top, width, height = cv2.boundingRect(np.uint8(pixels.max(axis=2) > 25))
    return pixels[top : top + height, left : left + width]


EDITS = {
    "JPEG quality 30": lambda pixels: perturb(pixels, "jpeg", 30, seed=0),
    "resized to 224 x 224": lambda pixels: cv2.resize(pixels, (224, 224)),
    "resized to 96 x 96": lambda pixels: cv2.resize(pixels, (96, 96), interpolation=cv2.INTER_AREA),
    "gamma 0.6": lambda pixels: gamma(pixels, 0.6),
    "gamma 1.6": lambda pixels: gamma(pixels, 1.6),
    "contrast 0.6": lambda pixels: perturb(pixels, "contrast", 0.6, seed=0),
    "brightness 1.4, clipped": lambda pixels: cv2.convertScaleAbs(pixels, alpha=1.4),
    "CLAHE": lambda pixels: cv2.merge([cv2.createCLAHE(2).apply(plane) for plane in cv2.split(pixels)]),
    "black surround cropped": without_surround,
}


def stack(pictures):
    return np.stack([fingerprint(pixels) for pixels in pictures])


def random_stack(count, seed=0):
    return np.random.default_rng(seed).integers(-127, 128, (count, LENGTH), dtype=np.int8)


def photographs(folder):
    return (decode(read_bytes(path)).pixels for path in sorted(folder.rglob("*.*")))


@pytest.fixture(scope="module")
def eyes():
    return [draw_eye(np.random.default_rng(seed), 0, "north", 1).pixels for seed in range(150)]


def test_synthetic_eyes_that_look_alike_are_not_copies(eyes):
    prints = stack(eyes)
    assert prints.shape == (150, LENGTH)
    assert prints.any(axis=1).all()
    assert np.triu(similarity(prints, prints), 1).max() < 0.5


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_copy_is_found(eyes, edit):
    copies = stack(map(EDITS[edit], eyes[5:10]))
    assert find_copies(copies, stack(eyes[:15])).tolist() == [[row, row + 5] for row in range(5)]


def test_tiny_and_featureless_images_match_nothing(eyes):
    pictures = [eyes[0][:1, :1], eyes[0][100:120], eyes[0][100:120]]
    for level in (0, 1, 90, 91, 255):
        flat = np.full((200, 300, 3), level, np.uint8)
        ramp = flat // 2 + np.linspace(0, 120, 300).astype(np.uint8)[:, None]
        pictures += [flat, ramp, cv2.circle(flat * 0, (150, 100), 90, (level,) * 3, cv2.FILLED)]
    prints = stack(pictures)
    assert find_copies(prints).shape == find_copies(prints, prints).shape == (0, 2)


def test_empty_stacks_have_no_copies():
    none, some = random_stack(0), random_stack(3)
    for stacks in [(none,), (none, some), (some, none)]:
        assert find_copies(*stacks).shape == (0, 2)


def test_the_closest_copy_is_named():
    first, second = random_stack(600), random_stack(700, seed=1)
    second[3] = first[599] // 2 + second[3] // 4
    second[650] = first[599]
    assert similarity(first[599:], second[3:4]) > MIN_SIMILARITY
    assert find_copies(first, second).tolist() == [[599, 650]]


def test_the_pairs_connect_the_same_sets_as_the_whole_matrix():
    rng = np.random.default_rng(0)
    # Noise of this size puts the copies of one source on both sides of the threshold, so sets form chains.
    prints = (random_stack(120)[rng.integers(0, 120, 700)] * 0.5 + random_stack(700, 1) * 0.17).astype(
        np.int8
    )
    count, expected = connected_components(similarity(prints, prints) >= MIN_SIMILARITY_WITHIN)
    pairs = find_copies(prints)
    graph = np.zeros((700, 700), bool)
    graph[*pairs.T] = True
    assert 120 < count < 600
    assert (pairs[:, 0] < pairs[:, 1]).all()
    assert len(pairs) == 700 - count
    np.testing.assert_array_equal(connected_components(graph)[1], expected)


def test_thousands_of_copies_of_one_image_give_a_linear_result():
    prints = random_stack(1).repeat(2000, axis=0)
    assert len(find_copies(prints)) == 1999
    assert len(find_copies(prints, prints)) == 2000


def test_no_square_matrix_is_held():
    prints = random_stack(8000)
    tracemalloc.start()
    find_copies(prints)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000**2


@pytest.mark.real
def test_the_idrid_training_images_are_found_in_the_grading_sets(real_data):
    trained_on, train, test = (
        stack(photographs(real_data / "idrid" / folder))
        for folder in ("lesions/images/train", "grading/train", "grading/test")
    )
    closest = np.sort(similarity(trained_on, train).max(axis=1))[::-1]
    grading = np.vstack([train, test])
    within = np.sort(np.triu(similarity(grading, grading), 1), axis=None)[::-1]
    print(f"\nlesions in grading/train, from the 42nd: {closest[41:45]}\nwithin grading: {within[:8]}")
    assert len(find_copies(trained_on, train)) == len(find_copies(train, trained_on)) == 42
    assert closest[41] > 0.95
    assert (find_copies(test, trained_on)[:, 0] + 1).tolist() == [88, 89, 91]
    assert (find_copies(train, test) + 1).tolist() == [[118, 64]]
    identical = [[21, 391], [28, 327], [45, 333], [73, 375], [79, 279]]
    assert sorted((find_copies(train) + 1).tolist()) == identical


@pytest.mark.real
def test_the_maize_images_hold_no_copies(real_data):
    prints = np.vstack([stack(photographs(real_data / "maize" / folder)) for folder in ("train", "test")])
    closest = np.triu(similarity(prints, prints), 1).max()
    print(f"\nclosest of {len(prints)} maize images: {closest:.2f}")
    assert prints.any(axis=1).all()
    assert closest < 0.5


@pytest.mark.real
@pytest.mark.parametrize(("folder", "step"), [("idrid/grading/test", 4), ("maize/test", 8)])
def test_edited_real_photographs_are_found(real_data, folder, step):
    originals = list(photographs(real_data / folder))[::step]
    prints = stack(originals)
    for name, edit in EDITS.items():
        copies = stack(map(edit, originals))
        found = np.equal(*find_copies(copies, prints).T).sum()
        print(
            f"\n{name}: {found} of {len(prints)}, lowest {similarity(copies, prints).diagonal().min():.2f}",
            end="",
        )
        assert found >= 0.95 * len(prints), name
