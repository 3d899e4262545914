"""No key is ignored, and a worst case is the worst, for every check and metric. The data is synthetic."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from checking import checked, cohort_of, refused
from PIL import Image
from sklearn.metrics import roc_auc_score

from visado.checks.consistency import validate
from visado.checks.metrics import NOT_RESTATED
from visado.checks.planning import check_type, parse_plan
from visado.checks.shipped import SHIPPED
from visado.datasets.cases import Cases
from visado.errors import PlanError
from visado.plan.model_spec import ModelSpec
from visado.stats.class_metrics import CLASS_METRICS
from visado.stats.estimate import Sampling
from visado.stats.flag_metrics import FLAG_METRICS
from visado.tasks.classification.choosing import Chosen
from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.flagging import Flagged
from visado.tasks.multi_label.finding import FINDING
from visado.tasks.question import Material
from visado.tasks.registry import task_of
from visado.tasks.regression.grading import GRADING
from visado.tasks.segmentation.marking import MARKING

# For each check: the keys that it needs, and whether `rule` has a part in its figures.
GATES = {
    "metrics": ({}, True),
    "cross_validation": ({}, True),
    "calibration": ({}, True),
    "sweep": ({"vary": {"tau": [0.3]}}, True),
    "comparison": ({"against": "old"}, True),
    "boxes": ({}, True),
    "robustness": ({}, True),
    "custom": ({}, True),
}


def plan_with(check, dataset=(), **keys):
    model = {"path": "m.onnx", "output": "yolo-v8", "classes": ["a"], "preprocess": {"resize": "stretch"}}
    labelled = {"images": "i", "labels": "l.csv", "boxes": "b", "positive": [1], "negative": [0]}
    gate = {"check": check, "report_only": True} | GATES.get(check, ({},))[0] | keys
    document = {
        "visado": {},
        "model": model,
        "references": {"old": {"path": "old.onnx"}},
        "datasets": {"d": labelled | dict(dataset)},
        "rules": {"r": {"tau": 0.5}},
        "gates": {"g": gate, "limit": {"check": "model", "max": {"size_mb": 1}}},
    }
    return validate(parse_plan(document, SHIPPED))


@pytest.mark.parametrize("check", SHIPPED)
def test_a_rule_is_refused_by_every_check_that_would_not_use_it(check):
    if GATES.get(check, ({}, False))[1]:
        assert plan_with(check, rule="r").gates["g"].rule == "r"
    else:
        assert check_type(SHIPPED, check) is type(plan_with(check).gates["g"])
        with pytest.raises(PlanError, match="remove `rule`"):
            plan_with(check, rule="r")


def test_boxes_cannot_be_judged_once_a_group():
    with pytest.raises(PlanError, match='unit = "group"'):
        plan_with("boxes", {"group": "patient", "unit": "group"})


MODELS = {
    "detector": {"output": "yolo-v8"},
    "classifier": {"output": "logits"},
    "multi-label": {"task": "multi-label", "output": "logits"},
    "regression": {"output": "value", "cuts": [0.5]},
    "segmenter": {"task": "segmentation", "output": "logits"},
}
SIDES = {"positive": ["b"], "negative": ["a"]}
BOX_KEYS = {"min_score": 0.3, "iou": 0.5, "box_format": "xywh", "box_units": "fraction"}
# A table, keys to set in it, and the tasks that take them. All the others must refuse them.
KEYS = [
    *(("model", {key: value}, {"detector", "classifier"}) for key, value in BOX_KEYS.items()),
    ("model", {"min_score": 0.05, "iou": 0.7}, set(MODELS)),  # As every archive spells them out.
    ("model", {"cuts": [0.4]}, {"regression"}),
    ("model", {"fields": {"rows": ["x1", "y1", "x2", "y2", "scores"]}}, set()),
    ("model", {"strides": [8]}, set()),
    ("model", {"abstain": "c", "classes": ["a", "b", "c"]}, {"classifier"}),
    ("model", {"grades": ["b", "a"]}, {"classifier"}),
    ("dataset", {"masks": "m"}, {"segmenter"}),
    ("dataset", {"mask_suffix": "_m"}, {"segmenter"}),
    ("dataset", {"void": 255}, {"segmenter"}),
    ("dataset", {"void": 0}, set()),
    ("dataset", {"boxes": "b"}, {"detector", "classifier"}),
    ("dataset", {"box_classes": ["a", "b"]}, set()),
    ("dataset", {"box_points": "polygon"}, set()),
    ("dataset", {"complete_results": True}, set()),
    ("dataset", {"separator": "|"}, {"detector", "classifier", "multi-label"}),
    ("gate", {"prevalence": 0.1}, set(MODELS) - {"segmenter"}),
    ("gate", {"rule": "r"}, {"detector", "classifier", "multi-label"}),
]


def plan_of(task, model=(), dataset=(), gate=()):
    file = {"path": "m.onnx", "classes": ["a", "b"], "preprocess": {"resize": "stretch"}}
    truth = {"segmenter": {"masks": "m"}, "multi-label": {}}.get(task, SIDES)
    gate = {"min": {"coverage": 0.5}} | ({"rule": "r"} if task == "detector" else {}) | dict(gate)
    document = {
        "visado": {},
        "model": file | MODELS[task] | dict(model),
        "datasets": {"d": {"images": "i", "labels": "l.csv"} | truth | dict(dataset)},
        "rules": {"r": {"tau": 0.5}} if "rule" in gate else {},
        "gates": {"g": gate},
    }
    return validate(parse_plan(document, SHIPPED))


@pytest.mark.parametrize("task", MODELS)
@pytest.mark.parametrize(("table", "keys", "tasks"), KEYS, ids=["-".join(keys) for _, keys, _ in KEYS])
def test_a_key_that_means_nothing_for_a_task_is_refused_by_name(task, table, keys, tasks):
    if task in tasks:
        plan_of(task, **{table: keys})
    else:
        with pytest.raises(PlanError, match=next(iter(keys))):
            plan_of(task, **{table: keys})


@pytest.mark.parametrize("figure", NOT_RESTATED)
def test_a_figure_that_prevalence_would_change_and_does_not_restate_is_refused(figure):
    plan_of("multi-label", gate={"min": {figure: 0.5}})
    with pytest.raises(PlanError, match="without `prevalence`"):
        plan_of("multi-label", gate={"min": {figure: 0.5}, "prevalence": 0.1})


def test_a_classifiers_keys_for_boxes_are_said_to_have_no_effect(project):
    add_sites(project, "even", "classifier")
    project.plan["model"] |= BOX_KEYS
    project.plan["gates"]["g"] = {"min": {"accuracy": 0}}
    said = [line for line in checked(project).verdict["limitations"] if "no effect" in line]
    assert len(said) == 1 and all(key in said[0] for key in BOX_KEYS)


@pytest.mark.parametrize(("iou", "times"), [(0.5, 1), (0.7, 0)])
def test_an_iou_that_no_nms_used_is_said_to_have_no_effect(project, iou, times):
    add_sites(project, "even", "detector")
    project.plan["model"]["iou"] = iou
    project.plan["gates"]["g"] = {"rule": "half", "min": {"sensitivity": 0}}
    assert sum("`iou`" in line for line in checked(project).verdict["limitations"]) == times


@pytest.mark.parametrize(
    ("key", "value"), [("decode", "own.py:f"), ("predict", "own.py:f"), ("inputs", {"x": 1})]
)
def test_keys_for_running_a_model_are_refused_with_stored_predictions(project, key, value):
    add_sites(project, "even", "classifier")
    (project.path / "own.py").write_text("def f(): ...")
    project.plan["model"][key] = value
    project.plan["gates"]["g"] = {"min": {"accuracy": 0}}
    assert f"`{key}` is for running a model" in refused(project)


def add_sites(project, name, task, copies_of_negatives=1, site=None):
    """Site b's scores are noisier."""
    random = np.random.default_rng(0)
    sites, truth = np.repeat(["a", "b"], 60), np.tile([0, 1], 60)
    level = (0.35 + 0.3 * truth + random.normal(0, np.where(sites == "a", 0.15, 0.25))).clip(0.06, 0.99)
    rows = np.repeat(np.arange(120), np.where(truth, 1, copies_of_negatives))
    rows = rows if site is None else rows[sites[rows] == site]
    scores = {"1": level[rows]} if task == "detector" else {"0": 1 - level[rows], "1": level[rows]}
    project.add_scores(name, truth[rows], scores, {"site": sites[rows]}, positive=[1])
    if task == "classifier":
        project.plan["model"]["output"] = "probabilities"
    project.plan["rules"]["half"] = {"tau": 0.5}


