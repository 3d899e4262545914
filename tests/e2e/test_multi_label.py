"""Multi-label plans on synthetic data, from the label table to a verified archive."""

from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from checking import checked, count, counts, experiment, lowest_within, refused
from kit import COLOURS, save_colour_classifier
from markdown_it import MarkdownIt
from pytest import approx
from sklearn.metrics import f1_score, roc_auc_score

from visado.cli import main

CLASSES = ["Dent", "Rust", "Crack"]


def synthetic(size=400):
    random = np.random.default_rng(0)
    truth = random.random((size, 3)) < [0.5, 0.3, 0.15]
    return truth, (random.normal(0.3, 0.15, truth.shape) + 0.4 * truth).clip(0.01, 0.99).round(4)


TRUTH, SCORES = synthetic()


def write(project, name, header, cells):
    return project.write_csv(
        name, ["image", *header], ([f"part-{chr(97 + n % 26)}{n}", *row] for n, row in enumerate(cells))
    )


def set_up(project, cells=None, header=CLASSES, scores=SCORES, **keys):
    project.plan["model"] = {"task": "multi-label", "output": "probabilities", "classes": CLASSES}
    project.plan["datasets"]["test"] = {
        "labels": write(project, "labels.csv", header, TRUTH.astype(int) if cells is None else cells),
        "predictions": write(project, "scores.csv", CLASSES[::-1], scores[:, ::-1]),
    } | keys
    project.plan["gates"]["g"] = {"min": {"sensitivity": 0.5, "macro_auc": 0.5}}
    return project.plan["gates"]


def expected(at, kept=slice(None), tau=0.5):
    return count(TRUTH[kept, at], SCORES[kept, at] >= tau)


def with_cells(value):
    cells = TRUTH.astype(int).astype(object)
    cells[:30, 1] = value
    return cells


def test_the_manuals_plan_passes(project):
    set_up(project)
    page = (Path(__file__).parents[2] / "docs" / "multi-label.md").read_text("utf-8")
    plan = next(block.content for block in MarkdownIt().parse(page) if block.info == "toml")
    project.save = lambda: (project.path / "thresholds.toml").write_text(plan)
    run = checked(project)
    assert run.code == 0, run.output
    assert counts(run.entry("findings", "sensitivity", "Rust")) == expected(1, tau=0.45)
    assert run.entry("findings", "macro_auc")["estimate"] == approx(roc_auc_score(TRUTH, SCORES))
    assert run.verdict["datasets"][0]["labels"] == dict(zip(CLASSES, TRUTH.sum(axis=0), strict=True))


def test_listed_findings_and_logits_give_the_same_counts(project):
    listed = [[" | ".join(np.compress(row, CLASSES)).lower() or "No Finding"] for row in TRUTH]
    set_up(project, listed, ["findings"], np.log(SCORES / (1 - SCORES)), separator="|")
    project.plan["model"]["output"] = "logits"
    assert 'negative = ["No Finding"]' in project.run().output
    project.plan["datasets"]["test"]["negative"] = ["No Finding"]
    run = checked(project)
    assert [counts(run.entry("g", "sensitivity", name)) for name in CLASSES] == list(map(expected, range(3)))


@pytest.mark.parametrize("cell", ["", -1, "maybe"])
def test_an_unclear_cell_is_never_a_negative(project, cell):
    set_up(project, with_cells(cell))
    run = project.run()
    assert run.code != 0 and f'ungradable = ["{cell}"]' in run.output and "'Rust'" in run.output


def test_the_plan_may_say_what_an_unclear_cell_means(project):
    set_up(project, with_cells(""), negative=[""])
    as_read = np.append(np.zeros(30), TRUTH[30:, 1])
    assert counts(checked(project).entry("g", "sensitivity", "Rust")) == count(as_read, SCORES[:, 1] >= 0.5)


