import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn import calibration, metrics

from visado.stats import binary, multiclass
from visado.stats.estimate import Sampling
from visado.stats.proportions import clopper_pearson

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

MAIZE = np.array([[119, 1, 0, 0], [0, 42, 0, 8], [0, 0, 120, 0], [0, 2, 0, 118]])
RESAMPLED = [(name, None) for name in ("balanced_accuracy", "macro_f1", "mcc", "kappa")]


def cases_of(table):
    table = np.array(table)
    truth, predicted = np.divmod(np.repeat(np.arange(table.size), table.ravel()), len(table))
    return truth, np.eye(len(table))[predicted]


def classifier(cases, classes, seed=0, skill=2.0):
    """Calibrated probabilities: the logits are the log-likelihoods of a normal mixture."""
    random = np.random.RandomState(seed)
    truth = random.randint(classes, size=cases)
    signal = random.standard_normal((cases, classes)) + skill * np.eye(classes)[truth]
    return truth, special.softmax(skill * signal, axis=1)


def blurred(probabilities, noise):
    logits = np.log(probabilities) + noise * np.random.RandomState(1).standard_normal(probabilities.shape)
    return special.softmax(logits, axis=1)


def values_of(truth, probabilities):
    return multiclass.values(multiclass.confusion(truth, probabilities.argmax(1), probabilities.shape[1]))


@given(st.integers(2, 6), st.integers(0, 1000))
def test_values_match_scikit_learn(classes, seed):
    truth, probabilities = classifier(120, classes, seed)
    predicted = probabilities.argmax(axis=1)
    table = multiclass.confusion(truth, predicted, classes)
    np.testing.assert_array_equal(table, metrics.confusion_matrix(truth, predicted))
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, predicted)
    expected = {
        ("accuracy", None): np.mean(truth == predicted),
        ("balanced_accuracy", None): recall.mean(),
        ("macro_f1", None): f1.mean(),
        ("mcc", None): metrics.matthews_corrcoef(truth, predicted),
        ("kappa", None): metrics.cohen_kappa_score(truth, predicted),
    }
    for name, by_class in (("precision", precision), ("recall", recall), ("f1", f1)):
        expected |= {(name, index): value for index, value in enumerate(by_class)}
    assert multiclass.values(table) == pytest.approx(expected)


def test_the_maize_figures():
    found = multiclass.estimates(*cases_of(MAIZE), Sampling())
    assert [found["macro_f1", None].value, found["mcc", None].value] == pytest.approx(
        [0.9598, 0.9633], abs=5e-5
    )
    assert found["recall", 1] == clopper_pearson(42, 50, 0.95)
    assert found["precision", 1] == clopper_pearson(42, 45, 0.95)


def test_probability_figures_match_scikit_learn():
    truth, probabilities = classifier(500, 4)
    correct, stated = probabilities.argmax(1) == truth, probabilities.max(1)
    accuracy, confidence = calibration.calibration_curve(correct, stated, n_bins=15)
    curve = multiclass.reliability(truth, probabilities)
    np.testing.assert_allclose(curve[:2], [confidence, accuracy])
    found = multiclass.estimates(truth, probabilities, Sampling())
    assert found["ece", None].value == pytest.approx(np.abs(accuracy - confidence) @ curve[2] / 500)
    assert found["cross_entropy", None].value == pytest.approx(metrics.log_loss(truth, probabilities))
    assert found["ece", None].low == 0  # the model is calibrated, so its measured error is all noise


def test_an_overconfident_model_is_shown_to_be_miscalibrated():
    truth, honest = classifier(3000, 3, skill=1.0)
    brash = special.softmax(5 * np.log(honest), axis=1)
    assert multiclass.estimates(truth, brash, Sampling())["ece", None].low > 0.15
    found = multiclass.drops(truth, honest, brash, Sampling())
    assert found["ece", None].low > 0.1 and found["cross_entropy", None].low > 0.1


def test_a_large_sample_gets_the_textbook_bootstrap():
    truth, reference = classifier(3000, 3)
    candidate = blurred(reference, 1.0)
    random, drawn = np.random.RandomState(2), []
    for _ in range(1000):
        cases = random.randint(3000, size=3000)
        drawn.append([values_of(truth[cases], p[cases]) for p in (reference, candidate)])
    found = multiclass.estimates(truth, reference, Sampling())
    drops = multiclass.drops(truth, reference, candidate, Sampling())
    for key in drawn[0][0]:
        before, after = np.array([[values[key] for values in pair] for pair in drawn]).T
        assert found[key][1:] == pytest.approx(np.quantile(before, [0.025, 0.975]), abs=0.004), key
        assert drops[key][1:] == pytest.approx(np.quantile(before - after, [0.025, 0.975]), abs=0.004), key


