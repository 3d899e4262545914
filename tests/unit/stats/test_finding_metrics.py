"""The metrics of findings against scikit-learn, and how the classes' margins combine."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics

from visado.stats.estimate import Sampling
from visado.stats.finding_metrics import FINDING_METRICS, Findings
from visado.stats.flag_metrics import FLAG_METRICS, Flags

REFERENCES = {
    "sensitivity": metrics.recall_score,
    "specificity": lambda truth, flagged: metrics.recall_score(truth, flagged, pos_label=0),
    "ppv": metrics.precision_score,
    "npv": lambda truth, flagged: metrics.precision_score(truth, flagged, pos_label=0),
    "accuracy": metrics.accuracy_score,
    "f1": metrics.f1_score,
    "mcc": metrics.matthews_corrcoef,
    "youden_j": lambda truth, flagged: metrics.balanced_accuracy_score(truth, flagged, adjusted=True),
}


def synthetic(seed, size=200, classes=3, decimals=6):
    random = np.random.default_rng(seed)
    truth = random.random((size, classes)) < random.uniform(0.1, 0.6, classes)
    scores = (random.normal(0.4, 0.2, truth.shape) + 0.25 * truth).clip(0, 1).round(decimals)
    truth[:2], scores[:2] = [[True], [False]], [[0.9], [0.1]]
    return truth, scores


def findings(truth, scores):
    sampling = Sampling(draws=500)
    flags = [Flags(t, s >= 0.5, s, sampling=sampling) for t, s in zip(truth.T, scores.T, strict=True)]
    return Findings(flags, sampling=sampling, classes=tuple(map(str, range(len(flags)))))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(4, 200), st.integers(2, 4), st.sampled_from([0, 1, 6]))
def test_every_figure_agrees_with_scikit_learn(seed, size, classes, decimals):
    truth, scores = synthetic(seed, size, classes, decimals)
    sample, flagged = findings(truth, scores), scores >= 0.5
    expected = {
        ("macro_auc", None): metrics.roc_auc_score(truth, scores, average="macro"),
        ("macro_f1", None): metrics.f1_score(truth, flagged, average="macro"),
    }
    for at, name in enumerate(sample.classes):
        expected |= {(key, name): of(truth[:, at], flagged[:, at]) for key, of in REFERENCES.items()}
        expected["brier", name] = metrics.brier_score_loss(truth[:, at], scores[:, at])
        expected["auc", name] = metrics.roc_auc_score(truth[:, at], scores[:, at])
        expected["average_precision", name] = metrics.average_precision_score(truth[:, at], scores[:, at])
    found = {(key, name): FINDING_METRICS[key].estimate(sample, name).value for key, name in expected}
    assert found == approx(expected, abs=1e-9)


def test_every_screening_metric_is_asked_of_each_class():
    assert all(FINDING_METRICS[name].of_one is metric for name, metric in FLAG_METRICS.items())


@pytest.mark.parametrize("name", ["auc", "f1"])
def test_copies_of_one_class_prove_no_more_than_it_does(name):
    truth, scores = synthetic(0, classes=1)
    copies = findings(truth.repeat(4, axis=1), scores.repeat(4, axis=1))
    alone = FINDING_METRICS[name].estimate(copies, "0")
    assert FINDING_METRICS[f"macro_{name}"].estimate(copies) == approx(tuple(alone))


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("macro_auc", metrics.roc_auc_score),
        ("macro_f1", lambda truth, scores: metrics.f1_score(truth, scores >= 0.5, average="macro")),
        ("average_precision", lambda truth, s: metrics.average_precision_score(truth[:, 0], s[:, 0])),
    ],
)
def test_a_large_sample_has_nearly_the_bootstraps_interval(name, reference):
    truth, scores = synthetic(1, 3000)
    picks = np.random.default_rng(0).integers(3000, size=(150, 3000))
    spread = np.std([reference(truth[at], scores[at]) for at in picks])
    metric = FINDING_METRICS[name]
    _, low, high = metric.estimate(findings(truth, scores), "0" if metric.per_class else None)
    assert 0.9 < (high - low) / (2 * 1.96 * spread) < 1.35


@pytest.mark.parametrize("name", ["macro_auc", "macro_f1"])
def test_a_class_without_positives_leaves_the_mean_undefined(name):
    truth, scores = synthetic(0)
    truth[:, 2] = False
    sample = findings(truth, scores)
    assert np.isnan(FINDING_METRICS[name].estimate(sample)).all()
    assert "2 has no" in sample.detail(name, None)


@pytest.mark.parametrize("name", ["macro_auc", "macro_f1", "average_precision"])
def test_repeated_images_of_one_group_add_nothing(name):
    truth, scores = synthetic(0)
    once, loose = findings(truth, scores), findings(truth.repeat(4, axis=0), scores.repeat(4, axis=0))
    sampling = replace(loose.sampling, clusters=np.arange(200).repeat(4))
    grouped = replace(loose, flags=[replace(own, sampling=sampling) for own in loose.flags])
    metric = FINDING_METRICS[name]
    lows = [metric.estimate(x, "0" if metric.per_class else None).low for x in (once, grouped, loose)]
    assert lows[1] == approx(lows[0], abs=0.005) and lows[2] > lows[0] + 0.01