def add_answers(project, name, task, rows):
    """Two sites of 60 cases for a multi-label, regression or segmentation model. Site b's are noisier."""
    random = np.random.default_rng(0)
    sites, truth = np.repeat(["a", "b"], 60), np.tile([0, 1], 60)
    level = (0.35 + 0.3 * truth + random.normal(0, np.where(sites == "a", 0.15, 0.25))).clip(0.06, 0.99)
    ids = [f"{name}-{chr(97 + n % 26)}{n}" for n in range(len(rows))]

    def table(kind, **columns):
        cells = zip(ids, *(values[rows] for values in columns.values()), strict=True)
        return project.write_csv(f"{name}-{kind}.csv", ["image", *columns], cells)

    def masks(kind, widths):
        (folder := project.path / f"{name}-{kind}").mkdir()
        for stem, width in zip(ids, widths[rows], strict=True):
            Image.fromarray(np.tile(np.arange(16) < width, (8, 1)).astype(np.uint8)).save(
                folder / f"{stem}.png"
            )
        return folder.name

    project.plan["model"] = MODELS[task] | {"classes": ["0", "1"]}
    if task == "segmenter":
        project.plan["model"]["output"] = "labels"
        keys = {"labels": table("labels", site=sites), "masks": masks("true", 5 + 5 * truth)}
        keys["predictions"] = masks("found", 15 * level)
    elif task == "regression":
        keys = {"labels": table("labels", grade=truth, site=sites), "label": "grade"}
        keys["predictions"] = table("values", value=level)
    else:
        project.plan["model"] |= {"output": "probabilities", "classes": ["dent", "rust"]}
        keys = {"labels": table("labels", dent=truth, rust=truth, site=sites)}
        keys["predictions"] = table("scores", dent=level, rust=level**1.5)
    project.plan["datasets"][name] = keys