def test_two_classes_agree_with_the_binary_metrics():
    truth, reference = classifier(200, 2)
    candidate = blurred(reference, 1.0)
    decisions = truth == 1, reference.argmax(1) == 1, candidate.argmax(1) == 1
    for many, two in (
        (multiclass.estimates(truth, reference, Sampling()), binary.estimates(*decisions[:2], Sampling())),
        (multiclass.drops(truth, reference, candidate, Sampling()), binary.drops(*decisions, Sampling())),
    ):
        for key, name in {
            ("recall", 1): "sensitivity",
            ("precision", 1): "ppv",
            ("f1", 1): "f1",
            ("mcc", None): "mcc",
        }.items():
            assert many[key] == pytest.approx(two[name], abs=0.006), key


def test_an_untested_class_cannot_pass():
    found = multiclass.estimates(*cases_of([[9, 0, 1], [0, 10, 0], [0, 0, 0]]), Sampling())
    undefined = {key for key in found if math.isnan(found[key].value)}
    assert undefined == {("recall", 2), ("f1", 2), ("macro_f1", None), ("balanced_accuracy", None)}


def test_a_class_that_is_never_predicted_scores_zero():
    found = multiclass.estimates(*cases_of([[10, 0], [5, 0]]), Sampling())
    assert found["recall", 1].value == found["f1", 1].value == 0
    assert np.isnan([*found["precision", 1], *found["mcc", None]]).all()


@pytest.mark.parametrize("probabilities", [np.empty((0, 2)), np.array([[math.nan, 0.5], [0.1, 0.9]])])
def test_no_cases_or_a_nan_output_is_undefined(probabilities):
    truth = np.arange(len(probabilities))
    assert np.isnan(list(multiclass.estimates(truth, probabilities, Sampling()).values())).all()
    assert np.isnan(list(multiclass.drops(truth, probabilities, probabilities, Sampling()).values())).all()


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 4), min_size=3, max_size=12), st.booleans())
def test_any_small_sample_gives_ordered_intervals(rows, clustered):
    truth, reference, candidate, clusters = np.array(rows).T
    sampling = Sampling(clusters=clusters if clustered else None)
    found = multiclass.estimates(truth, np.eye(3)[reference], sampling)
    drops = multiclass.drops(truth, np.eye(3)[reference], np.eye(3)[candidate], sampling)
    assert list(found) == list(drops)
    for value, low, high in [*found.values(), *drops.values()]:
        assert not (low > value or value > high or np.isinf([value, low, high]).any())


def test_no_errors_still_leaves_a_margin():
    found = multiclass.estimates(*cases_of(np.diag([100, 100, 10])), Sampling())
    assert all(estimate.high - estimate.low > 0.01 for estimate in found.values())
    assert found["balanced_accuracy", None].low <= (2 + clopper_pearson(10, 10, 0.95).low) / 3 + 0.005


def test_one_image_a_class_is_no_surer_than_the_accuracy():
    truth = np.arange(200)
    predicted = np.where(truth < 160, truth, 0)
    found = multiclass.estimates(truth, np.eye(200)[predicted], Sampling())
    assert found["balanced_accuracy", None] == pytest.approx(clopper_pearson(160, 200, 0.95))


def test_identical_eyes_count_as_one():
    truth, reference = classifier(150, 3)
    candidate, eyes = blurred(reference, 1.0), np.repeat(np.arange(150), 2)
    for compute, arrays in (
        (multiclass.estimates, (truth, reference)),
        (multiclass.drops, (truth, reference, candidate)),
    ):
        once = compute(*arrays, Sampling())
        assert once == compute(*arrays, Sampling(clusters=-np.arange(150)))
        twice = compute(*(array[eyes] for array in arrays), Sampling(clusters=eyes))
        np.testing.assert_allclose(list(twice.values()), list(once.values()), atol=0.008)


def test_models_that_decide_alike_may_still_differ_on_unseen_cases():
    truth, reference = classifier(200, 3)
    found = multiclass.drops(truth, reference, reference.copy(), Sampling())
    assert all(drop.low < drop.value == 0 < drop.high for drop in found.values())


def test_a_confident_model_pays_dearly_for_an_error_that_the_sample_lacks():
    truth = np.arange(100) % 2
    confident = np.where(np.eye(2)[truth], 1 - 1e-9, 1e-9)
    three_percent_wrong = -0.03 * np.log(1e-9)
    assert (
        multiclass.estimates(truth, confident, Sampling())["cross_entropy", None].high > three_percent_wrong
    )
    found = multiclass.drops(truth, confident, confident, Sampling())
    assert found["cross_entropy", None].high > three_percent_wrong


def test_one_gain_does_not_rule_out_losses_in_a_rare_class():
    truth, reference = cases_of([[499, 1], [0, 10]])
    found = multiclass.drops(truth, reference, np.eye(2)[truth], Sampling())
    assert found["balanced_accuracy", None].high > 0.9 * clopper_pearson(0, 10, 0.95).high / 2
    assert found["f1", 1].high > 0.05
