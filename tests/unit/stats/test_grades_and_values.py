"""Quadratic kappa, top-5 accuracy and the errors of a value, against scikit-learn. The data is synthetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from visado.stats.class_metrics import Choices
from visado.stats.estimate import Sampling
from visado.stats.grade_metrics import QUADRATIC_KAPPA, TOP5_ACCURACY
from visado.stats.value_metrics import VALUE_METRICS, Readings

QUICK = Sampling(draws=200)
studies = given(st.integers(0, 2**32 - 1), st.integers(2, 80), st.integers(2, 12))
seeded = settings(max_examples=60, deadline=None, derandomize=True)


def choices(truth, scores, grades=None, sampling=QUICK):
    names = tuple(map(str, range(scores.shape[1])))
    return Choices(np.asarray(truth), scores, None, grades, sampling=sampling, classes=names)


def readings(measured, predicted, sampling=QUICK):
    return Readings(measured=np.asarray(measured), predicted=np.asarray(predicted), sampling=sampling)


def agrees(metric, samples, expected):
    for sample, value in zip(samples, expected, strict=True):
        found = metric.estimate(sample)
        assert found.value == pytest.approx(value) and found.low <= found.value <= found.high
    drop, lost = metric.drop(*samples), expected[0] - expected[1]
    assert drop.value == pytest.approx(lost if metric.higher_is_better else -lost, abs=1e-7)
    assert drop.low < drop.high


@seeded
@studies
def test_quadratic_kappa_follows_the_grades_not_the_models_order(seed, cases, classes):
    random = np.random.default_rng(seed)
    truth, grades = np.append([0, 1], random.integers(classes, size=cases)), random.permutation(classes)
    both = [random.random((len(truth), classes)) + lead * np.eye(classes)[truth] for lead in (0.6, 0.2)]
    expected = [
        sk.cohen_kappa_score(grades[truth], grades[x.argmax(1)], labels=range(classes), weights="quadratic")
        for x in both
    ]
    agrees(QUADRATIC_KAPPA, [choices(truth, scores, grades) for scores in both], expected)


@seeded
@studies
def test_top5_accuracy(seed, cases, more):
    random, classes = np.random.default_rng(seed), 4 + more
    truth, both = random.integers(classes, size=cases), random.random((2, cases, classes))
    expected = [sk.top_k_accuracy_score(truth, x, k=5, labels=range(classes)) for x in both]
    agrees(TOP5_ACCURACY, [choices(truth, scores) for scores in both], expected)


@seeded
@studies
def test_errors_of_a_value(seed, cases, digits):
    measured, *both = np.random.default_rng(seed).normal(-1, 2, (3, cases)) * 10.0 ** (digits - 7)
    for name, reference in (("mae", sk.mean_absolute_error), ("rmse", sk.root_mean_squared_error)):
        expected = [reference(measured, predicted) for predicted in both]
        agrees(VALUE_METRICS[name], [readings(measured, predicted) for predicted in both], expected)


def test_a_model_that_scores_every_class_alike_has_none_in_its_top_five():
    assert TOP5_ACCURACY.estimate(choices(np.arange(8), np.full((8, 8), 1 / 8))).value == 0


def test_one_true_grade_has_no_kappa():
    assert np.isnan(QUADRATIC_KAPPA.estimate(choices([1, 1, 1], np.eye(3)))).all()


@pytest.mark.parametrize("metric", VALUE_METRICS.values(), ids=list(VALUE_METRICS))
def test_bounds_keep_to_the_units_and_widen_without_errors_and_with_groups(metric):
    measured = np.arange(40.0)
    exact = readings(measured, measured)
    assert metric.estimate(exact).high > 1 and metric.drop(exact, exact).high > 0.5
    predicted = measured + np.repeat(np.random.default_rng(0).normal(size=10), 4)
    alone = metric.estimate(readings(measured, predicted))
    assert metric.estimate(readings(measured / 1000, predicted / 1000)) == pytest.approx(
        np.divide(alone, 1000)
    )
    assert metric.estimate(readings(measured, predicted, Sampling(clusters=measured // 4))).high > alone.high
    assert np.isnan(metric.estimate(readings(measured, predicted, Sampling(clusters=0 * measured))).high)
