"""The assertion of an experiment is the only source of its entry, for shipped checks and for others."""

import ast
import inspect
import shutil
from importlib import import_module
from pathlib import Path

import pytest
from checking import add_synthetic, checked
from kit import save_colour_classifier

from visado.checks.planning import check_type
from visado.checks.shipped import SHIPPED
from visado.cli import main
from visado.experiments.marks import mark_of, module_of

EXAMPLE = Path(__file__).parents[2] / "examples" / "own-check"
EXPERIMENTS = {
    f"{name}::{test.__name__}": test
    for name in SHIPPED
    for test in vars(module_of(check_type(SHIPPED, name))).values()
    if inspect.isfunction(test) and mark_of(test)
}


def parsed(test):
    (function,) = ast.parse(inspect.getsource(test)).body
    function.decorator_list = []
    return function


def without_assertion(test):
    """The same code, with `assert x` made into a bare `x`."""
    function = parsed(test)
    function.body = [ast.Expr(x.test) if isinstance(x, ast.Assert) else x for x in function.body]
    scope = dict(vars(import_module(test.__module__)))
    exec(compile(ast.fix_missing_locations(ast.Module([function], [])), "<edited>", "exec"), scope)
    return scope[test.__name__].__code__


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_experiment_ends_in_its_one_assertion(name):
    body = parsed(EXPERIMENTS[name]).body
    assert [line for line in body if isinstance(line, ast.Assert)] == body[-1:]
    assert ast.unparse(body[-1]).startswith("assert visado_limit.met_by(")


def add_tuning(project):
    add_synthetic(project)
    fitted = {"calibrate": {"on": "eyes", "method": "youden"}}
    project.plan["rules"] = {"half": {"tau": 0.5}, "fitted": fitted}
    project.plan["gates"] = {
        "untuned": {"rule": "half", "report_only": True},
        "uniform": {"check": "sweep", "rule": "half", "vary": {"tau": [0.4, 0.6]}, "min": {"best_mcc": 0}},
        "each": {"check": "calibration", "rule": "fitted", "against": "half"}
        | {"min": {"class_auc": 0.5}, "max": {"tau_shift": 1}},
        "stable": {"check": "cross_validation", "rule": "fitted"}
        | {"min": {"mcc": 0}, "max": {"tau_cv": 1, "mcc_sd": 1}},
    }


def add_exports(project):
    project.add_classifier(each=8)
    save_colour_classifier(project.path / "old.onnx")
    project.plan["references"] = {"old": {"path": "old.onnx"}}
    drops = {"flip_rate": 1, "accuracy_drop": 1}
    project.plan["gates"] = {
        "quality": {"min": {"accuracy": 0.5}},
        "file": {"check": "model", "max": {"size_mb": 1}},
        "speed": {"check": "latency", "against": "old", "max": {"median_ms": 1e4, "slowdown": 1e4}},
        "clean": {"check": "data", "max": {"duplicates": 99, "conflicting_duplicates": 99}},
        "export": {"check": "comparison", "against": "old", "max": drops | {"max_score_diff": 1}},
        "steady": {"check": "robustness", "perturbations": ["flip_horizontal"], "max": drops},
    }


@pytest.mark.parametrize("add", [add_tuning, add_exports])
def test_without_its_assertion_an_entry_is_incomplete(project, monkeypatch, add):
    add(project)
    whole = project.run()
    assert "INCOMPLETE" not in whole.statuses().values(), whole.output
    for test in EXPERIMENTS.values():
        monkeypatch.setattr(test, "__code__", without_assertion(test))
    run = project.run()
    assert (run.code, set(run.statuses().values())) == (1, {"INCOMPLETE"})
    assert run.statuses().keys() >= whole.statuses().keys()


def test_the_six_experiments_of_the_study_have_their_names():
    six = "untuned_baseline best_uniform_rule per_class_thresholds_have_signal tau_is_stable area_filter"
    names = {name.partition("::test_")[2] for name in EXPERIMENTS}
    assert names >= {*six.split(), "area_filter_with_per_class_thresholds"}


@pytest.mark.parametrize(("floor", "status"), [(0.9, "PASS"), (0.999, "INCONCLUSIVE")])
def test_a_copy_of_a_shipped_experiment_judges_a_custom_gate(project, floor, status):
    project.add_counts(fn=0)
    limits = {"rule": "half", "min": {"sensitivity": floor}}
    project.plan["gates"] = {"shipped": limits, "mine": limits | {"check": "custom"}}
    imports = "from __future__ import annotations\nfrom visado.experiments.marks import judges\n"
    project.pytester.makepyfile(
        test_user_copy=imports + inspect.getsource(EXPERIMENTS["metrics::test_accuracy"])
    )
    run = checked(project)
    mine, shipped = (run.entry(gate, "sensitivity") for gate in ("mine", "shipped"))
    assert (mine["status"], mine["low"]) == (status, shipped["low"])


def test_a_second_assertion_cannot_undo_a_miss(project):
    project.add_counts()
    project.plan["gates"] = {"mine": {"check": "custom", "min": {"score": 0.5}}}
    project.pytester.makepyfile(
        test_user_twice="""
        from visado.experiments.marks import judges

        @judges("score")
        def test_twice(visado_limit):
            assert visado_limit.met_by(0.1) or visado_limit.met_by(0.9)
        """
    )
    assert project.run().entry("mine", "score")["status"] == "FAIL"


@pytest.mark.parametrize(("least", "verdict"), [(30, "PASS"), (250, "FAIL")])
def test_the_outside_check_of_the_examples(project, capsys, least, verdict):
    for name in ("conftest.py", "balance.py"):
        shutil.copy(EXAMPLE / name, project.path)
    project.add_counts(positive=[1])
    project.plan["gates"] = {
        "screening": {"rule": "half", "min": {"sensitivity": 0.9}},
        "enough": {"check": "balance", "count": "images", "min": {"support": least}},
    }
    run = checked(project)
    assert run.verdict["verdict"] == verdict
    assert [run.entry("enough", "support", label)["estimate"] for label in "01"] == [202, 201]
    assert main(["verify"]) == 0
    assert "Taken as recorded, since their tests are not visado's: enough." in capsys.readouterr().out


def test_no_plugin_replaces_a_shipped_check(project):
    project.add_counts()
    project.plan["gates"]["screening"] = {"rule": "half", "min": {"sensitivity": 0.9}}
    project.pytester.makeconftest('def pytest_visado_checks(): return {"metrics": "balance:BalanceCheck"}')
    run = project.run()
    assert (run.code, "two plugins give a check named 'metrics'" in run.output) == (4, True)
