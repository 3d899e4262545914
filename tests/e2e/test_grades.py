"""Graders and regression models, as a user runs them. The data is synthetic."""

import shutil
import tomllib
from pathlib import Path

import cv2
import numpy as np
import pytest
from checking import checked, counts, experiment, refused
from graphs import node, save
from markdown_it import MarkdownIt
from pytest import approx
from sklearn import metrics as sk

from visado.cli import main

PAGE = Path(__file__).parents[2] / "docs" / "grades.md"
VALUE = ["--output", "value", "--resize", "stretch"]


def save_grader(path, shift=0.0, weights=(5.1, 0, 0)):
    """Its value is the grade that `graded` puts into an image's red."""
    nodes = [
        node("ReduceMean", ["x"], ["colour"], axes=[2, 3], keepdims=0),
        node("MatMul", ["colour", "weights"], ["scaled"]),
        node("Add", ["scaled", "shift"], ["y"]),
    ]
    save(path, nodes, {"weights": np.float32(weights)[:, None], "shift": np.float32(shift - 1.2)})


@pytest.fixture
def graded(project):
    """The manual's plan, with images of three grades."""
    random, rows = np.random.default_rng(0), []
    Path("images").mkdir()
    for case in range(120):
        pixels = cv2.resize(random.integers(0, 100, (32, 32, 3), np.uint8), (64, 64))
        pixels[..., 2] += 10 + 50 * (case % 3)
        cv2.imwrite(f"images/{case}-eye.png", pixels)
        rows.append((f"{case}-eye", case % 3))
    project.write_csv("grades.csv", ["id", "grade"], rows)
    save_grader("grader.onnx")
    (text,) = (block.content for block in MarkdownIt().parse(PAGE.read_text()) if block.info == "toml")
    project.plan = tomllib.loads(text)
    return project


def without_classes(plan):
    del plan["model"]["classes"], plan["model"]["cuts"], plan["gates"]["referral"]
    del plan["datasets"]["test"]["positive"], plan["datasets"]["test"]["negative"]
    del plan["gates"]["grading"]["min"]


def stored(project, labels, values, model=(), columns=None, **keys):
    ids, columns = [f"eye-{n}" for n in range(len(labels))], columns or {}
    rows = zip(ids, labels, *columns.values(), strict=True)
    project.plan["model"] = {"output": "value"} | dict(model)
    project.plan["datasets"]["d"] = {
        "labels": project.write_csv("labels.csv", ["id", "truth", *columns], rows),
        "label": "truth",
        "predictions": project.write_csv("values.csv", ["id", "guess"], zip(ids, values, strict=True)),
    } | keys
    project.plan["gates"]["g"] = {"max": {"mae": 100}}


def test_the_manuals_plan_passes_and_fails_once_the_value_is_shifted(graded):
    run = checked(graded)
    assert run.code == 0, run.output
    assert "Bland-Altman plot" in [chart["title"] for chart in experiment(run, "grading")["charts"]]
    assert {"unweighted kappa", "quadratic_kappa"} <= set(run.table("grading", "Metrics"))
    assert "cross_entropy" not in run.table("grading", "Metrics")
    save_grader("grader.onnx", shift=-1)
    graded.plan["visado"]["show_images"] = True
    run = checked(graded)
    assert run.entry("grading", "mae")["status"] == run.entry("referral", "sensitivity")["status"] == "FAIL"
    assert run.entry("referral", "auc")["status"] == "PASS"
    pages = "".join(page.read_text() for page in graded.reports.rglob("*.html"))
    assert "Largest errors" in pages and "data:image/jpeg" in pages


@pytest.mark.parametrize("has_cuts", [True, False])
def test_every_check_of_a_file_takes_it(graded, has_cuts):
    plan = graded.plan
    if not has_cuts:
        without_classes(plan)
    save_grader("old.onnx", shift=0.1)
    shutil.copytree("images", "seen", ignore=shutil.ignore_patterns("*[1-9]-eye.png"))
    plan["references"] = {"old": {"path": "old.onnx"}}
    plan["datasets"]["seen"] = {"role": "training", "images": "seen"}
    plan["gates"] |= {
        "export": {"check": "comparison", "against": "old", "max": {"mae_drop": 0.2, "max_score_diff": 2}},
        "robust": {"check": "robustness", "perturbations": {"brightness": [0.7]}, "max": {"rmse_drop": 0.01}},
        "data": {"check": "data", "against": "seen", "report_only": True},
        "file": {"check": "model", "max": {"size_mb": 1}},
    }
    run = checked(graded)
    assert run.entry("export", "max_score_diff")["estimate"] == approx(0.1, abs=1e-5)
    assert run.entry("export", "mae_drop")["estimate"] < 0
    assert run.entry("file", "contract_faults")["status"] == "PASS"
    assert run.entry("robust", "rmse_drop", "brightness")["status"] == "FAIL"
    assert ("flip_rate" in run.table("export", "Against")) == has_cuts
    assert run.entry("grading", "mae")["status"] == "INCONCLUSIVE", "some of the images were trained on"


