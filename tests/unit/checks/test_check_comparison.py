"""The comparison check, on synthetic models and scores."""

import numpy as np
import pytest
from checking import checked
from kit import save_colour_classifier

DROPS = dict.fromkeys(["mcc_drop", "f1_drop", "youden_j_drop", "sensitivity_drop"], 0.02)


def add_reference(project, name, scores):
    rows = [[f"eyes-eye-{n}", level] for n, level in enumerate(scores)]
    project.plan.setdefault("references", {})[name] = {
        "predictions": project.write_csv(f"{name}.csv", ["id", "lesion"], rows)
    }
    return {"check": "comparison", "against": name, "rule": "half"}


@pytest.mark.parametrize(("positives", "expected"), [(20, "INCONCLUSIVE"), (500, "PASS")])
def test_a_drop_with_no_flips_rests_on_the_scarcer_class(project, positives, expected):
    project.add_counts(tp=positives, fp=0, fn=0, tn=1000 - positives)
    gate = add_reference(project, "same", [0.9] * positives + [0.1] * (1000 - positives))
    project.plan["gates"] = {"same": gate | {"max": DROPS | {"flip_rate": 0.01}}}
    run = checked(project)
    assert run.entry("same", "flip_rate")["status"] == "PASS"
    assert {run.entry("same", drop)["status"] for drop in DROPS} == {expected}
    assert run.entry("same", "sensitivity_drop")["effective_size"] == positives


def test_newly_missed_positives_come_first(project):
    project.add_scores("eyes", [0, 0, 1, 1] + [0, 1] * 20, {"lesion": [0.1, 0.9, 0.9, 0.2] + [0.1, 0.9] * 20})
    project.plan["rules"]["half"] = {"tau": 0.5}
    gate = add_reference(project, "old", [0.9, 0.1, 0.1, 0.9] + [0.1, 0.9] * 20)
    project.plan["gates"]["same"] = gate | {
        "max": {"flip_rate": 0.02, "max_score_diff": 0.1, "sensitivity_drop": 0.3}
    }
    run = checked(project)
    assert [entry["estimate"] for entry in run.verdict["gates"]] == pytest.approx([4 / 44, 0.8, 0])
    assert "more than max_score_diff on eyes-eye-" in run.output
    assert "eyes-eye-" not in str(run.verdict)
    listed = [(row[0], row[-1]) for row in run.verdict["experiments"][0]["worst"]["rows"]]
    assert listed == [
        ("row 5", "newly missed"),
        ("row 3", "newly wrong"),
        ("row 2", "newly right"),
        ("row 4", "newly right"),
    ]


def test_ungradable_images_neither_dilute_a_drop_nor_excuse_a_zero_width_one(project):
    labels, scores = [1] * 50 + [0] * 50 + [9] * 900, [0.9] * 45 + [0.1] * 955
    project.add_scores("eyes", labels, {"lesion": scores}, ungradable=[9])
    project.plan["rules"]["half"] = {"tau": 0.5}
    project.plan["gates"] = {
        "better": add_reference(project, "better", [0.9] * 50 + [0.1] * 950) | {"max": DROPS}
    }
    assert checked(project).entry("better", "sensitivity_drop")["estimate"] == pytest.approx(0.1)
    project.plan["gates"] = {
        "same": add_reference(project, "same", [*scores[:-1], 0.9]) | {"max": {"mcc_drop": 0.01}},
        "coverage": {"rule": "half", "min": {"coverage": 0.05}},
    }
    assert list(checked(project).statuses().values()) == ["INCONCLUSIVE", "PASS"]


def test_references_match_classes_by_name_and_are_ranked(project):
    project.add_classifier(each=20)
    weights = 12 * np.eye(3) - 5
    save_colour_classifier(project.path / "permuted.onnx", weights[:, [2, 0, 1]])
    save_colour_classifier(project.path / "weak.onnx", weights - [0, 0, 20])
    project.plan["references"] = {
        "weak": {"path": "weak.onnx"},
        "permuted": {"path": "permuted.onnx", "classes": ["blue", "red", "green"]},
    }
    limits = {"flip_rate": 0.1, "max_score_diff": 1e-5, "recall_drop": 0.3, "macro_f1_drop": 0.1}
    project.plan["gates"] = {
        name: {"check": "comparison", "against": name, "max": limits} for name in ("permuted", "weak")
    }
    run = checked(project)
    assert {status for (gate, *_), status in run.statuses().items() if gate == "permuted"} == {"PASS"}
    assert run.entry("weak", "flip_rate")["estimate"] == pytest.approx(1 / 3)
    assert run.entry("weak", "recall_drop", "blue")["estimate"] == -1
    ranking = run.table(None, "Models ranked")
    assert list(ranking) == ["candidate", "permuted", "weak"] and ranking["weak"]["size_mb"] > 0
