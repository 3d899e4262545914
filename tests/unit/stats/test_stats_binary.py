import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from visado.stats import binary, bootstrap
from visado.stats.estimate import Sampling
from visado.stats.proportions import clopper_pearson

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

STUDY = binary.Counts(1817, 121, 40, 1684)


def cases_of(counts):
    return np.repeat([True, False, True, False], counts), np.repeat([True, True, False, False], counts)


def tables(least):
    return st.builds(binary.Counts, *[st.integers(least, 20)] * 4)


def bootstrap_by_cluster(statistic, clusters):
    """The textbook percentile interval: draw clusters with replacement."""
    random, size = np.random.RandomState(1), clusters.max() + 1
    weights = (np.bincount(random.randint(size, size=size), minlength=size)[clusters] for _ in range(1500))
    return np.quantile([statistic(w) for w in weights], [0.025, 0.975])


def weighted_mcc(truth, predicted, weights):
    covariance = np.cov(truth, predicted, aweights=weights)
    return covariance[0, 1] / math.sqrt(covariance[0, 0] * covariance[1, 1])


@given(tables(1))
def test_values_match_scikit_learn(counts):
    truth, predicted = cases_of(counts)
    assert binary.count(truth, predicted) == counts
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, predicted)
    expected = [recall[1], recall[0], precision[1], precision[0], np.mean(truth == predicted), f1[1]]
    expected += [metrics.matthews_corrcoef(truth, predicted), recall.sum() - 1]
    assert binary.values(counts) == pytest.approx(dict(zip(binary.METRICS, expected, strict=True)))


def test_the_studys_mcc():
    value, *bounds = binary.estimates(*cases_of(STUDY), Sampling())["mcc"]
    assert value == pytest.approx(0.9129, abs=5e-5)
    assert bounds == pytest.approx([0.900, 0.926], abs=0.0015)


def test_prevalence_restates_only_the_metrics_that_depend_on_it():
    plain, restated = (binary.estimates(*cases_of(STUDY), Sampling(), p) for p in (None, 0.1))
    assert {name for name in plain if plain[name] != restated[name]} == {
        "ppv",
        "npv",
        "accuracy",
        "f1",
        "mcc",
    }
    assert restated["mcc"].value == pytest.approx(0.749, abs=5e-4)