def test_diagnosis_names_swapped_channels(graded):
    without_classes(graded.plan)
    save_grader("grader.onnx", weights=(0, 0, 5.1))
    run = checked(graded)
    assert run.code == 1 and 'channels = "bgr"' in run.output, run.output


@pytest.mark.parametrize("cuts", [[], ["--classes", "0,1,2", "--cuts", "0.5,1.5", "--positive", "1,2"]])
def test_init_writes_a_plan_that_runs(graded, cuts):
    assert main(["init", "grader.onnx", "grades.csv", "--images", "images", *VALUE, *cuts]) == 0
    run = graded.run(save=False)
    assert run.entry("error", "mae")["max"] == 0.33 and run.code == 0, run.output
    assert (("accuracy", "sensitivity", None) in run.statuses()) == bool(cuts)


def test_compare_needs_a_limit_that_can_fail(graded, capfd):
    save_grader("new.onnx", shift=0.6)
    command = ["compare", "grader.onnx", "new.onnx", "--images", "images", *VALUE]
    assert main(command) > 1 and "--max-score-diff" in capfd.readouterr().err
    assert [main([*command, "--max-score-diff", limit]) for limit in ("1.5", "0.5")] == [0, 1]
    assert main([*command, "--classes", "0,1,2", "--cuts", "0.5,1.5"]) == 1


def test_measured_values_by_site_and_in_groups_with_the_low_side_flagged(project):
    random = np.random.default_rng(1)
    truth = random.normal(-30, 10, 200).round(2)
    values, site, eye = truth + random.normal(0, 4, 200), np.arange(200) // 100, np.arange(200) // 2
    model = {"classes": ["low", "middle", "high"], "cuts": [-35, -20]}
    sides = {"positive": ["low"], "negative": ["middle", "high"]}
    stored(project, truth, values, model, {"site": site, "eye": eye}, group="eye", **sides)
    project.plan["datasets"]["pairs"] = project.plan["datasets"]["d"] | {"unit": "group"}
    project.plan["gates"] = {
        "g": {"dataset": "d", "by": "site", "max": {"rmse": 9}, "min": {"quadratic_kappa": 0.3}},
        "pairs": {"dataset": "pairs", "min": {"auc": 0.5}},
    }
    run = checked(project)
    assert run.entry("g", "rmse", "1")["estimate"] == approx(
        sk.root_mean_squared_error(truth[100:], values[100:])
    )
    grades = [np.digitize(x[:100], model["cuts"]) for x in (truth, values)]
    kappa = sk.cohen_kappa_score(*grades, weights="quadratic")
    assert run.entry("g", "quadratic_kappa", "0")["estimate"] == approx(kappa)
    is_low, lowest = truth.reshape(-1, 2).min(axis=1) < -35, values.reshape(-1, 2).min(axis=1)
    assert run.entry("pairs", "auc")["estimate"] == approx(sk.roc_auc_score(is_low, -lowest))
    assert counts(run.entry("pairs", "auc"))[0] == (is_low & (lowest < -35)).sum()
    assert set(run.table("pairs", "Flagged per label")) <= set(model["classes"])


def test_a_group_of_negative_values_keeps_its_highest(project):
    model, columns = {"classes": ["a", "b"], "cuts": [-5]}, {"eye": [1, 1, 2, 2]}
    keys = {"group": "eye", "unit": "group", "positive": ["b"], "negative": ["a"]}
    stored(project, [-9, -8, -1, -9], [-9, -7, -2, -8], model, columns, **keys)
    project.plan["gates"]["g"] = {"min": {"auc": 0.5}}
    assert checked(project).entry("g", "auc")["estimate"] == 1


def test_a_grade_is_its_own_class_wherever_the_cuts_lie_and_a_reference_has_its_own(project):
    model = {"classes": [0, 1, 2], "cuts": [0.3, 0.7]}
    stored(project, ["none", "1.0", "2"] * 20, [0, 0.3, 0.7] * 20, model, label_map={"none": 0})
    project.plan["references"] = {"old": {"predictions": "values.csv", "cuts": [0.5, 0.7]}}
    project.plan["gates"] = {
        "g": {"min": {"accuracy": 0.9}},
        "c": {"check": "comparison", "against": "old", "max": {"flip_rate": 0.1}},
    }
    run = checked(project)
    assert [run.entry("g", "accuracy")["estimate"], run.entry("c", "flip_rate")["estimate"]] == [1, 1 / 3]


def test_many_values_are_counted_in_a_few_bands(project):
    stored(project, np.arange(100) / 4, np.arange(100) / 4)
    checked(project)
    assert "from 19.75" in (project.reports / "report.html").read_text()


@pytest.mark.parametrize("model", [{}, {"classes": [0, 1, 2], "cuts": [0.5, 1.5]}])
def test_ungradable_cases_withhold_a_pass_until_they_are_left_out(project, model):
    stored(project, [0, 1, 2] * 20 + ["blurred"], [0, 1, 2.1] * 20 + [1], model, ungradable=["blurred"])
    project.plan["references"] = {"old": {"predictions": "values.csv"}}
    project.plan["gates"]["c"] = {"check": "comparison", "against": "old", "max": {"rmse_drop": 100}}
    assert set(checked(project).statuses().values()) == {"INCONCLUSIVE"}
    project.plan["datasets"]["d"]["leave_out_ungradable"] = True
    project.plan["gates"]["g"]["min"] = {"coverage": 0.8}
    run = checked(project)
    assert run.code == 0 and run.entry("g", "mae")["estimate"] == approx(0.1 / 3)


