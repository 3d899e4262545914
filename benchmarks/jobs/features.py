"""Each feature at its usual size and at ten times that. A feature yields what it ran, how, and the cost."""

import shutil
import sys

import feature_inputs as inputs
from bench import SCRIPTS, STRETCH
from feature_inputs import KINDS
from workloads import CLASSES, EXAMPLE_PLAN

from jobs.fixed_costs import stored_plan

VISADO = SCRIPTS / "visado"
SIDES = {"positive": [2, 3, 4], "negative": [0, 1]}
SCREENING = {"min": {"sensitivity": 0.5, "specificity": 0.5, "auc": 0.5}}
OWN_CODE = """
def crop(rgb):
    return rgb[10:-10, 10:-10]


def both_ways(rgb, run):
    return (run(rgb) + run(rgb[:, ::-1])) / 2
"""


def api(call):
    return sys.executable, "-c", f"from visado import api; api.{call}"


def plan_of(model, dataset, gate, **more):
    return {
        "visado": {"diagnose": False},
        "model": model,
        "datasets": {"test": dataset},
        "gates": {"gate": gate},
    } | more


def tables(bench, cases):
    """cases"""
    folder = inputs.clinic(bench.work / f"clinic-{cases}", cases)
    model, scores = {"output": "logits", "classes": [*"01234"]}, {"predictions": str(folder / "logits.csv")}
    plain = scores | SIDES | {"labels": str(folder / "labels.csv"), "label": "grade", "group": "patient"}
    for ending in ("csv", "tsv", "xlsx"):
        plan = plan_of(model, plain | {"labels": str(folder / f"labels.{ending}")}, SCREENING)
        yield f"Labels as {ending}", "pytest", bench.visado(plan)
    plan = plan_of(model, scores | SIDES | {"labels": str(folder / "labels.txt")}, SCREENING)
    yield "Labels as a text list", "pytest", bench.visado(plan)
    parts = plain | {"subgroups": ["sex", "age", "site"], "bands": {"age": [40, 60]}}
    plan = plan_of(model, parts, SCREENING | {"by": ["sex", "age"]})
    yield "Subgroups and bands", "pytest", bench.visado(plan)
    yield (
        "A slice for every 200 cases",
        "pytest",
        bench.visado(plan_of(model, plain, SCREENING | {"by": "site"})),
    )
    people = [str(folder / f"person-{n}.csv") for n in range(5)]
    versus = {"check": "comparison", "against": "reader", "max": {"sensitivity_drop": 0.05}}
    plan = plan_of(
        model, plain | {"graders": people[1:]}, versus, references={"reader": {"decisions": people[0]}}
    )
    plan["gates"]["truth"] = {"check": "data", "min": {"grader_kappa": 0.4}}
    yield "A reader and four graders", "pytest", bench.visado(plan)
    grader = model | {"task": "regression", "output": "value", "cuts": [0.5, 1.5, 2.5, 3.5]}
    gate = {"min": {"quadratic_kappa": 0.7}, "max": {"mae": 0.6, "rmse": 0.7}}
    yield (
        "Regression",
        "pytest",
        bench.visado(plan_of(grader, plain | {"predictions": str(folder / "values.csv")}, gate)),
    )


def wide(bench, classes):
    """classes"""
    folder = inputs.many_classes(bench.work / f"classes-{classes}", classes)
    dataset = {"labels": str(folder / "labels.csv"), "predictions": str(folder / "logits.csv")}
    gate = {"min": {"macro_f1": 0.5, "top5_accuracy": 0.5, "recall": 0.1}}
    plan = plan_of({"output": "logits", "classes": list(map(str, range(classes)))}, dataset, gate)
    yield "Many classes, 5,000 cases", "pytest", bench.visado(plan)


def boxes(bench, images):
    """images, 20 detections each"""
    folder = inputs.annotations(bench.work / f"annotations-{images}", images)
    stored = {"labels": str(folder / "images.csv"), "predictions": str(folder / "detections.csv")}
    model, rules = {"classes": CLASSES}, {"any": {"tau": 0.25}}
    gate = {
        "check": "boxes",
        "rule": "any",
        "min": {"map50": 0.1, "box_recall": 0.1, "froc_sensitivity": 0.1},
    }
    for said, name in {
        "COCO": "annotations.json",
        "YOLO": "yolo",
        "VOC": "voc",
        "a table": "boxes.csv",
    }.items():
        dataset = stored | {"boxes": str(folder / name)}
        yield f"Boxes as {said}", "pytest", bench.visado(plan_of(model, dataset, gate, rules=rules))
    limits = {"max": {"flip_rate": 0.02, "max_score_diff": 0.1, "map50_drop": 0.05}, "min": {"box_iou": 0.9}}
    gate = {"check": "comparison", "against": "old", "rule": "any"} | limits
    older = {"old": {"predictions": str(folder / "older.csv")}}
    yield (
        "Comparing boxes",
        "pytest",
        bench.visado(plan_of(model, dataset, gate, rules=rules, references=older)),
    )


