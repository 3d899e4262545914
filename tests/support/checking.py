"""Synthetic scores, and runs of a project that are also checked against their own archive."""

import warnings

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.cohort import build_cohort
from visado.plan.dataset_spec import Dataset
from visado.screening.rules import Hits, Scores
from visado.session.verification import verify_archive
from visado.stats.estimate import Sampling
from visado.tasks.question import Material
from visado.tasks.registry import task_of


def checked(project, *arguments):
    """A run with no numpy warning and no crash, whose archive gives the same verdict again."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        run = project.run("-W", "error::RuntimeWarning", *arguments)
        assert run.verdict is not None, run.output
        assert "Traceback" not in run.output and "\nE  " not in run.output, run.output
        assert verify_archive(project.reports / "evidence.zip").faults == []
    assert (run.code == 0) == (run.verdict["verdict"] == "PASS")
    return run


def refused(project):
    run = project.run()
    assert run.code == 4, run.output
    return run.output


def counts(entry):
    return tuple(entry["counts"][key] for key in ("tp", "fp", "fn", "tn"))


def count(truth, predicted):
    pairs = list(zip(map(bool, truth), map(bool, predicted), strict=True))
    return tuple(pairs.count(pair) for pair in [(True, True), (False, True), (True, False), (False, False)])


def experiment(run, gate):
    return next(part for part in run.verdict["experiments"] if part["gate"] == gate)


def synthetic_scores(size=300, classes=2, seed=0, decimals=3):
    """Truths, and each class's highest score: higher for positives, and 0 for no detection."""
    random = np.random.default_rng(seed)
    truth = random.random(size) < 0.45
    top = (0.3 + 0.3 * truth[:, None] + random.normal(0, 0.15, (size, classes))).round(decimals).clip(0, 0.99)
    return truth, np.where((top < 0.05) | (random.random(top.shape) < 0.15), 0, top)


def add_synthetic(project, name="eyes", size=300, seed=0, **keys):
    truth, top = synthetic_scores(size, seed=seed, decimals=6)
    project.add_scores(name, truth.astype(int), {"spot": top[:, 0], "bleed": top[:, 1]}, **keys)
    return truth, top


def scores_of(top):
    case, label = np.nonzero(top)
    classes = tuple(f"class {at}" for at in range(top.shape[1]))
    return Scores.of(classes, len(top), Hits(case, label, top[case, label]))


def screened(outputs, model, positive=(), min_area=0):
    """The scores that a rule sees of these outputs."""
    cohort = cohort_of(np.zeros(len(outputs.top_scores())))
    cases = Cases([], cohort.first_case, None, None, None, cohort.ungradable)
    material = Material(
        "d", Dataset.model_construct(positive=positive), model, cases, cohort, Sampling(), outputs
    )
    return task_of(model).screen(material, min_area).scores


def cohort_of(truth, groups=None, digests=None, ungradable=None, by_group=False):
    size = len(truth)
    ungradable = np.zeros(size, bool) if ungradable is None else np.array(ungradable, bool)
    groups = None if groups is None else np.array(groups)
    cases = Cases([], np.arange(size), None, None, np.array(truth, bool), ungradable, groups)
    return build_cohort(cases, np.arange(size), digests, by_group)


def lowest_within(truth, top, max_fpr):
    """One class's tau by the fpr method, the slow way."""
    within = [
        tau for tau in set(top[top > 0]) if (top[~truth] >= tau).sum() <= max_fpr * (~truth).sum() + 1e-9
    ]
    return min(within, default=np.nan)
