"""Diagnosis names only what it has shown, and leaves the run as it found it."""

import numpy as np
import pytest
from exports import (
    BGR,
    CLASSES,
    MATRIX,
    apply_toml,
    classifier,
    operate,
    patchwork_plan,
    step,
    write_patchworks,
)
from kit import save_colour_classifier
from onnx import TensorProto
from scipy.stats import binomtest

from visado.cli import main
from visado.diagnosis import recovery
from visado.diagnosis.bench import Bench
from visado.models.pipeline import Model

FLOOR = {"min": {"accuracy": 0.9}}
SAME = {"check": "comparison", "against": "original", "max": {"flip_rate": 0.05}}


@pytest.fixture(scope="module")
def patchworks(tmp_path_factory):
    return write_patchworks(tmp_path_factory.mktemp("patchworks"))


@pytest.fixture
def project(project, patchworks):
    """The candidate takes BGR, until a test overwrites it."""
    operate(classifier("sound.onnx"), "model.onnx", BGR)
    project.plan |= patchwork_plan(patchworks) | {"gates": {"floor": FLOOR}}
    return project


@pytest.fixture
def inferences(monkeypatch):
    calls, run = [], Model.run
    monkeypatch.setattr(Model, "run", lambda self, tensor: calls.append(1) or run(self, tensor))
    return calls


def only_cause(run):
    assert run.verdict["verdict"] == "FAIL"
    assert len(run.verdict["causes"]) == 1, run.output
    return run.verdict["causes"][0]


def assert_no_cause(run):
    assert (run.verdict["verdict"], run.verdict["causes"]) == ("FAIL", [])
    assert "could show none" in run.output


def assert_only_a_layer_is_named(run):
    cause = only_cause(run)
    assert cause["cause"].startswith("the two models part at node") and cause["toml"] is None


def test_a_scale_that_only_sharpens_the_scores_is_not_added_to_a_true_bgr(project):
    project.add_classifier("patchworks", each=30)
    save_colour_classifier("model.onnx", 3 * np.eye(3)[::-1])
    del project.plan["references"]
    cause = only_cause(project.run())
    assert cause["cause"] == "the model takes BGR channels, not RGB."
    assert "std" not in cause["toml"] and "scale" not in cause["shown_by"]


def test_luck_is_the_one_sided_sign_test():
    before, after = np.repeat([[1, 0], [0, 1], [1, 1]], [14, 3, 20], axis=0).T
    assert recovery.luck(before, after) == pytest.approx(binomtest(14, 17, alternative="greater").pvalue)
    assert recovery.luck(before, before) == 1


def test_gates_that_share_a_cause_share_one_diagnosis_and_a_rerun_runs_no_model(project, inferences):
    project.plan["gates"] |= {"same": SAME, "f1": {"min": {"macro_f1": 0.9}}}
    cause = only_cause(project.run())
    assert (cause["gate"], cause["cause"]) == ("same", "the model takes BGR channels, not RGB.")
    assert len(inferences) <= 2 * 96 + 550
    inferences.clear()
    assert only_cause(project.run()) == cause
    assert not inferences


def test_a_cached_cause_does_not_outlive_its_reference(project):
    project.plan["gates"] = {"same": SAME}
    only_cause(project.run())
    classifier("sound.onnx", np.random.default_rng(7).normal(size=MATRIX.shape))
    assert_only_a_layer_is_named(project.run())


def test_the_report_gives_the_cause_without_names_and_the_archive_still_verifies(project, patchworks):
    cause = only_cause(project.run())
    assert cause["cause"] in (project.reports / "report.html").read_text()
    assert not any(private in str(cause) for private in ("patchwork-", ".onnx", str(patchworks)))
    assert main(["verify", str(project.reports / "evidence.zip")]) == 0


def test_without_the_lines_for_the_reference_the_fix_would_break_it(project):
    project.plan["gates"] = {"same": SAME}
    own_lines, _ = only_cause(project.run())["toml"].split("[references.original.preprocess]")
    apply_toml(project.plan, own_lines)
    assert project.run().code == 1


@pytest.mark.parametrize(("seed", "noise"), [(5, 1), (1, 2), (2, 3), (3, 5), (4, 100)])
def test_a_mediocre_model_gets_no_change_to_the_plan(project, seed, noise):
    classifier("model.onnx", MATRIX + np.random.default_rng(seed).normal(size=MATRIX.shape) * noise)
    project.plan["gates"] = {"floor": {"min": {"accuracy": 0.999}}, "same": SAME | {"max": {"flip_rate": 0}}}
    assert_only_a_layer_is_named(project.run())


def test_a_threshold_that_is_merely_too_strict_is_not_a_collapse(project):
    classifier("model.onnx", MATRIX / 10)
    project.plan["datasets"]["patchworks"] |= {"positive": CLASSES[:1], "negative": CLASSES[1:]}
    project.plan["rules"] = {"strict": {"tau": 0.99}}
    project.plan["gates"] = {"floor": {"rule": "strict", "min": {"sensitivity": 0.9}}}
    assert_no_cause(project.run())


def test_a_remedy_that_helps_but_does_not_restore_is_not_named(project):
    noise = np.random.default_rng(1).normal(size=MATRIX.shape) * 3
    operate(
        classifier("model.onnx", MATRIX + noise), "model.onnx", after=[step("Gather", [1, 2, 3, 0], axis=1)]
    )
    project.plan["gates"] = {"floor": {"min": {"accuracy": 0.99}}}
    assert_no_cause(project.run())


