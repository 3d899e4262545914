"""Many classes and slices: what verdict.json stores, and what is refused."""

import numpy as np
from checking import checked, experiment, refused

from visado.verdict import assemble


def add_classes(project, classes, sites):
    """Two images a class. The first three are taken for the last class."""
    names, truth = [f"c{n}" for n in range(classes)], np.arange(2 * classes) % classes
    scores = np.eye(classes)[[classes - 1] * 3 + truth[3:].tolist()]
    columns = {"site": [f"s{n % sites}" for n in range(len(truth))]}
    project.add_scores("d", [names[n] for n in truth], dict(zip(names, scores.T, strict=True)), columns)
    del project.plan["datasets"]["d"]["positive"], project.plan["datasets"]["d"]["negative"]
    project.plan["model"]["output"] = "probabilities"


def test_too_many_entries_are_refused_before_any_is_measured(project):
    add_classes(project, 101, 200)
    project.plan["gates"]["each"] = {"by": "site", "min": {"recall": 0.1}}
    assert "gates.each: recall has 20,200 entries" in refused(project)


def test_many_classes_are_stored_once_and_without_the_zeros_of_their_matrix(project):
    add_classes(project, 101, 1)
    project.plan["gates"]["right"] = {"min": {"accuracy": 0.5}}
    run = checked(project)
    part = experiment(run, "right")
    assert {figure["slice"] for figure in part["figures"]} == {None}
    assert len(run.table("right", "Per class")) == 101
    (rows,) = (table["rows"] for table in part["tables"] if table["title"] == "Confusion matrix")
    assert rows[:3] == [[f"c{n}", "c100", 1] for n in range(3)]
    assert (len(rows), sum(row[2] for row in rows)) == (104, 202)


def test_only_figures_without_a_limit_are_left_out_and_the_report_says_so(project, monkeypatch):
    monkeypatch.setattr(assemble, "MOST_UNLIMITED", 4)
    add_classes(project, 5, 1)
    project.plan["gates"]["right"] = {"min": {"recall": 0.1}}
    run = checked(project)
    assert {f["metric"] for f in experiment(run, "right")["figures"] if f["slice"]} == {"recall"}
    assert any("right leaves out precision, f1" in line for line in run.verdict["limitations"])