@pytest.mark.parametrize(
    ("task", "question"), [("multi-label", FINDING), ("regression", GRADING), ("segmenter", MARKING)]
)
def test_by_gives_every_figure_of_the_other_tasks_as_the_slice_alone_has_it(project, task, question):
    add_answers(project, "both", task, np.arange(120))
    add_answers(project, "alone", task, np.arange(60, 120))
    gate = {"min": dict.fromkeys([*question.metrics, "coverage"], 0)}
    project.plan["gates"] = {
        "by": gate | {"dataset": "both", "by": "site"},
        "alone": gate | {"dataset": "alone"},
    }
    run = checked(project)
    by, alone = estimates(run, "by"), estimates(run, "alone")
    assert len(by) == 2 * len(alone) and None not in alone.values()
    assert {(m, s): by[m, f"b / {s}" if s else "b"] for m, s in alone} == pytest.approx(alone)


@pytest.mark.parametrize(("task", "names"), [("multi-label", FINDING.metrics), ("regression", FLAG_METRICS)])
def test_prevalence_gives_every_figure_of_the_other_tasks_as_such_a_population_has_it(project, task, names):
    add_answers(project, "even", task, np.arange(120))
    add_answers(project, "rare", task, np.repeat(np.arange(120), np.tile([3, 1], 60)))
    for dataset in project.plan["datasets"].values() if task == "regression" else ():
        dataset |= {"positive": [1], "negative": [0]}
    gate = {"min": {name: 0 for name in names if name not in NOT_RESTATED}}
    project.plan["gates"] = {
        "restated": gate | {"dataset": "even", "prevalence": 0.25},
        "rare": gate | {"dataset": "rare"},
    }
    run = checked(project)
    assert estimates(run, "restated") == pytest.approx(estimates(run, "rare"))


def estimates(run, gate):
    return {(e["metric"], e["slice"]): e["estimate"] for e in run.verdict["gates"] if e["gate"] == gate}


