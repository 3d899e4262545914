"""Deliberately broken exports are refused with their cause, and harmless re-exports pass."""

import shutil
import tomllib
from importlib.resources import files

import numpy as np
import onnx
import pytest
from exports import (
    BGR,
    CLASSES,
    IMAGENET,
    MATRIX,
    apply_toml,
    classifier,
    operate,
    step,
    write_eyes,
    write_patchworks,
)
from graphs import node
from onnx import TensorProto

DETECTOR = files("visado.example") / "detector.onnx"
SOUND = "sound.onnx"
EXTERNAL = {"save_as_external_data": True, "location": "model.onnx.data", "size_threshold": 100}


@pytest.fixture(scope="module")
def patchworks(tmp_path_factory):
    return write_patchworks(tmp_path_factory.mktemp("patchworks"))


@pytest.fixture(scope="module")
def eyes(tmp_path_factory):
    return write_eyes(tmp_path_factory.mktemp("eyes"))


@pytest.fixture
def classifying(project, patchworks):
    classifier(SOUND)
    project.plan |= {
        "model": {
            "path": "model.onnx",
            "output": "logits",
            "classes": CLASSES,
            "preprocess": {"resize": "stretch"},
        },
        "references": {"original": {"path": SOUND}},
        "datasets": {"patchworks": {"images": str(patchworks)}},
        "gates": {
            "file": {"check": "model", "max": {"size_mb": 1}},
            "same": {
                "check": "comparison",
                "against": "original",
                "max": {"flip_rate": 0.05, "max_score_diff": 0.05},
            },
        },
    }
    return project


@pytest.fixture
def detecting(project, eyes):
    shutil.copy(DETECTOR, SOUND)
    project.plan |= {
        "model": {
            "path": "model.onnx",
            "output": "yolo-end2end",
            "ignore": ["optic_disc", "fovea"],
            "preprocess": {"resize": "stretch"},
        },
        "references": {"original": {"path": SOUND}},
        "datasets": {"eyes": {"images": str(eyes / "images"), "boxes": str(eyes / "coco.json")}},
        "rules": {"large": {"tau": 0.6, "min_area": 100}},
    }
    return project


def surgery(before=(), after=(), **image):
    return lambda path: operate(SOUND, path, before, after, **image)


def without_sidecar(path):
    classifier(path, **EXTERNAL)
    path.with_suffix(".onnx.data").unlink()


def truncated(path):
    path.write_bytes(classifier(path).read_bytes()[:500])


def first_image_only(path):
    operate(classifier(path, batch=2), path, after=[step("Mul", [[1.0], [0.0]])])


def noisy(path):
    model = onnx.load(operate(SOUND, path, after=[step("Add", "noise")]))
    model.graph.node.insert(0, node("RandomNormal", [], ["noise"], shape=[1, 4], scale=0.01))
    onnx.save(model, path)


def nan_in_the_dark(path):
    """It takes the root of the brightness less a half, which is negative on half of the images."""
    model = onnx.load(operate(SOUND, path, after=[step("Add", "poison")]))
    nodes = [
        node("ReduceMean", ["centred"], ["brightness"], keepdims=0),
        node("Sqrt", ["brightness"], ["root"]),
        node("Sub", ["root", "root"], ["poison"]),
    ]
    for added in nodes:
        model.graph.node.insert(len(model.graph.node) - 2, added)
    onnx.save(model, path)


def quantise(scale):
    return [step("QuantizeLinear", scale, np.uint8(0)), step("DequantizeLinear", scale, np.uint8(0))]


