import copy
import re
import tomllib

import pytest
import tomli_w

from visado.checks import planning
from visado.checks.consistency import validate
from visado.checks.shipped import SHIPPED
from visado.errors import PlanError
from visado.plan import load
from visado.plan.load import read_document, redacted_toml


def parse_plan(document, folder=None):
    return validate(planning.parse_plan(document, SHIPPED, folder))


PLAN = {
    "visado": {},
    "model": {
        "path": "new.onnx",
        "output": "yolo-end2end",
        "classes": ["disc", "exudate", "hemorrhage"],
        "ignore": ["disc"],
        "min_score": 0.1,
        "preprocess": {"resize": "stretch", "channels": "bgr"},
    },
    "references": {"released": {"path": "old.onnx", "preprocess": {"resize": "letterbox"}}},
    "datasets": {"eyes": {"images": "eyes", "labels": "eyes.csv", "positive": [1, 2.0], "negative": [0]}},
    "rules": {"production": {"tau": {"exudate": 0.6, "hemorrhage": 0.1}}},
    "gates": {"screening": {"rule": "production", "min": {"sensitivity": 0.96}}},
}


def changed(key, value):
    """The plan with one dotted key set, or removed for None."""
    table = document = copy.deepcopy(PLAN)
    *parents, last = key.split(".")
    for name in parents:
        table = table.setdefault(name, {})
    if value is None:
        del table[last]
    else:
        table[last] = value
    return document


def test_a_reference_inherits_what_it_does_not_restate():
    reference = parse_plan(PLAN).references["released"]
    assert (reference.preprocess.resize, reference.preprocess.channels) == ("letterbox", "bgr")
    assert (reference.min_score, reference.path.name) == (0.1, "old.onnx")


def test_the_only_dataset_need_not_be_named():
    assert parse_plan(PLAN).gates["screening"].dataset == "eyes"


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("gate", {}, "unknown key 'gate'; did you mean 'gates'?"),
        ("visado", None, "no [visado] table"),
        ("visado.confidence", 95, "visado.confidence: should be less than 1, not 95"),
        ("visado.gate_on", "bounds", "did you mean 'bound'?"),
        ("model.Classes", ["a"], "model: unknown key 'Classes'; did you mean 'classes'?"),
        ("model.output", "yolov8", "model.output: unknown value 'yolov8'; did you mean 'yolo-v8'?"),
        ("model.output", None, "`output` is required"),
        ("model.preprocess", None, "`preprocess.resize` is required"),
        ("model.preprocess.resize", None, "`resize` is required"),
        ("model.preprocess.std", [1, 0, 1], "model.preprocess.std: should be greater than 0"),
        ("model.ignore", ["disk"], "unknown class 'disk'; did you mean 'disc'?"),
        ("model.ignore", "disc", "must be a list, such as ['disc']"),
        ("references.released.path", None, "references.released: give either `path` or `predictions`"),
        ("references.released.classes", ["disc", "exudate"], "only one of the two models has hemorrhage"),
        ("datasets.eyes.negative", None, "give both `positive` and `negative`"),
        ("datasets.eyes.unit", "group", "needs `group`"),
        ("datasets.eyes.predictions", "scores.csv", "say nothing about the file under [model]"),
        ("datasets.other", PLAN["datasets"]["eyes"], "gates.screening: `dataset` is required"),
        ("rules.production.tau", 0.05, "tau 0.05 is below min_score 0.1"),
        ("rules.production.tau", "0,5", "rules.production.tau: should be a valid number, not '0,5'"),
        (
            "rules.production.tau.exudate",
            63,
            "rules.production.tau.exudate: should be less than or equal to 1",
        ),
        ("rules.production.tau.hemorrhage", None, "tau omits hemorrhage"),
        ("rules.production.tau.exudates", 0.5, "did you mean 'exudate'?"),
        ("rules.production.tau.disc", 0.5, "which is in `ignore`"),
        ("rules.production.min_classes", 3, "only 2 classes count"),
        ("rules.fitted.calibrate", {"on": "eye", "method": "youden"}, "did you mean 'eyes'?"),
        ("rules.fitted.calibrate", {"on": "eyes", "method": "fpr"}, "needs `max_fpr`"),
        ("gates.screening.check", "metric", "unknown check 'metric'; did you mean 'metrics'?"),
        ("gates.screening.rule", "producton", "did you mean 'production'?"),
        ("gates.screening.rule", None, "`rule` is required for a detector"),
        ("gates.screening.dataset", "ears", "unknown dataset 'ears'"),
        ("gates.screening.folds", 5, "gates.screening: unknown key 'folds'"),
        ("gates.screening.min", {"sensitivty": 0.9}, "did you mean 'sensitivity'?"),
        ("gates.screening.min", 0.9, "gates.screening.min: must be a table"),
        ("gates.screening.min.sensitivity", float("nan"), "should be a finite number"),
        ("gates.screening.min.sensitivity", True, "should be a valid number"),
        ("gates.screening.min.sensitivity", 96, "write 2% as 0.02"),
        ("gates.screening.max.sensitivity", 0.5, "is above its `max`"),
        ("gates.screening.min", {}, "give either limits"),
        ("gates.screening.report_only", True, "give either limits"),
        ("gates.screening", {"rule": "production", "report_only": True}, "no gate sets a limit"),
        ("gates", [{"rule": "production"}], "gates: must be a table"),
        (
            "gates.same",
            {"check": "comparison", "rule": "production", "against": "old", "max": {"flip_rate": 2}},
            "2%",
        ),
    ],
)
def test_a_mistake_is_named_with_its_fix(key, value, message):
    with pytest.raises(PlanError, match=re.escape(message)):
        parse_plan(changed(key, value))


def test_paths_are_relative_to_the_plan_and_must_exist(tmp_path):
    for name in ("new.onnx", "old.onnx", "eyes"):
        (tmp_path / name).touch()
    with pytest.raises(PlanError, match=r"datasets\.eyes\.labels: .*eyes\.csv does not exist"):
        parse_plan(PLAN, tmp_path)
    (tmp_path / "eyes.csv").touch()
    assert parse_plan(PLAN, tmp_path).model.path == tmp_path / "new.onnx"


def test_a_plan_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "thresholds.toml"
    path.write_bytes(tomli_w.dumps(PLAN).replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_document(path) == PLAN


@pytest.mark.parametrize(
    ("content", "message"),
    [("[visado]".encode("utf-16"), "not UTF-8"), (b"[visado]\ntau = 0,5", "line 2"), (b"#" * 200, "at most")],
)
def test_an_unreadable_plan_names_the_cause(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(load, "MAX_PLAN_BYTES", 100)
    (tmp_path / "plan.toml").write_bytes(content)
    with pytest.raises(PlanError, match=message):
        read_document(tmp_path / "plan.toml")


def test_the_redacted_plan_keeps_the_limits_and_loses_the_names():
    document = changed("datasets.eyes.exclude", {"smith_left": "blurred"})
    document["visado"]["scheduler"] = "tcp://ward-7:8786"
    text = redacted_toml(parse_plan(document))
    assert not re.search(r"smith|ward-7|\.onnx|\.csv", text)
    assert parse_plan(tomllib.loads(text)).gates == parse_plan(document).gates