@pytest.mark.parametrize(
    ("task", "rule"), [("detector", "half"), ("classifier", "half"), ("classifier", None)]
)
def test_by_gives_every_figure_as_the_slice_alone_has_it(project, task, rule):
    gate = {"min": dict.fromkeys([*(FLAG_METRICS if rule else CLASS_METRICS), "coverage"], 0)}
    gate |= {"rule": rule} if rule else {}
    add_sites(project, "both", task)
    add_sites(project, "alone", task, site="b")
    project.plan["gates"] = {
        "by": gate | {"dataset": "both", "by": "site"},
        "alone": gate | {"dataset": "alone"},
    }
    run = checked(project)
    by, alone = estimates(run, "by"), estimates(run, "alone")
    assert len(by) == 2 * len(alone)
    assert {(m, s): by[m, f"b / {s}" if s else "b"] for m, s in alone} == pytest.approx(alone)


@pytest.mark.parametrize("task", ["detector", "classifier"])
def test_prevalence_gives_every_figure_as_such_a_population_has_it(project, task):
    gate = {"rule": "half", "min": dict.fromkeys(FLAG_METRICS, 0)}
    add_sites(project, "even", task)
    add_sites(project, "rare", task, copies_of_negatives=3)
    project.plan["gates"] = {
        "restated": gate | {"dataset": "even", "prevalence": 0.25},
        "rare": gate | {"dataset": "rare"},
    }
    run = checked(project)
    assert estimates(run, "restated") == pytest.approx(estimates(run, "rare"))


@pytest.mark.parametrize("figure", sorted(CLASS_METRICS.keys() - FLAG_METRICS.keys()))
def test_prevalence_is_refused_for_a_choice_among_classes(project, figure):
    add_sites(project, "even", "classifier")
    project.plan["gates"]["g"] = {"prevalence": 0.25, "min": {figure: 0}}
    assert "`prevalence` needs a screening decision" in refused(project)