@pytest.mark.parametrize(
    ("labels", "values", "said"),
    [
        ([1, "mild"], [1, 2], "row 3: the label 'mild' is not a number"),
        ([1, "nan"], [1, 2], "is not a number"),
        ([900, "1,200"], [1, 2], "for thousands or for decimals"),
        ([1, 2], [1, ""], "row 3: the value is empty"),
        ([1, 2], [1, "inf"], "row 3: the value is empty, not a number or past"),
    ],
)
def test_what_is_no_number_is_named(project, labels, values, said):
    stored(project, labels, values)
    run = project.run()
    assert run.code and said in run.output and "Traceback" not in run.output, run.output


THREE = {"classes": [0, 1, 2], "cuts": [0.5, 1.5]}


@pytest.mark.parametrize(
    ("model", "dataset", "gate", "said"),
    [
        ({"classes": [0, 1]}, {}, {}, "one fewer"),
        (THREE | {"cuts": [1.5, 0.5]}, {}, {}, "list `cuts` from the lowest"),
        (THREE | {"classes": [2, 1, 0]}, {}, {}, "list `classes` from the lowest"),
        ({"task": "regression", "output": "logits"}, {}, {}, "is one of value"),
        ({}, {"positive": [1], "negative": [0]}, {}, "give `classes` and `cuts`"),
        (THREE, {"positive": [1], "negative": [0, 2]}, {}, "one cut must part"),
        ({}, {}, {"min": {"quadratic_kappa": 0.5}}, "needs `classes` and `cuts`"),
        ({}, {}, {"check": "comparison", "against": "old", "max": {"flip_rate": 0.1}}, "needs `classes` and"),
        (THREE, {"positive": [2], "negative": [0, 1]}, {"min": {"auc": 0.5}}, "a gate of its own"),
        (THREE, {"positive": [2], "negative": [0, 1]}, {"max": {"brier": 0.5}}, "brier"),
        (THREE | {"abstain": 2}, {}, {}, "abstain"),
        (THREE, {}, {"max": {"ece": 0.1}}, "ece"),
    ],
)
def test_a_plan_that_cannot_mean_anything_is_refused(project, model, dataset, gate, said):
    stored(project, [0, 1, 2], [0, 1, 2], model, **dataset)
    project.plan["references"] = {"old": {"predictions": "values.csv"}}
    project.plan["gates"]["g"] |= gate
    assert said in refused(project)


def classified(project, classes, truth, chosen, **model):
    scores = {name: np.where(np.equal(chosen, name), 1, 0) for name in classes}
    project.add_scores("d", truth, scores, positive=[], negative=[])
    project.plan["model"] |= {"output": "probabilities"} | model


@pytest.mark.parametrize(
    ("classes", "order"),
    [(["0", "1", "10", "2", "3"], None), (["mild", "none", "severe"], ["none", "mild", "severe"])],
)
def test_a_classifier_that_calls_the_worst_grade_healthy_shows_both_kappas(project, classes, order):
    ordered = order or sorted(classes, key=int)
    truth = np.repeat(ordered, [100] * (len(classes) - 1) + [25])
    chosen = np.where(truth == ordered[-1], ordered[0], truth)
    classified(project, classes, truth, chosen, **({"grades": order} if order else {}))
    project.plan["gates"]["g"] = {"min": {"kappa": 0.7, "quadratic_kappa": 0.8}}
    run, expected = checked(project), sk.cohen_kappa_score(truth, chosen, labels=ordered, weights="quadratic")
    plain, weighted = run.entry("g", "kappa"), run.entry("g", "quadratic_kappa")
    assert (plain["status"], weighted["status"], weighted["estimate"]) == ("PASS", "FAIL", approx(expected))
    assert "g: unweighted kappa" in plain["message"] and f"{expected:.3f}" in plain["detail"]
    assert list(run.table("g", "Confusion matrix")) == ordered


@pytest.mark.parametrize(
    ("figure", "model", "said"),
    [
        ("quadratic_kappa", {}, "in `grades`"),
        ("quadratic_kappa", {"grades": ["a", "b"]}, "each class once"),
        ("top5_accuracy", {}, "more than 5 classes"),
    ],
)
def test_a_figure_that_the_classes_cannot_give_is_refused(project, figure, model, said):
    classified(project, list("abc"), list("abc"), list("abc"), **model)
    project.plan["gates"]["g"] = {"min": {figure: 0.5}}
    assert said in refused(project)


def test_top5_accuracy(project):
    classified(project, list("abcdef"), list("abcdef") * 5, list("abcdea") * 5)
    project.plan["gates"]["g"] = {"min": {"top5_accuracy": 0.5}}
    assert checked(project).entry("g", "top5_accuracy")["estimate"] == approx(5 / 6)
