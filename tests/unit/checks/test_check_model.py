"""The checks that run the file itself: model, latency and robustness. Models and images are synthetic."""

import shutil

import graphs
import numpy as np
import pytest
from checking import checked, refused
from kit import COLOURS, save_colour_classifier

from visado.checks.robustness.perturbing import worst_of
from visado.stats.estimate import UNDEFINED, Estimate


def test_the_model_check_measures_the_file_and_always_holds_it_to_the_contract(project):
    project.add_classifier(each=2)
    project.plan["gates"]["file"] = {"check": "model", "max": {"size_mb": 1, "opset": 16}}
    run = checked(project)
    assert run.entry("file", "size_mb")["estimate"] == (project.path / "model.onnx").stat().st_size / 1e6
    assert list(run.statuses().values()) == ["PASS", "PASS", "FAIL"]
    save_colour_classifier(project.path / "model.onnx", np.zeros((3, 3)))
    project.plan["gates"]["file"]["max"] = {"size_mb": 1}
    run = checked(project)
    assert run.verdict["verdict"] == "FAIL" and "constant" in run.entry("file", "contract_faults")["detail"]


def test_latency_needs_enough_rounds_and_times_a_reference_in_alternation(project):
    project.add_classifier(each=2)
    project.plan["references"] = {"same": {"path": "model.onnx"}}
    gate = {"check": "latency", "threads": 1, "max": {"p95_ms": 1e6}}
    project.plan["gates"] = {
        "enough": gate,
        "few": gate | {"rounds": 71},
        "one": gate | {"rounds": 1, "max": {"mean_ms": 1e6}, "min": {"fps": 1e-6}},
        "paired": gate | {"scope": "end-to-end", "against": "same", "rounds": 20, "max": {"slowdown": 1e6}},
        "impossible": gate | {"max": {"median_ms": 0}},
    }
    run = checked(project)
    assert list(run.statuses().values()) == ["PASS", *["INCONCLUSIVE"] * 3, "PASS", "FAIL"]
    assert "needs rounds = 72" in run.entry("few", "p95_ms")["detail"]
    assert "20 timings, scope end-to-end" in run.entry("paired", "slowdown")["detail"]
    assert run.table("paired", "Latency")["median_ms"]["reference same"]["estimate"] > 0


def test_end_to_end_a_percentile_needs_enough_different_images(project):
    project.add_classifier(each=25)
    gate = {"check": "latency", "threads": 1, "scope": "end-to-end", "max": {"p95_ms": 1e6, "p99_ms": 1e6}}
    project.plan["gates"] = {"speed": gate | {"rounds": 368}}
    run = checked(project)
    assert list(run.statuses().values()) == ["PASS", "INCONCLUSIVE"]
    assert "needs 368 different images, and 75 were timed" in run.entry("speed", "p99_ms")["detail"]
    assert run.entry("speed", "p95_ms")["effective_size"] <= 75


def test_both_models_are_timed_by_one_clock_whatever_the_benchmarks_timer(project):
    project.add_classifier(each=2)
    project.plan["references"] = {"same": {"path": "model.onnx"}}
    project.plan["gates"] = {"speed": {"check": "latency", "against": "same", "max": {"slowdown": 1e6}}}
    # This timer counts nanoseconds, which would make the candidate a thousand million times as slow.
    assert checked(project, "--benchmark-timer=time.perf_counter_ns").verdict["verdict"] == "PASS"


def test_robustness_judges_each_perturbation_at_its_worst_strength(project):
    project.add_classifier(each=20)
    graphs.classifier(project.path / "model.onnx", ("Add", "bias"), weights={"bias": np.float32([3, 0, 0])})
    perturbations = {"flip_horizontal": 1, "brightness": [0.2, 0.95, 1.05]}
    limits = {"flip_rate": 0.15, "accuracy_drop": 0.2}
    project.plan["gates"]["steady"] = {
        "check": "robustness",
        "images": 45,
        "perturbations": perturbations,
        "max": limits,
    }
    run = checked(project)
    assert list(run.statuses().values()) == ["PASS", "PASS", "FAIL", "PASS", "FAIL"]
    dark = run.entry("steady", "flip_rate", "brightness")
    assert dark["estimate"] == pytest.approx(2 / 3) and "at strength 0.2" in dark["detail"]
    project.plan["gates"]["steady"]["min"] = {"flip_rate": 0.1}
    assert "takes a `max` and no `min`" in refused(project)


def test_a_strength_without_bounds_hides_no_other():
    worst = worst_of([Estimate(0, np.nan, np.nan), Estimate(0.5, 0.4, 0.6)])
    assert worst == pytest.approx((0.5, 0.4, np.nan), nan_ok=True)
    assert np.isnan(worst_of([UNDEFINED, worst]).value)


def test_a_model_that_gives_nan_on_black_is_found_again_and_again(project):
    project.add_classifier(each=2)
    nodes = [
        graphs.node("ReduceMean", ["x"], ["colour"], axes=[2, 3], keepdims=0),
        graphs.node("ReduceMax", ["colour"], ["brightest"], axes=[1]),
        graphs.node("Div", ["colour", "brightest"], ["y"]),
    ]
    graphs.save(project.path / "model.onnx", nodes)
    project.plan["gates"]["steady"] = {
        "check": "robustness",
        "perturbations": ["contrast"],
        "max": {"flip_rate": 0.9},
    }
    details = []
    for _ in range(2):
        run = checked(project)
        assert list(run.statuses().values()) == ["FAIL", "PASS"]
        details.append(run.entry("steady", "contract_faults")["detail"])
        shutil.rmtree(project.path / ".visado")
    assert details[0] == details[1] and details[0].startswith("an all-black image of 64 x 64 pixels: ")


def test_every_default_perturbation_runs_on_the_oddest_images(project):
    project.add_classifier(each=1)
    project.plan["gates"] = {
        "steady": {"check": "robustness", "report_only": True},
        "file": {"check": "model", "max": {"size_mb": 1}},
    }
    run = checked(project)
    assert run.verdict["verdict"] == "PASS" and "hue" not in run.table("steady", "Per perturbation")


def test_robustness_counts_a_plant_once_however_many_photographs_it_has(project):
    project.add_classifier(each=20)
    rows = [
        [f"{colour}/photo-{n}.png", colour, f"{colour} {n // 10}"] for colour in COLOURS for n in range(20)
    ]
    table = {"labels": project.write_csv("leaves.csv", ["id", "colour", "plant"], rows), "label": "colour"}
    alone = project.plan["datasets"].pop("leaves") | table | {"positive": ["red"], "negative": COLOURS[1:]}
    project.plan["datasets"] = {
        "alone": alone,
        "grouped": alone | {"group": "plant"},
        "unit": alone | {"group": "plant", "unit": "group"},
    }
    gate = {
        "check": "robustness",
        "images": 45,
        "perturbations": ["flip_vertical"],
        "max": {"flip_rate": 0.2},
    }
    project.plan["gates"] = {name: gate | {"dataset": name} for name in project.plan["datasets"]}
    run = checked(project)
    statuses = [run.entry(name, "flip_rate", "flip_vertical")["status"] for name in project.plan["gates"]]
    assert statuses == ["PASS", "INCONCLUSIVE", "INCONCLUSIVE"]