# The export, words of the cause that diagnosis must name, and whether a change to the plan mends it.
DIAGNOSED = {
    "bgr": (surgery(BGR), "BGR channels, not RGB", True),
    "scale 0..255": (surgery([step("Div", 255.0)]), "a scale of 0..255", True),
    "scale -1..1": (surgery([step("Add", 1.0), step("Div", 2.0)]), "a scale of -1..1", True),
    "normalisation": (surgery([step("Mul", IMAGENET[1]), step("Add", IMAGENET[0])]), "ImageNet", True),
    "bgr at 0..255": (surgery([*BGR, step("Div", 255.0)]), "not RGB, with a scale of 0..255", True),
    "resize mode": (lambda path: classifier(path, rows=(8, 24)), "fitted by letterbox", True),
    "permuted classes": (surgery(after=[step("Gather", [1, 2, 0, 3], axis=1)]), "permuted classes", True),
    "softmax declared as logits": (surgery(after=[step("Softmax")]), "a double softmax", True),
    "double softmax": (
        surgery(after=[step("Softmax"), step("Softmax"), step("Log")]),
        "double softmax",
        False,
    ),
    "collapsed quantisation": (surgery(quantise(1 / 1275)), "a collapsed quantisation", False),
    "constant output": (lambda path: classifier(path, 0 * MATRIX), "a collapsed model", False),
}
# The export, and words of the refusal.
REFUSED = {
    "nan on some inputs": (nan_in_the_dark, "NaN or infinity"),
    "wrong class count": (lambda path: classifier(path, MATRIX[:, :3]), "with 4 classes needs"),
    "missing sidecar": (without_sidecar, "which is missing"),
    "truncated file": (truncated, "cannot be read as an ONNX"),
    "first image only": (first_image_only, "gets another answer than it does alone"),
    "non-deterministic": (noisy, "different outputs on two runs"),
}


def other_opset(path):
    onnx.save(onnx.version_converter.convert_version(onnx.load(SOUND), 21), path)


