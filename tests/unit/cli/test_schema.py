import copy
import json
import re
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from visado.cli import main
from visado.cli.json_schema import plan_schema

ROOT = Path(__file__).parents[3]
PLANS = [ROOT / "thresholds.toml", *ROOT.glob("examples/*/*.toml"), *ROOT.glob("benchmarks/*.toml")]
EXAMPLE = tomllib.loads(PLANS[0].read_text())


@pytest.fixture(scope="module")
def validator():
    Draft202012Validator.check_schema(schema := plan_schema())
    return Draft202012Validator(schema)


def changed(keys, value):
    plan = table = copy.deepcopy(EXAMPLE)
    *parents, last = keys.split(".")
    for key in parents:
        table = table.setdefault(key, {})
    table[last] = value
    return plan


def test_the_published_schema_is_current(capsys):
    assert main(["schema"]) == 0
    published = json.loads((ROOT / "docs/plan.schema.json").read_text())
    assert json.loads(capsys.readouterr().out) == published, "run: visado schema > docs/plan.schema.json"


@pytest.mark.parametrize("path", PLANS, ids=lambda path: str(path.relative_to(ROOT)))
def test_accepts_the_plans_of_the_repository(validator, path):
    validator.validate(tomllib.loads(path.read_text()))


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/*.md")), ids=lambda page: page.name)
def test_accepts_the_plans_of_the_manual(validator, page):
    for text in re.findall(r"```toml\n((?:# .*\n)?\[(?s:.*?))```", page.read_text("utf-8")):
        validator.validate({"visado": {}} | tomllib.loads(text))


@pytest.mark.parametrize("figure", ["dice", "macro_auc", "mae", "brier", "abstention_rate"])
def test_knows_the_figures_of_every_task(validator, figure):
    validator.validate(changed("gates.release.max", {figure: 0.5}))


@pytest.mark.real
def test_accepts_the_real_plans(validator, real_data):
    plans = list(real_data.glob("*/*.toml"))
    assert plans
    for path in plans:
        validator.validate(tomllib.loads(path.read_text()))


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ("references.old", {"path": "old.onnx", "preprocess": {"channels": "bgr"}}),
        ("gates.own", {"check": "custom", "min": {"any_name": 1}}),
        ("gates.classes", {"min": {"macro_f1": 0.9, "recall": 0.8}}),
        ("gates.export", {"check": "comparison", "against": "old", "max": {"macro_f1_drop": 0.01}}),
        ("rules.each.tau", {"hemorrhage": 0.5}),
    ],
)
def test_accepts(validator, keys, value):
    validator.validate(changed(keys, value))


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ("modle", {}),
        ("model.ouput", "logits"),
        ("model.output", "yolo"),
        ("model.preprocess", {"channels": "bgr"}),
        ("model.preprocess.mean", [0.5, 0.5]),
        ("model.preprocess.std", [1, 1, 0]),
        ("references.old.preprocess.chanels", "bgr"),
        ("datasets.test.postive", [1]),
        ("rules.screening.tau", 25),
        ("gates.release.min", {"sensitivty": 0.9}),
        ("gates.release.max", {"p95_ms": 300}),
        ("gates.release.folds", 5),
        ("gates.speed.check", "latncy"),
        ("gates.uniform.vary.taus", [0.5]),
        ("gates.export", {"check": "comparison", "max": {"flip_rate": 0.02}}),
    ],
)
def test_rejects(validator, keys, value):
    assert not validator.is_valid(changed(keys, value))


def test_offers_nothing_that_toml_cannot_hold():
    assert "null" not in json.dumps(plan_schema())