def thresholds(bench, images):
    """images, 44 detections each"""
    study = stored_plan(bench, images, images * 44)
    study["rules"]["joint"] = {"calibrate": {"on": "calibration", "method": "joint_fpr", "max_fpr": 0.05}}
    gates = study["gates"] | {
        "joint": {"check": "calibration", "dataset": "calibration", "rule": "joint", "report_only": True}
    }

    def only(*names):
        chosen = {name: gates[name] for name in ("release", *names)}
        used = {gate.get(key) for gate in chosen.values() for key in ("rule", "against")}
        return study | {
            "gates": chosen,
            "rules": {x: rule for x, rule in study["rules"].items() if x in used},
        }

    yield "Cross-validation", "pytest", bench.visado(only("stability"))
    yield "Joint calibration", "pytest", bench.visado(only("joint"))
    yield "Three sweeps", "pytest", bench.visado(only("uniform", "area", "area_with_per_class"))
    plan = only("per_class")
    yield "Calibration by class", "pytest", bench.visado(plan)
    yield "Calibration by class", "API", bench.visado(plan, command=api("run()"))
    yield "Calibration by class", "`visado run`", bench.visado(plan, command=(VISADO, "run"))
    shutil.copy(bench.run_folder / "reports" / "evidence.zip", bench.run_folder / "last.zip")
    yield "`--visado-previous`", "pytest", bench.visado(plan, "--visado-previous=last.zip", cold=False)
    for name, *arguments in [("verify",), ("figures",), ("size", "--pilot", "last.zip"), ("lock",)]:
        yield f"`{name}`", "`visado`", bench.time(VISADO, name, *arguments, codes=(0,))
    yield "`verify`", "API", bench.time(*api("verify('reports/evidence.zip')"), codes=(0,))


def classifier(bench, gain=60, depth=2):
    path = inputs.tint_classifier(bench.work / f"tint-{gain}-{depth}.onnx", gain, depth)
    return {"path": str(path), "output": "logits", "classes": KINDS} | STRETCH


def photos(bench, count, first=0):
    return {"images": str(inputs.class_folders(bench.work / f"tints-{first}-{count}", first, count))}


def copies(bench, images):
    """images on each side"""
    gate = {"check": "data", "dataset": "test", "against": "training"}
    gate["max"] = {"overlap": 0, "duplicates": 0, "shortcut_auc": 0.7}
    plan = plan_of(classifier(bench), photos(bench, images), gate)
    plan["datasets"]["training"] = photos(bench, images, first=images) | {"role": "training"}
    yield "Near-copy search", "pytest", bench.visado(plan)


def models(bench, images):
    """images"""
    model, dataset, gate = classifier(bench), photos(bench, images), {"min": {"accuracy": 0.9}}
    yield "A cheap classifier", "pytest", bench.visado(plan_of(model, dataset, gate))
    swapped = model | {"preprocess": model["preprocess"] | {"channels": "bgr"}}
    yield "Diagnosis", "pytest", bench.visado(plan_of(swapped, dataset, gate, visado={}))
    own = {"predict": "steps.py:both_ways", "preprocess": model["preprocess"] | {"function": "steps.py:crop"}}
    shutil.rmtree(bench.run_folder / ".visado")
    (bench.run_folder / "steps.py").write_text(OWN_CODE)
    yield "Your own code", "pytest", bench.visado(plan_of(model | own, dataset, gate), cold=False)
    gate = {"check": "robustness", "images": images // 5, "max": {"flip_rate": 0.1}}
    yield "Robustness, on a fifth", "pytest", bench.visado(plan_of(model, dataset, gate))
    files = [classifier(bench, gain)["path"] for gain in (60, 59, 58, 57)]
    keys = {"images": dataset["images"], "output": "logits", "resize": "stretch"}
    flags = [f"--{key}={value}" for key, value in keys.items()]
    for through, *command in [
        ("`visado`", VISADO, "compare", *files, *flags),
        ("API", *api(f"compare_several({files[0]!r}, {files[1:]}, **{keys})")),
    ]:
        shutil.rmtree(bench.run_folder)
        yield "`compare` with three files", through, bench.time(*command, codes=(0,))
    shutil.rmtree(bench.run_folder)
    draft = "init", files[0], keys["images"], *flags[1:], "--classes", *KINDS
    yield "`init`", "`visado`", bench.time(VISADO, *draft, codes=(0,))
    detector = {"path": str(EXAMPLE_PLAN.parent / "fixtures" / "detector.onnx"), "output": "yolo-end2end"}
    dataset = {"data": str(inputs.ultralytics_set(bench.work / f"ultralytics-{images}", images))}
    gate = {"check": "boxes", "min": {"map50": 0.1}}
    yield "A data.yaml", "pytest", bench.visado(plan_of(detector | STRETCH, dataset, gate))


def explanations(bench, images):
    """images"""
    for method in ("lime", "shap", "grad-cam"):
        gate = {"check": "explanations", "method": method, "images": images, "min": {"faithfulness": 0.01}}
        plan = plan_of(
            classifier(bench), photos(bench, 500), gate | ({} if method == "grad-cam" else {"samples": 250})
        )
        yield f"Explanations by {method}", "pytest", bench.visado(plan)


def model_gate(bench, layers):
    """layers"""
    gate = {"check": "model", "max": {"size_mb": 10, "peak_memory_mb": 500}}
    plan = plan_of(classifier(bench, depth=layers), photos(bench, 500), gate)
    plan["gates"]["speed"] = {"check": "latency", "max": {"p95_ms": 100}}
    yield "Model and latency gates", "pytest", bench.visado(plan)


# A feature's docstring says what its size counts.
USUAL_SIZES = {
    tables: 4000,
    wide: 100,
    boxes: 1000,
    thresholds: 4000,
    copies: 1000,
    models: 500,
    explanations: 20,
    model_gate: 100,
}


def features(bench):
    """Time and peak memory of each feature."""
    print("\n| Feature | Through | Usual size | At that size | At ten times that |\n|---|---|---|---|---|")
    for feature, size in USUAL_SIZES.items():
        usual = list(feature(bench, size))
        for (name, through, small), (*_, large) in zip(usual, feature(bench, 10 * size), strict=True):
            costs = " | ".join(f"{cost.seconds:.1f} s, {cost.peak_mb:.0f} MB" for cost in (small, large))
            print(f"| {name} | {through} | {size:,} {feature.__doc__} | {costs} |", flush=True)


JOBS = [features]