def optimised(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(SOUND, options)


HARMLESS = {
    "external data": lambda path: classifier(path, **EXTERNAL),
    "dynamic batch": lambda path: classifier(path, batch="n"),
    "nhwc": surgery(
        [step("Transpose", perm=[0, 3, 1, 2])], elem_type=TensorProto.FLOAT, shape=[1, 32, 32, 3]
    ),
    "uint8 input": surgery(
        [step("Cast", to=TensorProto.FLOAT), step("Div", 255.0)],
        elem_type=TensorProto.UINT8,
        shape=[1, 3, 32, 32],
    ),
    "fp16": lambda path: classifier(path, dtype="float16"),
    "sound quantisation": surgery(quantise(1 / 255)),
    "other opset": other_opset,
    "optimised graph": optimised,
}


def assert_named_and_mended(project, words, mendable=True):
    run = project.run()
    assert run.code == 1
    assert len(run.verdict["causes"]) == 1, run.output
    (cause,) = run.verdict["causes"]
    assert words in cause["cause"]
    assert f"likely cause: {cause['cause']}" in run.output
    assert (cause["toml"] is not None) == mendable
    if mendable:
        assert all(line in run.output for line in cause["toml"].splitlines())
        apply_toml(project.plan, cause["toml"])
        mended = project.run()
        assert (mended.code, mended.verdict["causes"]) == (0, []), mended.output
    return cause


@pytest.mark.parametrize("kind", DIAGNOSED)
def test_a_broken_classifier_is_refused_and_its_cause_named(classifying, kind):
    export, words, mendable = DIAGNOSED[kind]
    export(classifying.path / "model.onnx")
    assert_named_and_mended(classifying, words, mendable)


@pytest.mark.parametrize("kind", REFUSED)
def test_an_export_that_breaks_the_contract_is_refused(classifying, kind):
    export, words = REFUSED[kind]
    export(classifying.path / "model.onnx")
    run = classifying.run()
    assert run.code != 0
    assert words in run.output
    assert "likely cause" not in run.output


@pytest.mark.parametrize("kind", HARMLESS)
def test_a_harmless_export_passes(classifying, kind):
    HARMLESS[kind](classifying.path / "model.onnx")
    run = classifying.run()
    assert (run.code, run.verdict["causes"]) == (0, []), run.output


TO_CENTRES = np.eye(6)
TO_CENTRES[:4, :4] = np.kron([[0.5, -1], [0.5, 1]], np.eye(2))
CENTRES = surgery(after=[step("MatMul", TO_CENTRES)])
FRACTIONS = surgery(after=[step("Div", [256.0] * 4 + [1, 1])])
REVERSED = surgery(after=[step("Mul", [1.0] * 5 + [-1]), step("Add", [0.0] * 5 + [5])])
SAME = {"check": "comparison", "against": "original", "rule": "large", "max": {"max_score_diff": 0.05}}
BOXES = {"check": "boxes", "min": {"map50": 0.6}}
SCREENING = {"rule": "large", "min": {"sensitivity": 0.6}}


@pytest.mark.parametrize(
    ("export", "gate", "words"),
    [
        (CENTRES, SAME, "box format is cxcywh, not xyxy."),
        (surgery(after=[step("Gather", [1, 0, 3, 2, 4, 5], axis=2)]), BOXES, "box format is yxyx, not xyxy."),
        (REVERSED, BOXES, "permuted classes"),
    ],
    ids=["box format by comparison", "box format by mAP", "permuted classes"],
)
def test_a_broken_detector_is_refused_and_its_cause_named(detecting, export, gate, words):
    export("model.onnx")
    detecting.plan["gates"] = {"release": gate}
    assert_named_and_mended(detecting, words)


def test_boxes_in_other_units_are_refused_with_the_key_that_mends_them(detecting):
    FRACTIONS("model.onnx")
    detecting.plan["gates"] = {"release": SCREENING}
    assert 'set box_units = "fraction"' in detecting.run().output
    detecting.plan["model"]["box_units"] = "fraction"
    assert detecting.run().code == 0


def test_reordering_classes_is_not_offered_where_yolo_labels_would_move_with_them(detecting, eyes):
    REVERSED("model.onnx")
    detecting.plan["datasets"]["eyes"]["boxes"] = str(eyes / "yolo")
    detecting.plan["gates"] = {"release": BOXES}
    cause = assert_named_and_mended(detecting, "permuted classes", mendable=False)
    assert "order is: microhemorrhages, cotton_wool_spot, hemorrhage" in cause["fix"]


def test_a_detector_that_takes_bgr_is_named_under_a_calibrated_rule(detecting):
    operate(SOUND, "model.onnx", BGR)
    detecting.plan["rules"] = {"fitted": {"calibrate": {"on": "eyes", "method": "fpr", "max_fpr": 0.02}}}
    detecting.plan["gates"] = {"folds": {"check": "cross_validation", "rule": "fitted", "min": {"mcc": 0.8}}}
    detecting.plan["visado"]["gate_on"] = "estimate"
    assert_named_and_mended(detecting, "BGR channels, not RGB.")


def test_a_detector_whose_scores_are_quantised_away_is_named_as_collapsed(detecting):
    operate(SOUND, "model.onnx", after=quantise(4.0))
    detecting.plan["gates"] = {"release": SCREENING}
    cause = assert_named_and_mended(detecting, "a collapsed quantisation", mendable=False)
    assert "detects no finding" in cause["cause"]


@pytest.mark.real
def test_the_int8_maize_classifier_fails_and_its_collapse_is_named(project, real_data):
    run = project.run(real_data / "maize/int8.toml", save=False)
    assert (run.code, run.verdict["verdict"]) == (1, "FAIL")
    (cause,) = run.verdict["causes"]
    assert cause["cause"].startswith("a collapsed quantisation")
    assert "common_rust" in cause["cause"]


@pytest.mark.real
def test_an_fp16_copy_of_the_maize_classifier_flips_nothing_and_has_no_cause(project, real_data):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    half = convert_float_to_float16(onnx.load(real_data / "maize/classifier.onnx"))
    onnx.save(half, "fp16.onnx")
    assert TensorProto.FLOAT16 in {weights.data_type for weights in half.graph.initializer}
    run = project.run(real_data / "maize/int8.toml", "--visado-model", "fp16.onnx", save=False)
    flips, drop = run.entry("export", "flip_rate"), run.entry("export", "macro_f1_drop")
    assert (flips["estimate"], flips["status"], run.verdict["causes"]) == (0, "PASS", [])
    # 410 images, 50 of them in the rarest class, cannot rule out a drop of 0.01 in macro-F1.
    assert (drop["estimate"], drop["status"]) == (0, "INCONCLUSIVE")
    assert 0.01 < drop["high"] < 0.02


@pytest.mark.real
@pytest.mark.parametrize(
    "fault", ["BGR channels, not RGB.", "with ImageNet normalisation.", "permuted classes"]
)
def test_faults_of_the_maize_classifier_are_named_from_its_labels_alone(project, real_data, fault):
    maize = real_data / "maize"
    project.plan = plan = tomllib.loads((maize / "thresholds.toml").read_text())
    plan["datasets"]["leaves"]["images"] = str(maize / "test")
    plan["gates"] = {"quality": plan["gates"]["quality"]}
    operate(maize / "classifier.onnx", "classifier.onnx", BGR if "BGR" in fault else [])
    if "normalisation" in fault:
        del plan["model"]["preprocess"]["mean"], plan["model"]["preprocess"]["std"]
    if "permuted" in fault:
        plan["model"]["classes"] = np.roll(plan["model"]["classes"], 1).tolist()
    assert_named_and_mended(project, fault)