def test_an_unknown_truth_is_the_worst_case_for_its_class_alone(project):
    gates = set_up(project, with_cells(-1), ungradable=[-1])
    gates["g"]["min"] |= {"average_precision": 0.3, "auc": 0.5}
    run = checked(project)
    tp, fp, fn, tn = expected(1, slice(30, None))
    flagged = (SCORES[:30, 1] >= 0.5).sum()
    assert counts(run.entry("g", "sensitivity", "Rust")) == (tp, fp + flagged, fn + 30 - flagged, tn)
    assert counts(run.entry("g", "sensitivity", "Dent")) == expected(0)
    assert [run.statuses()["g", "average_precision", x] for x in CLASSES] == ["PASS", "INCONCLUSIVE", "PASS"]
    areas = [run.entry("g", "auc", name)["estimate"] for name in CLASSES]
    assert areas[1] < roc_auc_score(TRUTH[:, 1], SCORES[:, 1]) - 0.05
    assert run.entry("g", "macro_auc")["estimate"] == approx(np.mean(areas))


def test_an_unknown_truth_is_left_out_for_its_class_alone(project):
    gates = set_up(project, with_cells(-1), ungradable=[-1], leave_out_ungradable=True)
    gates["g"]["min"] |= {"coverage": 0.8, "average_precision": 0.3}
    run = checked(project)
    assert run.code == 0 and run.entry("g", "coverage")["estimate"] == approx(370 / 400)
    assert counts(run.entry("g", "sensitivity", "Rust")) == expected(1, slice(30, None))
    assert counts(run.entry("g", "sensitivity", "Dent")) == expected(0)


def test_a_class_needs_its_column_unless_it_is_ignored(project):
    set_up(project, TRUTH[:, :2].astype(int), CLASSES[:2])
    assert "has no column for Crack" in project.run().output
    project.plan["model"]["ignore"] = ["Crack"]
    write(project, "scores.csv", CLASSES[:2], SCORES[:, :2])
    run = checked(project)
    assert {part for _, _, part in run.statuses()} == {"Dent", "Rust", None}
    assert run.entry("g", "macro_auc")["estimate"] == approx(roc_auc_score(TRUTH[:, :2], SCORES[:, :2]))


