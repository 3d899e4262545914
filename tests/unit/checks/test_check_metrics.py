"""The metrics check, end to end, on synthetic scores."""

import numpy as np
import pytest
from checking import add_synthetic, checked, count, counts, experiment, refused
from sklearn import metrics as sk

GRADES = ["none", "mild", "severe"]


def add_grading_model(project, size=400):
    random = np.random.default_rng(0)
    truth = random.integers(0, 3, size)
    values = np.exp(random.normal(size=(size, 3)) + 2 * np.eye(3)[truth])
    values /= values.sum(axis=1, keepdims=True)
    project.plan["model"]["output"] = "probabilities"
    project.add_scores(
        "eyes",
        np.array(GRADES)[truth],
        dict(zip(GRADES, values.T, strict=True)),
        {"site": ["east", "west"] * (size // 2)},
        positive=GRADES[1:],
        negative=["none"],
    )
    return truth, values


def test_the_studys_counts_give_its_mcc_and_less_at_lower_prevalence(project):
    project.add_counts(tp=1817, fp=121, fn=40, tn=1684)
    project.plan["gates"] = {
        "study": {"rule": "half", "min": {"mcc": 0.89, "sensitivity": 0.975, "specificity": 0.96}},
        "clinic": {"rule": "half", "prevalence": 0.1, "min": {"mcc": 0.89, "ppv": 0.5}},
        "point": {"rule": "half", "gate_on": "estimate", "min": {"sensitivity": 0.975}},
    }
    run = checked(project)
    assert run.entry("study", "mcc")["estimate"] == pytest.approx(0.913, abs=5e-4)
    assert run.entry("clinic", "mcc")["estimate"] == pytest.approx(0.749, abs=5e-4)
    assert list(run.statuses().values()) == ["PASS", "INCONCLUSIVE", "FAIL", "FAIL", "PASS", "PASS"]
    unsure = run.entry("study", "sensitivity")
    assert f"about {unsure['more_cases']:,} more positives would settle it" in run.output
    assert "121 of 1805 negatives flagged" in run.output


def test_by_the_label_skips_labels_without_the_figure_but_by_a_site_does_not(project):
    labels = ["0"] * 60 + ["1.0"] * 40 + ["2"] * 40
    sites = ["well"] * 30 + ["east"] * 80 + [""] * 30
    project.add_scores("eyes", labels, {"lesion": [0.1] * 80 + [0.9] * 60}, {"site": sites})
    project.plan["rules"]["half"] = {"tau": 0.5}
    project.plan["gates"] = {
        by: {"rule": "half", "by": by, "min": {"sensitivity": 0.8}} for by in ("grade", "site")
    }
    assert checked(project).statuses() == {
        ("grade", "sensitivity", "1"): "FAIL",
        ("grade", "sensitivity", "2"): "PASS",
        ("site", "sensitivity", "(blank)"): "PASS",
        ("site", "sensitivity", "east"): "FAIL",
        ("site", "sensitivity", "well"): "INCONCLUSIVE",
    }
    project.plan["gates"]["grade"]["min"] = {"mcc": 0.5}
    assert "one label alone has no mcc" in refused(project)


def test_groups_widen_intervals_and_can_be_the_unit(project):
    patients = {"patient": np.arange(400) // 2}
    labels, scores = [1, 0] * 50 + [2, 2] * 50 + [0] * 200, [0.1, 0.9] * 50 + [0.9] * 90 + [0.1] * 210
    for name, keys in {
        "alone": {},
        "paired": {"group": "patient"},
        "each": {"group": "patient", "unit": "group"},
    }.items():
        project.add_scores(name, labels, {"lesion": scores}, patients, **keys)
        project.plan["gates"][name] = {"dataset": name, "rule": "half", "min": {"specificity": 0.5}}
    project.plan["rules"]["half"] = {"tau": 0.5}
    project.plan["gates"]["grades"] = {
        "dataset": "each",
        "rule": "half",
        "by": "grade",
        "min": {"sensitivity": 0.5},
    }
    run = checked(project)
    alone, paired, each = (run.entry(name, "specificity") for name in ("alone", "paired", "each"))
    assert counts(alone) == counts(paired) == (90, 50, 60, 200) and paired["low"] < alone["low"]
    assert counts(each) == (95, 0, 5, 100)
    assert [counts(run.entry("grades", "sensitivity", grade)) for grade in "12"] == [
        (50, 0, 0, 0),
        (45, 0, 5, 0),
    ]
    assert [chart["title"] for chart in run.verdict["overview"]["charts"]] == ["Cohorts compared"]


def test_ungradable_images_count_as_errors_unless_the_dataset_leaves_them_out(project):
    labels = [1] * 200 + [0] * 200 + ["blurred"] * 50
    scores = [0.9] * 200 + [0.1] * 200 + [0.9] * 10 + [0.1] * 40
    exclude = {"eyes-eye-0": "wrong patient", "eyes-eye-1": "wrong patient"}
    project.add_scores(
        "eyes", labels, {"lesion": scores}, ungradable=["blurred"], exclude=exclude, positive=[1]
    )
    project.plan["rules"]["half"] = {"tau": 0.5}
    floor = {"rule": "half", "min": {"sensitivity": 0.96}}
    project.plan["gates"] = {
        "all": floor,
        "grades": floor | {"by": "grade"},
        "namesake": {"check": "custom", "min": {"coverage": 0.5}},
    }
    run = checked(project)
    assert counts(run.entry("all", "sensitivity")) == (198, 10, 40, 200)
    assert "with 50 ungradable counted as wrong: 40 of 238 positives missed" in run.output
    assert run.entry("grades", "sensitivity", "1")["status"] == "FAIL"
    views = run.table("all", "Metrics")["sensitivity"]
    assert (views["worst case"]["estimate"], views["best case"]["estimate"]) == (198 / 238, 1)
    (flow,) = run.verdict["datasets"]
    assert [flow[key] for key in ("listed", "excluded", "ungradable", "analysed")] == [
        450,
        {"wrong patient": 2},
        50,
        398,
    ]

    project.plan["datasets"]["eyes"]["leave_out_ungradable"] = True
    project.plan["gates"]["namesake"] = {"rule": "half", "min": {"coverage": 0}}
    assert "needs a limit on how many are left out" in refused(project)
    project.plan["datasets"]["eyes"]["leave_out_ungradable"] = False
    project.plan["gates"]["namesake"]["min"]["coverage"] = 0.8
    assert counts(checked(project).entry("all", "sensitivity")) == (198, 10, 40, 200)
    project.plan["datasets"]["eyes"]["leave_out_ungradable"] = True
    run = checked(project)
    assert run.verdict["verdict"] == "PASS" and counts(run.entry("all", "sensitivity")) == (198, 0, 0, 200)
    assert run.entry("namesake", "coverage")["estimate"] == 398 / 450


def test_degenerate_data_gives_undefined_figures_and_never_a_number(project):
    datasets = {
        "sick": ([1] * 30, np.linspace(0.1, 0.9, 30)),
        "well": ([0] * 30, np.linspace(0.1, 0.9, 30)),
        "tied": ([0, 1] * 15, [0.5] * 30),
        "blind": ([0, 1] * 15, [0] * 30),
        "unknown": ([9] * 30, [0] * 30),
    }
    project.plan["rules"]["half"] = {"tau": 0.5}
    for name, (labels, scores) in datasets.items():
        project.add_scores(name, labels, {"lesion": scores}, ungradable=[9])
        project.plan["rules"][name] = {"calibrate": {"on": name, "method": "youden"}}
        gates = {
            "fixed": {"rule": "half", "min": {"auc": 0, "mcc": -1}},
            "fitted": {"rule": name, "min": {"accuracy": 0}},
            "folds": {"check": "cross_validation", "rule": name, "max": {"tau_cv": 1, "mcc_sd": 1}},
            "classes": {"check": "calibration", "rule": "half", "min": {"class_auc": 0}},
            "sweep": {"check": "sweep", "rule": name, "vary": {"min_classes": [1]}, "min": {"best_mcc": -1}},
        }
        project.plan["gates"] |= {f"{name} {key}": gate | {"dataset": name} for key, gate in gates.items()}
    run = checked(project)
    assert {(entry["status"], entry["estimate"]) for entry in run.verdict["gates"]} == {
        ("INCONCLUSIVE", None)
    }
    assert "every case has the same score" in run.entry("tied fixed", "auc")["detail"]
    assert "30 positives and 0 negatives" in run.entry("sick fitted", "accuracy")["detail"]
    assert "lesion is never detected" in run.entry("blind classes", "class_auc", "lesion")["detail"]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("id_code,gt_grade,class,score", lambda label, level: [["disc", "spot", -1][label], level]),
        (
            "image_id,gt_grade,class_idx,score,x1,y1,x2,y2,img_w,img_h",
            lambda label, level: [label, level, *([1, 1, 9, 9] if label >= 0 else [0] * 4), 64, 64],
        ),
    ],
)
def test_the_studys_dumps_load_as_predictions(project, header, cells):
    found = {
        "007": [(1, 0.9), (1, 0.6)],
        "0709652336e2": [(0, 0.9)],
        "NA": [(-1, 0)],
        "a": [(1, 0.6), (1, 0.2)],
    }
    grades = dict(zip(found, [2, 1, 0, 0], strict=True))
    rows = [[name, grades[name], *cells(*row)] for name, own in found.items() for row in own]
    project.plan["model"] = {"classes": ["disc", "spot"], "ignore": ["disc"]}
    project.plan["datasets"]["eyes"] = {
        "labels": project.write_csv("train.csv", ["id_code", "diagnosis"], grades.items()),
        "predictions": project.write_csv("dump.csv", header.split(","), rows),
        "positive": [1, 2],
        "negative": [0],
    }
    project.plan["rules"] = {"one": {"tau": 0.5}, "two": {"tau": 0.5, "min_detections": 2}}
    project.plan["gates"] = {name: {"rule": name, "min": {"accuracy": 0.5}} for name in ("one", "two")}
    run = checked(project)
    assert [counts(entry) for entry in run.verdict["gates"]] == [(1, 1, 1, 1), (1, 0, 1, 2)]


def test_a_classifiers_figures_are_scikit_learns(project):
    truth, values = add_grading_model(project)
    chosen = values.argmax(axis=1)
    expected = {
        "accuracy": sk.accuracy_score(truth, chosen),
        "balanced_accuracy": sk.balanced_accuracy_score(truth, chosen),
        "macro_f1": sk.f1_score(truth, chosen, average="macro"),
        "mcc": sk.matthews_corrcoef(truth, chosen),
        "kappa": sk.cohen_kappa_score(truth, chosen),
        "cross_entropy": sk.log_loss(truth, values),
    }
    project.plan["gates"] = {
        "grading": {"min": dict.fromkeys([*expected, "recall"], 0.1)},
        "sites": {"by": "site", "min": {"precision": 0.1}},
    }
    run = checked(project)
    assert run.verdict["verdict"] == "PASS"
    assert {name: run.entry("grading", name)["estimate"] for name in expected} == pytest.approx(expected)
    assert run.entry("grading", "recall", "mild")["estimate"] == (chosen[truth == 1] == 1).mean()
    assert (
        run.entry("sites", "precision", "west / none")["estimate"]
        == (truth[1::2][chosen[1::2] == 0] == 0).mean()
    )
    matrix = run.table("grading", "Confusion matrix")
    assert [[matrix[a][b] for b in GRADES] for a in GRADES] == sk.confusion_matrix(truth, chosen).tolist()
    assert "Reliability diagram" in [chart["title"] for chart in experiment(run, "grading")["charts"]]


def test_positive_classes_turn_a_grading_model_into_a_screening_one(project):
    truth, values = add_grading_model(project)
    sick, level = truth > 0, values[:, 1:].sum(axis=1)
    project.plan["rules"] = {
        "low": {"tau": 0.3},
        "fitted": {"calibrate": {"on": "eyes", "method": "fpr", "max_fpr": 0.1}},
    }
    floor = {"min": {"sensitivity": 0.5}}
    project.plan["gates"] = {
        "likeliest": floor,
        "low": floor | {"rule": "low"},
        "fitted": floor | {"rule": "fitted"},
        "folds": floor | {"check": "cross_validation", "rule": "fitted", "max": {"tau_cv": 0.2}},
        "ranking": {"check": "calibration", "rule": "fitted", "min": {"class_auc": 0.8}},
        "sweep": {"check": "sweep", "rule": "low", "vary": {"tau": [0.3, 0.6]}, "report_only": True},
    }
    run = checked(project)
    assert run.verdict["verdict"] == "PASS"
    assert counts(run.entry("likeliest", "sensitivity")) == count(sick, values.argmax(axis=1) > 0)
    assert counts(run.entry("low", "sensitivity")) == count(sick, level >= 0.3)
    assert counts(run.entry("fitted", "sensitivity"))[1] == int(0.1 * (~sick).sum())
    assert run.entry("ranking", "class_auc", "positive")["estimate"] == pytest.approx(
        sk.roc_auc_score(sick, level)
    )


def test_a_good_cohort_does_not_hide_a_failing_one(project):
    add_synthetic(project, "good", 600)
    project.add_scores("bad", [1] * 40, {"spot": [0.1] * 40, "bleed": [0] * 40})
    project.plan["rules"]["low"] = {"tau": 0.3}
    project.plan["gates"] = {
        name: {"dataset": name, "rule": "low", "min": {"sensitivity": 0.8}} for name in ("good", "bad")
    }
    assert list(checked(project).statuses().values()) == ["PASS", "FAIL"]


def test_a_classifiers_screening_figures_say_what_they_need(project):
    project.add_classifier(each=1)
    project.plan["gates"]["leaves"] = {"min": {"auc": 0.9}}
    assert "needs `positive` and `negative`" in refused(project)
    project.plan["datasets"]["leaves"] |= {"positive": ["red"], "negative": ["green", "blue"]}
    project.plan["gates"]["leaves"]["min"]["macro_f1"] = 0.9
    assert "give it a gate of its own" in refused(project)


def test_a_failed_calibration_names_the_dataset_it_was_tried_on(project):
    project.add_counts("few", tp=5, fp=0, fn=0, tn=5, role="calibration")
    project.add_counts()
    target = {"on": "few", "method": "fpr", "max_fpr": 0.02, "confidence": 0.95}
    project.plan["rules"]["sure"] = {"calibrate": target}
    project.plan["gates"]["g"] = {"dataset": "eyes", "rule": "sure", "min": {"mcc": 0.5}}
    assert "in calibration on few, the data cannot support" in checked(project).output