def test_images_of_one_class_show_neither_an_order_nor_a_collapse(project, patchworks):
    (project.path / "one").mkdir()
    (project.path / "one" / "east").symlink_to(patchworks / "east")
    project.plan["datasets"]["patchworks"]["images"] = "one"
    classifier("model.onnx", 0 * MATRIX)
    assert_no_cause(project.run())


def test_the_candidate_is_not_told_to_copy_a_broken_reference(project):
    project.plan["model"]["path"], project.plan["references"]["original"]["path"] = "sound.onnx", "model.onnx"
    project.plan["gates"] = {"same": SAME, "floor": FLOOR}
    assert_only_a_layer_is_named(project.run())


def test_stored_predictions_serve_as_the_reference_for_unlabelled_images(project, patchworks):
    operate("sound.onnx", "model.onnx", after=[step("Gather", [1, 2, 3, 0], axis=1)])
    rows = [
        [f"{image.parent.name}/{image.name}", *(float(name == image.parent.name) for name in CLASSES)]
        for image in patchworks.glob("*/*.png")
    ]
    stored = project.write_csv("stored.csv", ["id", *CLASSES], rows)
    project.plan["references"] = {"original": {"predictions": stored, "output": "probabilities"}}
    project.plan["gates"] = {"same": SAME}
    cause = only_cause(project.run())
    assert "permuted classes" in cause["cause"]
    apply_toml(project.plan, cause["toml"])
    assert project.run().code == 0


def test_a_screening_decision_per_patient_is_diagnosed_image_by_image(project, patchworks):
    rows = [
        [f"{image.parent.name}/{image.name}", image.parent.name, f"patient-{n // 2}"]
        for n, image in enumerate(sorted(patchworks.glob("*/*.png")))
    ]
    labels = project.write_csv("labels.csv", ["id", "label", "patient"], rows)
    project.plan["datasets"]["patchworks"] |= {"labels": labels, "label": "label", "group": "patient"}
    project.plan["datasets"]["patchworks"] |= {
        "unit": "group",
        "positive": CLASSES[:2],
        "negative": CLASSES[2:],
    }
    assert "BGR" in only_cause(project.run())["cause"]


def test_a_resize_filter_is_named_by_its_scores(project):
    project.plan["model"]["path"] = "sound.onnx"
    project.plan["references"]["original"]["preprocess"] = {"filter": "pillow-bicubic"}
    project.plan["gates"] = {"same": SAME | {"max": {"max_score_diff": 0.001}}}
    cause = only_cause(project.run())
    assert "pillow-bicubic" in cause["cause"]
    apply_toml(project.plan, cause["toml"])
    assert project.run().code == 0


def test_a_double_softmax_in_the_graph_is_shown_by_cross_entropy(project):
    operate("sound.onnx", "model.onnx", after=[step("Softmax")] * 2)
    project.plan["model"]["output"] = "probabilities"
    project.plan["gates"] = {"sure": {"max": {"cross_entropy": 0.2}}}
    cause = only_cause(project.run())
    assert "a double softmax" in cause["cause"]
    assert "cross_entropy goes from" in cause["shown_by"]


def test_a_second_softmax_of_the_reference_is_not_laid_on_the_candidate(project):
    classifier("model.onnx")
    operate("model.onnx", "sound.onnx", after=[step("Softmax")])
    project.plan["gates"] = {"same": SAME}
    run = project.run()
    assert "already ends in a softmax" in run.output
    assert (run.verdict["verdict"], run.verdict["causes"]) == ("INCOMPLETE", [])


def test_settings_that_a_uint8_input_refuses_are_passed_over(project):
    steps = [step("Cast", to=TensorProto.FLOAT), step("Div", 255.0), *BGR]
    operate("sound.onnx", "model.onnx", steps, elem_type=TensorProto.UINT8, shape=[1, 3, 32, 32])
    assert "BGR" in only_cause(project.run())["cause"]


@pytest.mark.parametrize(
    ("surgery", "words"),
    [({"before": BGR}, "BGR"), ({"after": [step("Gather", [1, 2, 3, 0], axis=1)]}, "permuted classes")],
)
def test_a_pass_cut_short_is_still_diagnosed(project, surgery, words):
    operate("sound.onnx", "model.onnx", **surgery)
    run = project.run("-x")
    assert "cut short" in run.verdict["problems"][0]
    assert words in only_cause(run)["cause"]


@pytest.mark.parametrize(("error", "note"), [(MemoryError, "not finish"), (KeyboardInterrupt, "interrupted")])
def test_a_fault_in_diagnosis_leaves_the_evidence_as_it_is(project, monkeypatch, error, note):
    def fail(*_):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(Bench, "outputs", fail)
        without = project.run()
    assert note in without.output
    assert without.code == 1
    diagnosed = project.run()
    only_cause(diagnosed)
    assert diagnosed.verdict | {"causes": [], "provenance": None} == without.verdict | {"provenance": None}


def test_an_interrupted_run_is_not_diagnosed(project):
    (project.path / "test_user.py").write_text("def test_stop():\n    raise KeyboardInterrupt\n")
    run = project.run("thresholds.toml", "test_user.py")
    assert (run.code, run.verdict["verdict"], run.verdict["causes"]) == (2, "FAIL", [])
    assert "Diagnosis" not in run.output
