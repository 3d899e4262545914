"""A pass over images that the cache has no outputs for."""

import sys

import workloads
from bench import SCRIPTS, STRETCH, row


def first_pass(bench):
    """The detector's first pass."""
    plan, job = bench.screening_plan(bench.pngs()), f"First pass, {bench.images} images"
    ours = bench.visado(plan).seconds
    for name, said in {
        "plain": "Plain loop",
        "ultralytics": "Ultralytics `val`",
        "bare": "Bare inference",
    }.items():
        row(job, ours, said, bench.baseline(name, bench.detector(), bench.pngs()))
    through_api = bench.visado(plan, command=(sys.executable, "-c", "import visado.api; visado.api.run()"))
    row(
        f"{job}, Python API",
        through_api.seconds,
        "Plain loop",
        bench.baseline("plain", bench.detector(), bench.pngs()),
    )


def classifier(bench):
    """The classifier's first pass."""
    model = workloads.mobilenet(bench.work / "mobilenetv3.onnx")
    for what, count, size in [("small", 4000, (256, 256)), ("12-megapixel", 200, (4000, 3000))]:
        folder = workloads.jpegs(bench.work / f"jpeg-{what}-{count}", count, size)
        ours = bench.visado(bench.classifier_plan(model, folder)).seconds
        for name, said in {"plain": "Plain loop", "bare": "Bare inference"}.items():
            row(f"Classifier, {count} {what} JPEG files", ours, said, bench.baseline(name, model, folder))


def new_export(bench):
    """A new export, with the input cache."""
    plan = bench.screening_plan(bench.pngs(), input_cache_mb=1000)
    bench.visado(plan)
    ours = bench.visado(plan, f"--visado-model={bench.new_detector()}", cold=False).seconds
    for name, said in {"plain": "Plain loop", "bare": "Bare inference"}.items():
        row(
            "New export on images seen before",
            ours,
            said,
            bench.baseline(name, bench.detector(), bench.pngs()),
        )


def two_models(bench):
    """Candidate and reference together."""
    models = bench.detector(), bench.new_detector()
    plan = bench.screening_plan(bench.pngs()) | {"references": {"old": {"path": str(models[1])}}}
    plan["gates"] = {
        "same": {"check": "comparison", "against": "old", "rule": "any", "max": {"flip_rate": 0.02}}
    }
    theirs = 2 * bench.baseline("plain", models[0], bench.pngs())
    row("Candidate and reference", bench.visado(plan).seconds, "Two plain loops", theirs)
    compare = (
        SCRIPTS / "visado",
        "compare",
        *models,
        "--images",
        bench.pngs(),
        "--resize",
        "stretch",
    )
    row(
        "Candidate and reference, `visado compare`",
        bench.visado(plan, command=compare).seconds,
        "Two plain loops",
        theirs,
    )


def whole_study(bench):
    """The six experiments from images."""
    half = bench.images // 2
    parts = {"calibration": slice(half), "test": slice(half, None)}
    datasets = {name: bench.dataset(name, bench.pngs(), part) for name, part in parts.items()}
    plan = workloads.study_plan({"path": str(bench.detector()), "output": "yolo-end2end"} | STRETCH, datasets)
    theirs = 3 * bench.baseline("plain", bench.detector(), bench.pngs())
    row(f"Whole study, {bench.images} images", bench.visado(plan).seconds, "Three plain loops", theirs)


JOBS = [first_pass, classifier, new_export, two_models, whole_study]
