"""The cases that a plan needs, against published values and simulated studies."""

import re

import numpy as np
import pytest

from visado.cli import main
from visado.stats.estimate import Sampling
from visado.stats.flag_metrics import FLAG_METRICS, Flags


@pytest.fixture
def size(project, capsys):
    project.add_counts()

    def run(limits, flags, code=0):
        project.plan["gates"]["screening"] = {"rule": "half", "min": limits}
        project.save()
        capsys.readouterr()
        assert main(["size", *flags.split()]) == code
        return "".join(capsys.readouterr())

    return run


def test_a_proportion_is_sized_by_the_exact_test_before_there_is_data(project, size):
    (project.path / "eyes.csv").unlink()
    project.plan["datasets"]["eyes"]["graders"] = ["first.csv", "second.csv"]
    project.plan["gates"]["agreed"] = {"check": "data", "min": {"grader_kappa": 0.5}}
    said = size({"sensitivity": 0.96, "mcc": 0.5}, "--expect sensitivity=0.978 --prevalence 0.25")
    assert "828 positives, in 3,312 cases" in said and "mcc at least 0.5: not sized" in said
    assert ": 91 positives." in size({"sensitivity": 0.96}, "--expect sensitivity=1")


@pytest.mark.parametrize(("figure", "floor"), [("mcc", 0.7), ("ppv", 0.72), ("auc", 0.9)])
def test_the_size_has_about_the_power_asked_for(size, figure, floor):
    expected = "--expect sensitivity=0.92 --expect specificity=0.9 --expect auc=0.94 --prevalence 0.3"
    flags = expected if figure == "auc" else expected.replace("--expect auc=0.94", "")
    cases = int(re.search(r": ([\d,]+) cases\.", size({figure: floor}, flags))[1].replace(",", ""))
    random, passes = np.random.default_rng(0), []
    for _ in range(150):
        truth = random.random(cases) < 0.3
        flagged = random.random(cases) < np.where(truth, 0.92, 0.1)
        score = random.normal(size=cases) + truth * 2.199  # An area of 0.94.
        passes.append(
            FLAG_METRICS[figure].estimate(Flags(truth, flagged, score, sampling=Sampling())).low >= floor
        )
    assert 0.7 < np.mean(passes) < 0.92


def test_a_pilot_sizes_any_figure_with_bounds(project, size):
    size({"youden_j": 0.98}, "", code=4)
    project.run()
    said = size({"youden_j": 0.98}, "--pilot reports/evidence.zip")
    assert int(re.search(r": ([\d,]+) cases\.", said)[1].replace(",", "")) > 403


def test_a_model_at_its_limit_gets_no_absurd_number(project, size):
    assert "sits at its limit" in size({"sensitivity": 0.96}, "--expect sensitivity=0.9601")
    assert "no number of cases" in size({"sensitivity": 0.96}, "--expect sensitivity=0.95")
    size({"sensitivity": 0.995}, "--expect sensitivity=1")
    entry = project.run().entry("screening", "sensitivity")
    assert entry["more_cases"] is None and "sits at its limit" in entry["message"]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--expect sensitivty=0.9", "did you mean 'sensitivity'"),
        ("--expect sensitivity=98", "write 98% as 0.98"),
        ("--expect sensitivity", "takes a figure and a number"),
        ("--expect sensitivity=1 --power 80", "--power is a share"),
    ],
)
def test_a_bad_flag_gets_one_message(size, flags, named):
    assert named in size({"sensitivity": 0.96}, flags, code=4)
