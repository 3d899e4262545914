import tracemalloc

import cv2
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from visado.example.fundus import draw_eye
from visado.images import spots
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


def cropped(pixels, top, bottom, left, right):
    """Each is a percentage to cut off."""
    height, width = pixels.shape[:2]
    return pixels[
        height * top // 100 : height - height * bottom // 100,
        width * left // 100 : width - width * right // 100,
    ]


def texture(seed):
    coarse = np.random.default_rng(seed).integers(60, 256, (45, 45, 3), np.uint8)
    return cv2.resize(coarse, (300, 300), interpolation=cv2.INTER_CUBIC)


TURNS = {
    "flipped": np.fliplr,
    "upside down": np.flipud,
    "a quarter turn": np.rot90,
    "a half turn": lambda pixels: np.rot90(pixels, 2),
    "three quarters": lambda pixels: np.rot90(pixels, 3),
    "transposed": lambda pixels: pixels.swapaxes(0, 1),
    "transposed the other way": lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
}
CROPS = {
    "2% cropped": lambda pixels: cropped(pixels, 2, 0, 0, 2),
    "10% cropped, evenly": lambda pixels: cropped(pixels, 5, 5, 5, 5),
    "10% cropped, from two sides": lambda pixels: cropped(pixels, 10, 0, 0, 10),
    "10% cropped, turned, JPEG quality 60": lambda pixels: perturb(
        np.rot90(cropped(pixels, 7, 3, 2, 8)).copy(), "jpeg", 60, seed=0
    ),
}
EDITS = {
    **TURNS,
    "16 bits": lambda pixels: pixels.astype(np.uint16) * 257,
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
    """Views only, with no spots."""
    prints = np.random.default_rng(seed).integers(-127, 128, (count, LENGTH), dtype=np.int8)
    prints[:, -spots.LENGTH :] = 0
    return prints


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


@pytest.mark.parametrize("edit", CROPS)
def test_a_cropped_copy_is_found_between_datasets_and_within_one(edit):
    originals = [texture(seed) for seed in range(12)]
    prints, copies = stack(originals), stack(map(CROPS[edit], originals[4:8]))
    assert similarity(copies, prints).max() < MIN_SIMILARITY
    assert find_copies(copies, prints).tolist() == [[row, row + 4] for row in range(4)]
    assert find_copies(prints, copies).tolist() == [[row + 4, row] for row in range(4)]
    assert find_copies(np.vstack([prints, copies])).tolist() == [[row + 4, row + 12] for row in range(4)]


def test_two_crops_of_one_size_are_copies_but_a_subject_that_moved_in_its_surround_is_not():
    crops = [cropped(texture(0), 8, 0, 8, 0), cropped(texture(0), 0, 8, 0, 8)]
    assert find_copies(stack(crops)).tolist() == [[0, 1]]
    aperture = cv2.circle(np.zeros_like(crops[0]), (138, 138), 136, (1, 1, 1), cv2.FILLED)
    assert not len(find_copies(stack(crop * aperture for crop in crops)))


def test_images_that_share_a_printed_half_are_not_copies():
    prints = stack(np.vstack([texture(0)[:150], texture(seed)[150:]]) for seed in range(1, 9))
    assert not len(find_copies(prints[:4], prints[4:]))


def test_tiny_and_featureless_images_match_nothing(eyes):
    pictures = [eyes[0][:1, :1], eyes[0][100:120], eyes[0][100:120]]
    for level in (0, 1, 90, 91, 255):
        flat = np.full((200, 300, 3), level, np.uint8)
        ramp = flat // 2 + np.linspace(0, 120, 300).astype(np.uint8)[:, None]
        pictures += [flat, ramp, cv2.circle(flat * 0, (150, 100), 90, (level,) * 3, cv2.FILLED)]
    prints = stack(pictures)
    assert not prints[3::3].any()  # The flat ones, which must count as not checked.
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
def test_the_idrid_training_images_are_found_when_turned_or_cropped(real_data):
    trained_on = list(photographs(real_data / "idrid/lesions/images/train"))
    train = stack(photographs(real_data / "idrid/grading/train"))
    leaks = find_copies(train, stack(trained_on)).tolist()
    for name, edit in (TURNS | CROPS).items():
        found = find_copies(train, stack(map(edit, trained_on))).tolist()
        others = [pair for pair in found if pair not in leaks]
        print(f"\n{name}: {len(found) - len(others)} of {len(leaks)}, and {others}", end="")
        assert len(found) - len(others) == 42
        same_eye = [[82, 10], [270, 38], [298, 25], [346, 24]]  # Photographed twice.
        assert all(name in CROPS and pair in same_eye for pair in others)


@pytest.mark.real
def test_the_maize_images_match_only_where_they_show_one_leaf(real_data):
    prints = np.vstack([stack(photographs(real_data / "maize" / folder)) for folder in ("train", "test")])
    closest = np.triu(similarity(prints, prints), 1).max()
    print(f"\nclosest of {len(prints)} maize images: {closest:.2f}")
    assert prints.any(axis=1).all()
    assert closest < 0.5
    assert find_copies(prints).tolist() == [[409, 431], [347, 768]]


@pytest.mark.real
@pytest.mark.parametrize(("folder", "step"), [("idrid/grading/test", 4), ("maize/test", 8)])
def test_edited_real_photographs_are_found(real_data, folder, step):
    originals = list(photographs(real_data / folder))[::step]
    prints = stack(originals)
    for name, edit in (EDITS | CROPS).items():
        copies = stack(map(edit, originals))
        found = np.equal(*find_copies(copies, prints).T).sum()
        print(
            f"\n{name}: {found} of {len(prints)}, lowest {similarity(copies, prints).diagonal().min():.2f}",
            end="",
        )
        assert found >= 0.95 * len(prints), name