def test_coverage_counts_groups_where_they_are_the_unit(project):
    keys = {"ungradable": ["U"], "group": "patient", "unit": "group"}
    labels = [1, 1] * 20 + [0, "U"] * 20
    project.add_scores("eyes", labels, {"lesion": [0.9] * 80}, {"patient": np.arange(80) // 2}, **keys)
    project.plan["rules"]["half"] = {"tau": 0.5}
    project.plan["gates"]["g"] = {"rule": "half", "min": {"coverage": 0.7}}
    assert checked(project).entry("g", "coverage")["estimate"] == 0.5


def test_coverage_is_judged_for_each_value_and_exclusions_count_against_each(project):
    labels = [0, 1] * 75 + ["U"] * 50
    keys = {"ungradable": ["U"], "positive": [1], "exclude": {"eyes-eye-0": "lost"}}
    project.add_scores(
        "eyes", labels, {"lesion": [0.1, 0.9] * 100}, {"site": ["a"] * 100 + ["b"] * 100}, **keys
    )
    project.plan["rules"]["half"] = {"tau": 0.5}
    project.plan["gates"]["g"] = {"rule": "half", "by": "site", "min": {"coverage": 0.7}}
    assert estimates(checked(project), "g") == {("coverage", "a"): 99 / 100, ("coverage", "b"): 50 / 101}


def test_a_listed_label_without_a_case_cannot_pass(project):
    project.add_counts()
    project.plan["gates"]["g"] = {"rule": "half", "by": "grade", "min": {"sensitivity": 0.5}}
    assert checked(project).statuses() == {
        ("g", "sensitivity", "1"): "PASS",
        ("g", "sensitivity", "2"): "INCONCLUSIVE",
    }
    project.plan["gates"]["g"]["prevalence"] = 0.1
    assert "one label alone has no prevalence" in refused(project)


def material_of(truth, ungradable, values=None):
    classes = tuple(map(str, range(3)))
    cases = Cases([], np.arange(len(truth)), None, truth.astype(str), truth > 0, ungradable)
    cohort = cohort_of((truth > 0) & ~ungradable, ungradable=ungradable)
    outputs = None if values is None else Probabilities(values)
    return Material("d", None, ModelSpec(classes=classes), cases, cohort, Sampling(), outputs)


@pytest.mark.parametrize("kinds", [2, 3])
def test_no_truth_for_the_ungradable_is_worse_than_the_worst_case(kinds):
    random = np.random.default_rng(kinds)
    truth, everyone = np.arange(24) % kinds, np.ones(24, bool)
    values = np.exp(random.normal(size=(24, kinds)) + 1.5 * np.eye(kinds)[truth])
    values /= values.sum(axis=1, keepdims=True)
    unknown = np.arange(24) < 8 - 2 * kinds + 1

    def answers(truth, ungradable):
        if kinds == 2:
            return Flagged(material_of(truth, ungradable), values[:, 1] > 0.3, values[:, 1])
        return Chosen(material_of(truth, ungradable, values))

    fillings = itertools.product(range(kinds), repeat=unknown.sum())
    known = [answers(np.r_[each, truth[~unknown]], ~everyone).sample(everyone) for each in fillings]
    given, bounded = answers(truth, unknown), set()
    for metric in (FLAG_METRICS if kinds == 2 else CLASS_METRICS).values():
        for name in known[0].classes if metric.per_class else [None]:
            if (worst := given.worst(given.sample(everyone), everyone, metric, name)) is not None:
                possible = [metric.estimate(sample, name).value for sample in known]
                least = min(possible) if metric.higher_is_better else max(possible)
                assert metric.estimate(worst, name).value == pytest.approx(least), metric.name
                bounded.add(metric.name)
    assert bounded >= (set(FLAG_METRICS) if kinds == 2 else {"accuracy", "cross_entropy", "recall", "f1"})


def test_a_figure_without_a_worst_case_passes_only_on_the_gradable_cases(project):
    scores = {str(grade): [0.8 if n % 3 == grade else 0.1 for n in range(151)] for grade in range(3)}
    project.add_scores("eyes", [0, 1, 2] * 50 + ["U"], scores, ungradable=["U"])
    project.plan["model"]["output"] = "probabilities"
    project.plan["gates"]["g"] = {"min": {"accuracy": 0.5, "macro_f1": 0.5, "coverage": 0.9}}
    assert list(checked(project).statuses().values()) == ["PASS", "INCONCLUSIVE", "PASS"]
    project.plan["datasets"]["eyes"]["leave_out_ungradable"] = True
    assert checked(project).verdict["verdict"] == "PASS"


def test_a_models_scores_below_min_score_rank_images_and_flag_none():
    spec = ModelSpec(output="yolo-end2end", classes=("a", "b"), min_score=0.25)
    task, framing = task_of(spec), SimpleNamespace(input_size=(64, 64), to_original=lambda boxes: boxes)
    as_run = task_of(task.as_cached())
    heads = [
        np.array([[[4, 4, 30, 30, s, 0], [4, 4, 30, 30, s / 2, 0]]], np.float32) for s in (0.01, 0.2, 0.4)
    ]
    found = task.collect(
        [as_run.decode({"output0": head}, framing, list) for head in heads], np.full((3, 2), 64)
    )
    screen = task.screen(Material("d", None, spec, None, cohort_of([0, 0, 1]), Sampling(), found), 0)
    assert screen.highest == pytest.approx([0.01, 0.2, 0.4])
    assert found.case.tolist() == [2]


def test_min_score_never_touches_auc_and_is_named_where_it_can_act(project):
    random = np.random.default_rng(0)
    truth = np.arange(200) % 2
    risk = np.exp(random.normal(-5 + 2 * truth, 1)).clip(max=1)
    project.add_scores("eyes", truth, {"lesion": risk})
    project.plan["rules"] = {"half": {"tau": 0.5}, "fit": {"calibrate": {"on": "eyes", "method": "youden"}}}
    project.plan["gates"] = {
        "g": {"rule": "half", "min": {"auc": 0.8}},
        "classes": {"check": "calibration", "rule": "half", "min": {"class_auc": 0.8}},
        "fit": {"rule": "fit", "min": {"sensitivity": 0.9}},
    }
    run = checked(project)
    areas = run.entry("g", "auc"), run.entry("classes", "class_auc", "lesion")
    assert [area["estimate"] for area in areas] == pytest.approx([roc_auc_score(truth, risk)] * 2)
    assert "min_score 0.05" in run.entry("fit", "sensitivity")["detail"]
    assert "min_score" not in areas[0]["detail"]