@given(tables(0), st.sampled_from([None, 0.1]), st.integers(1, 3))
def test_an_interval_holds_its_value_and_has_width(counts, prevalence, size):
    sampling = Sampling(clusters=np.arange(sum(counts)) // size)
    found = binary.estimates(*cases_of(counts), sampling, prevalence)
    for name, value in binary.values(counts, prevalence).items():
        if math.isnan(value):
            assert np.isnan(found[name]).all()
        else:
            assert found[name].value == pytest.approx(value)
            assert -1 <= found[name].low <= found[name].value <= found[name].high <= 1
            assert found[name].low < found[name].high


@pytest.mark.parametrize(
    ("counts", "undefined"),
    [
        ((5, 0, 1, 0), {"specificity", "mcc", "youden_j"}),
        ((0, 2, 0, 5), {"sensitivity", "f1", "mcc", "youden_j"}),
        ((0, 0, 3, 5), {"ppv", "mcc"}),
        ((0, 0, 0, 0), set(binary.METRICS)),
    ],
)
def test_an_empty_margin_is_undefined(counts, undefined):
    truth, predicted = cases_of(counts)
    for found in (
        binary.estimates(truth, predicted, Sampling()),
        binary.drops(truth, predicted, predicted, Sampling()),
    ):
        assert {name for name in found if math.isnan(found[name].value)} == undefined


@pytest.mark.parametrize("missed", [0, 1, 5])
def test_the_bootstrap_is_clopper_pearson_on_a_proportion(missed):
    # With a flawless crowd of negatives, Youden's J is the sensitivity.
    found = binary.estimates(*cases_of((50 - missed, 0, missed, 20_000)), Sampling())["youden_j"]
    assert found == pytest.approx(clopper_pearson(50 - missed, 50, 0.95), abs=0.005)


def test_a_few_patients_with_many_images_are_a_few_cases():
    clusters = np.concatenate([np.arange(100) // 20, np.arange(5, 2005)])
    found = binary.estimates(*cases_of((100, 0, 0, 2000)), Sampling(clusters=clusters))
    assert found["youden_j"].low == pytest.approx(clopper_pearson(5, 5, 0.95).low, abs=0.02)


def test_only_the_data_and_the_seed_decide_the_result():
    truth, predicted = cases_of((40, 5, 3, 52))
    order, patients = np.random.RandomState(0).permutation(100), np.arange(100) // 3
    plain = binary.estimates(truth, predicted, Sampling())
    assert plain == binary.estimates(truth, predicted, Sampling(clusters=order))
    assert plain == binary.estimates(truth[order], predicted[order], Sampling())
    assert plain["mcc"] != binary.estimates(truth, predicted, Sampling(seed=1))["mcc"]
    shuffled = binary.estimates(truth[order], predicted[order], Sampling(clusters=-patients[order]))
    assert shuffled["mcc"] == binary.estimates(truth, predicted, Sampling(clusters=patients))["mcc"]


def test_clusters_get_the_width_of_a_bootstrap_by_cluster():
    random = np.random.RandomState(0)
    clusters = np.repeat(np.arange(1000), random.randint(1, 6, 1000))
    truth = (random.random_sample(1000) < 0.4)[clusters]
    predicted = truth ^ (random.random_sample(1000) < 0.2)[clusters]
    expected = bootstrap_by_cluster(lambda w: weighted_mcc(truth, predicted, w), clusters)
    assert binary.estimates(truth, predicted, Sampling(clusters=clusters))["mcc"][1:] == pytest.approx(
        expected, abs=0.007
    )


def test_more_patterns_than_are_drawn_singly_keep_their_variance():
    random = np.random.RandomState(0)
    clusters = np.repeat(np.arange(2500), random.randint(1, 40, 2500))
    truth = random.random_sample(len(clusters)) < random.random_sample(2500)[clusters]
    predicted = truth ^ (random.random_sample(len(clusters)) < 0.6 * random.random_sample(2500)[clusters])
    table = np.bincount(clusters * 4 + 2 * ~predicted + ~truth, minlength=10_000).reshape(-1, 4)
    assert len(np.unique(table, axis=0)) > bootstrap.MAX_PATTERNS
    expected = bootstrap_by_cluster(lambda w: binary.values(w @ table)["mcc"], np.arange(2500))
    found = binary.estimates(truth, predicted, Sampling(clusters=clusters))["mcc"]
    assert found[1:] == pytest.approx(expected, abs=0.003)


def test_drops_are_paired():
    random = np.random.RandomState(0)
    truth = random.random_sample(2000) < 0.4
    reference = truth ^ (random.random_sample(2000) < 0.15)
    candidate = reference ^ (random.random_sample(2000) < 0.05)
    found = binary.drops(truth, reference, candidate, Sampling())
    before, after = (binary.values(binary.count(truth, x)) for x in (reference, candidate))
    assert [found[name].value for name in found] == pytest.approx([before[x] - after[x] for x in found])
    expected = bootstrap_by_cluster(
        lambda w: weighted_mcc(truth, reference, w) - weighted_mcc(truth, candidate, w), np.arange(2000)
    )
    assert found["mcc"][1:] == pytest.approx(expected, abs=0.003)


def test_models_that_decide_alike_may_still_differ_on_unseen_positives():
    truth, predicted = cases_of((20, 0, 0, 980))
    found = binary.drops(truth, predicted, predicted.copy(), Sampling())
    assert all(drop.low < drop.value == 0 < drop.high for drop in found.values())
    assert found["youden_j"].high == pytest.approx(clopper_pearson(0, 20, 0.95).high, abs=0.005)
    assert min(found["mcc"].high, found["f1"].high) > 0.08


def test_one_gain_does_not_rule_out_losses():
    truth, reference = cases_of((50, 1, 0, 5000))
    found = binary.drops(truth, reference, truth, Sampling())["youden_j"]
    assert found.high == pytest.approx(clopper_pearson(0, 50, 0.95).high, abs=0.005)