def test_groups_are_pooled_by_class_and_split_by_site(project):
    extra = [[n // 2, "north" if n < 200 else "south"] for n in range(400)]
    cells = [[*row, *more] for row, more in zip(TRUTH.astype(int), extra, strict=True)]
    set_up(project, cells, [*CLASSES, "car", "site"], group="car", unit="group")["g"]["by"] = "site"
    truth, scores = (x[200:, 2].reshape(-1, 2).max(axis=1) for x in (TRUTH, SCORES))
    assert counts(checked(project).entry("g", "sensitivity", "south / Crack")) == count(truth, scores >= 0.5)


def test_each_class_is_calibrated_swept_and_cross_validated_on_its_own(project):
    gates = set_up(project, role="calibration")
    project.plan["rules"] = {
        "fitted": {"calibrate": {"on": "test", "method": "fpr", "max_fpr": 0.05}},
        "fixed": {"tau": 0.9},
    }
    taus = [0.3, 0.5, 0.6]
    gates["g"]["rule"] = "fitted"
    gates["areas"] = {"check": "calibration", "rule": "fitted", "against": "fixed", "min": {"class_auc": 0.8}}
    gates["best"] = {"check": "sweep", "rule": "fixed", "vary": {"tau": taus}, "min": {"best_mcc": 0.5}}
    gates["folds"] = {
        "check": "cross_validation",
        "rule": "fitted",
        "min": {"specificity": 0.85, "macro_f1": 0.6},
        "max": {"tau_cv": 0.2, "mcc_sd": 0.3},
    }
    run = checked(project)
    for at, name in enumerate(CLASSES):
        truth, scores = TRUTH[:, at], SCORES[:, at]
        assert run.entry("g", "sensitivity", name)["tau"][name] == lowest_within(truth, scores, 0.05)
        assert run.entry("areas", "class_auc", name)["estimate"] == approx(roc_auc_score(truth, scores))
        best = run.entry("best", "best_mcc", name)
        assert counts(best) == expected(at, tau=best["tau"][name])
        assert best["estimate"] == approx(max(np.corrcoef(truth, scores >= tau)[0, 1] for tau in taus))
        out_of_fold = run.entry("folds", "specificity", name)
        assert out_of_fold["basis"] == "cross-validated" and out_of_fold["estimate"] == approx(0.95, abs=0.02)
        positives = [row["tp"] + row["fn"] for row in list(run.table("folds", f"{name}: Each").values())[:5]]
        assert sum(positives) == truth.sum() and np.ptp(positives) <= 4
    assert {status for (gate, *_), status in run.statuses().items() if gate == "folds"} == {"PASS"}


def test_images_that_were_trained_on_withhold_a_pass(project):
    set_up(project)
    project.plan["datasets"]["seen"] = {
        "role": "training",
        "labels": write(project, "seen.csv", [], [[]] * 9),
    }
    run = checked(project)
    assert run.verdict["verdict"] == "INCONCLUSIVE" and "also occur in seen" in run.output


def test_a_drop_in_rank_needs_every_truth_or_leave_to_skip_it(project):
    gates = set_up(project, with_cells(-1), ungradable=[-1])
    project.plan["references"] = {"old": {"predictions": "scores.csv"}}
    gates["same"] = {"check": "comparison", "against": "old", "max": {"macro_auc_drop": 0.2}}
    assert checked(project).entry("same", "macro_auc_drop")["status"] == "INCONCLUSIVE"
    project.plan["datasets"]["test"]["leave_out_ungradable"] = True
    gates["g"]["min"]["coverage"] = 0.8
    assert checked(project).entry("same", "macro_auc_drop")["status"] == "PASS"


def test_a_tau_copied_from_one_classs_sweep_is_apparent(project):
    gates = set_up(project)
    project.plan["rules"] = {"copied": {"tau": {"Dent": 0.5, "Rust": 0.41, "Crack": 0.42}}}
    gates["g"]["rule"] = "copied"
    gates["best"] = {"check": "sweep", "rule": "copied", "vary": {"tau": [0.1, 0.5]}, "report_only": True}
    assert checked(project).entry("g", "sensitivity", "Dent")["basis"] == "apparent"


@pytest.mark.parametrize("keys", [{"report_only": True}, {"min": {"best_mcc": 0.1}}])
def test_a_class_with_no_best_point_leaves_the_others_their_sweep(project, keys):
    gates = set_up(project, scores=np.where([False, True, False], 0.01, SCORES))
    project.plan["rules"] = {"half": {"tau": 0.5}}
    gates["best"] = {"check": "sweep", "rule": "half", "vary": {"tau": [0.3, 0.5]}} | keys
    run = checked(project)
    sweep = experiment(run, "best")
    titles = {table["title"] for table in sweep["tables"]}
    assert titles >= {"Dent: Best point", "Crack: Best point", "Rust: Every point (apparent)"}
    assert "Rust: No point is best" in sweep["answer"] and "Dent: Dent" not in sweep["conclusion"]
    assert run.statuses().get(("best", "best_mcc", "Rust")) != "PASS"


def test_a_drop_is_paired_and_names_the_class_that_lost(project):
    worse = np.where((np.arange(400) % 3 == 0)[:, None] & [False, True, False], 0.01, SCORES)
    gates = set_up(project, scores=worse)
    project.plan["references"] = {"old": {"predictions": write(project, "old.csv", CLASSES, SCORES)}}
    limits = {"sensitivity_drop": 0.1, "macro_f1_drop": 0.01, "flip_rate": 0.01}
    gates["g"] = {"check": "comparison", "against": "old", "max": limits}
    run = checked(project)
    assert [run.statuses()["g", "sensitivity_drop", name] for name in CLASSES] == ["PASS", "FAIL", "PASS"]
    before, after = (f1_score(TRUTH, scores >= 0.5, average="macro") for scores in (SCORES, worse))
    assert run.entry("g", "macro_f1_drop")["estimate"] == approx(before - after)
    assert run.entry("g", "flip_rate")["estimate"] == approx(
        ((SCORES >= 0.5) != (worse >= 0.5)).any(1).mean()
    )


@pytest.mark.parametrize(
    "rule",
    [{"tau": 0.5, "min_classes": 2}, {"calibrate": {"on": "test", "method": "joint_fpr", "max_fpr": 0.1}}],
)
def test_a_rule_over_all_classes_is_refused(project, rule):
    set_up(project)
    project.plan["rules"]["joint"] = rule
    assert "is decided alone" in refused(project)


@pytest.fixture
def lights(project):
    """Each colour is on or off in an image, and the model's logit for it follows that channel's mean."""
    random, on = np.random.default_rng(0), TRUTH[:120].astype(np.uint8)
    (project.path / "images").mkdir()
    for n, own in enumerate(on):
        pixels = cv2.resize(random.integers(0, 100, (16, 16, 3), np.uint8), (64, 64)) + 150 * own
        cv2.imwrite(str(project.path / "images" / f"part-{chr(97 + n % 26)}{n}.png"), pixels[..., ::-1])
    write(project, "labels.csv", COLOURS, on)
    save_colour_classifier(project.path / "model.onnx", 12 * np.eye(3))
    steps = {"resize": "stretch", "mean": 0.5}
    project.plan["model"] = {"path": "model.onnx", "task": "multi-label", "output": "logits"}
    project.plan["model"] |= {"classes": COLOURS, "preprocess": steps}
    project.plan["datasets"]["test"] = {"images": "images", "labels": "labels.csv"}
    return project.plan


def test_a_model_gets_every_check(project, lights):
    lights["visado"]["show_images"] = True
    lights["gates"] = {
        "g": {"min": {"macro_f1": 0.8}},
        "file": {"check": "model", "report_only": True},
        "data": {"check": "data", "max": {"shortcut_auc": 0.9}},
        "robust": {
            "check": "robustness",
            "max": {"flip_rate": 0.5, "macro_f1_drop": 0.5},
            "perturbations": {"blur": [1]},
        },
        "maps": {"check": "explanations", "images": 2, "samples": 40, "superpixels": 10, "report_only": True},
    }
    run = checked(project)
    assert run.code == 0 and run.entry("g", "macro_f1")["estimate"] == 1, run.output


def test_a_wrong_channel_order_is_diagnosed(project, lights):
    lights["model"]["preprocess"]["channels"] = "bgr"
    lights["gates"]["g"] = {"min": {"macro_auc": 0.9}}
    run = checked(project)
    assert run.code == 1 and 'channels = "rgb"' in run.output


def test_a_second_sigmoid_is_refused(project, lights):
    model = onnx.load("model.onnx")
    model.graph.node[-1].output[0] = "linear"
    model.graph.node.append(onnx.helper.make_node("Sigmoid", ["linear"], ["logits"]))
    onnx.save(model, "model.onnx")
    lights["gates"]["g"] = {"min": {"sensitivity": 0.5}}
    run = project.run()
    assert run.code != 0 and "already ends in a sigmoid" in run.output
    lights["model"]["output"] = "probabilities"
    assert checked(project).code == 0
    (project.path / "thresholds.toml").unlink()
    assert main(["init", "model.onnx", ".", "--resize", "stretch", "--classes", *COLOURS]) == 0
    assert 'task = "multi-label"' in (project.path / "thresholds.toml").read_text()


FLAGS = ["--task", "multi-label", "--output", "logits", "--resize", "stretch", "--mean", "0.5"]


def test_init_writes_a_plan_that_passes(project, lights):
    assert main(["init", "model.onnx", ".", *FLAGS, "--classes", *COLOURS]) == 0
    run = project.run(save=False)
    assert run.code == 0 and run.entry("accuracy", "sensitivity", "blue")["estimate"] == 1, run.output


def test_compare_sees_a_class_that_an_export_lost(project, lights):
    save_colour_classifier(project.path / "new.onnx", np.diag([12, 12, -12]))
    loose = ["--max-flip-rate", "0.1"]
    assert main(["compare", "model.onnx", "model.onnx", "--images", "images", *FLAGS, *loose]) == 0
    assert main(["compare", "model.onnx", "new.onnx", "--images", "images", *FLAGS, *loose]) == 1
