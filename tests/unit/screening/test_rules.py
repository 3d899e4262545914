"""Rules, cohorts, folds and box matching, against plain loops and scikit-learn."""

import numpy as np
import pytest
from checking import cohort_of, screened
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedKFold

from visado.datasets.folds import assign_folds
from visado.errors import UndefinedError
from visado.plan.model_spec import ModelSpec
from visado.plan.rule_spec import Rule
from visado.screening.rules import fixed_tau
from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.detection.detections import Detections
from visado.tasks.detection.matching import score_differences
from visado.tasks.registry import task_of

MODEL = ModelSpec(classes=("spot", "disc", "bleed", "wool"), ignore=("disc",))
LEVELS = st.sampled_from([0.05, 0.25, 0.2500001, 0.6, 1.0])
IMAGES = st.lists(
    st.lists(st.tuples(st.integers(0, 3), LEVELS, st.integers(1, 4), st.integers(1, 4)), max_size=6),
    min_size=1,
    max_size=8,
)
RULES = st.builds(
    Rule,
    tau=LEVELS | st.fixed_dictionaries(dict.fromkeys(task_of(MODEL).rule_classes, LEVELS)),
    min_detections=st.integers(1, 3),
    min_classes=st.integers(1, 3),
    min_area=st.sampled_from([0, 4, 6]),
)


def detections(images):
    """Each image lists class, score, width and height, and optionally how far right the box lies."""
    rows = [(case, *found, 0)[:6] for case, image in enumerate(images) for found in image]
    case, label, level, width, height, left = np.array(rows, float).reshape(-1, 6).T
    box = np.column_stack([left, 0 * left + 7, left + width, height + 7]).astype(np.float32)
    return Detections(len(images), case.astype(np.int32), label.astype(np.int32), level, box)


def by_loop(image, rule, off=None):
    tau = rule.tau if isinstance(rule.tau, dict) else dict.fromkeys(task_of(MODEL).rule_classes, rule.tau)
    names = [
        name
        for label, level, width, height in image
        if (name := MODEL.classes[label]) not in ("disc", off)
        and width * height >= rule.min_area
        and level >= tau[name]
    ]
    return len(names) >= rule.min_detections and len(set(names)) >= rule.min_classes


@given(IMAGES, RULES)
def test_a_rule_decides_as_a_plain_loop_does(images, rule):
    scores, tau = (
        screened(detections(images), MODEL, (), rule.min_area),
        fixed_tau(rule, task_of(MODEL).rule_classes),
    )
    assert scores.decide(tau, rule).tolist() == [by_loop(image, rule) for image in images]
    for off, decided in zip(task_of(MODEL).rule_classes, scores.decide_without_each(tau, rule), strict=True):
        assert decided.tolist() == [by_loop(image, rule, off) for image in images]


def test_a_classifier_screens_by_the_sum_of_its_positive_classes():
    model = ModelSpec(classes=("none", "mild", "severe"), output="probabilities")
    scores = screened(Probabilities(np.array([[0.4, 0.3, 0.3], [0.9, 0.1, 0]])), model, ["1", "Severe"], 0)
    assert scores.top[:, 0] == pytest.approx([0.6, 0.1])


@given(st.integers(10, 70), st.integers(10, 70), st.integers(2, 10), st.integers(0, 2**32 - 1))
def test_folds_of_independent_images_are_scikit_learns(positives, negatives, folds, seed):
    truth = np.random.default_rng(seed).permutation([True] * positives + [False] * negatives)
    fold_of = assign_folds(cohort_of(truth), folds, seed)
    splitter = StratifiedKFold(folds, shuffle=True, random_state=seed)
    for fold, (_, held_out) in enumerate(splitter.split(truth, truth)):
        assert np.flatnonzero(fold_of == fold).tolist() == held_out.tolist()


@given(st.integers(0, 1000), st.booleans())
def test_folds_split_neither_groups_nor_identical_images(seed, by_group):
    random = np.random.default_rng(seed)
    groups, digests = random.integers(0, 150, 200), random.integers(0, 900, 200).astype(str)
    cohort = cohort_of(random.random(200) < 0.3, groups, digests.tolist(), by_group=by_group)
    fold_of = assign_folds(cohort, 3, seed)[cohort.unit_of]
    for key in (groups, digests):
        assert len(set(zip(key, fold_of, strict=True))) == len(set(key))
    assert set(fold_of) == {0, 1, 2}


def test_many_positive_images_of_few_patients_are_too_few_for_folds():
    cohort = cohort_of([1] * 20 + [0] * 20, [*[0, 1] * 10, *range(2, 22)])
    with pytest.raises(UndefinedError, match="there are 2 and 20"):
        assign_folds(cohort, 5, 42)


def test_a_group_is_positive_if_any_image_is_and_else_ungradable_if_any_is():
    cohort = cohort_of([0, 1, 0, 0, 0, 0], list("aabbcc"), ungradable=[1, 0, 1, 0, 0, 0], by_group=True)
    assert (cohort.truth.tolist(), cohort.ungradable.tolist()) == ([True, False, False], [False, True, False])
    assert cohort.pool(np.array([0.1, 0.2, 0.4, 0.3, 0, 0])).tolist() == [0.2, 0.4, 0]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([(0, 0.9, 9, 9), (0, 0.5, 9, 9, 50)], [(0, 0.52, 9, 9, 51), (0, 0.9, 9, 9)], 0.02),
        ([(0, 0.9, 9, 9), (0, 0.5, 9, 9, 50)], [(0, 0.5, 9, 9), (0, 0.9, 9, 9, 50)], 0.4),
        ([(0, 0.9, 9, 9)], [(0, 0.9, 9, 9, 50)], 0.85),
        ([(0, 0.9, 9, 9)], [(2, 0.9, 9, 9)], 0.85),
        ([(0, 0.051, 9, 9)], [], 0.001),
        ([], [], 0),
    ],
    ids=["reordered", "scores swapped", "moved", "other class", "just above the floor", "empty"],
)
def test_boxes_are_matched_before_scores_are_compared(first, second, expected):
    one, other = detections([[], first]), detections([[], second])
    assert score_differences(one, other, 0.05) == pytest.approx([0, expected])
    assert score_differences(other, one, 0.05) == pytest.approx([0, expected])
