"""A first plan: its text, and the proof that it can run."""

import json
import math
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from visado.datasets.spelling import fold
from visado.drafting.dataset import dataset_table, listed_names, masks_table
from visado.drafting.reach import Reach, reach_of, reach_of_masks
from visado.drafting.settings import Missing, ModelFlags, model_table, require_nothing, tau_of
from visado.errors import PlanError, some
from visado.models.metadata import read_info
from visado.models.pipeline import Model, synthetic_pictures
from visado.plan.model_spec import Preprocess
from visado.session.opening import open_plan
from visado.tasks.registry import task_for, task_of

BACKGROUNDS = ("background", "__background__", "_background_", "bg")  # It would flatter every mean.
ROOM_TO_GROW = 1.25  # The starter size limit, over the file's present size.


def starter_plan(options: Namespace) -> Callable[[Reach], str]:
    """Gives the text, for what the data turns out to be able to show."""
    options.classes = listed_names(options.classes)
    if options.masks:
        options.task = options.task or "segmentation"
    flags, info = ModelFlags.of(options), read_info(options.model)
    missing: Missing = {}
    model = model_table(flags, [info], missing)
    task = task_for(model["output"], model.get("task"))
    if has_masks := task.truth_key == "masks":
        dataset, labels = masks_table(options, missing), list[str]()
        background = [name for name in model["classes"][:1] if fold(name) in BACKGROUNDS]
        flags = replace(flags, ignore=flags.ignore or background)
    elif options.masks or options.mask_suffix or options.void is not None:
        raise PlanError(f"--masks, --mask-suffix and --void are for a segmenter, not a {task.noun}")
    else:
        classes = (model["classes"] or ()) if task.labels_name_classes else ()
        dataset, labels = dataset_table(options, classes, missing)
    has_class_folders = (
        bool(labels) and "labels" not in dataset and (task.labels_name_classes or not model["output"])
    )
    if options.classes_from_folders:
        if model["classes"] or not (has_class_folders or missing):
            raise PlanError(
                "--classes-from-folders is for a classifier with class folders and no class names"
            )
        model["classes"] = labels
    elif not model["classes"] and (task.needs_classes or flags.cuts):
        hint = (
            f"; or --classes-from-folders, if that order is {some(labels, 30)}" if has_class_folders else ""
        )
        missing["--classes"] = f"the class names in the model's order, or a file that lists them{hint}"
    has_boxes = bool(options.boxes) or "data" in dataset
    if not task.needs_rule and has_boxes:
        raise PlanError(
            "--boxes is for detectors, and so is a data.yaml; a classifier needs --labels or class folders"
        )
    if task.needs_rule and not options.positive and ("labels" in dataset or not has_boxes):
        whom = "the labels" if model["output"] else "if it is a detector, the labels"
        missing["--positive"] = f"{whom} that should be flagged" + (
            f", from: {some(labels, 30)}" * bool(labels)
        )
    require_nothing(missing)

    environment = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    # TOML reads JSON's strings, numbers and lists alike.
    environment.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False, default=Path.as_posix)
    template = (files("visado.drafting") / "thresholds.toml.jinja").read_text(encoding="utf-8")
    defaults = {key: Preprocess.model_fields[key].default for key in ("filter", "channels", "mean", "std")}
    values = {
        "path": options.model,
        "model": model,
        "preprocess": defaults | model["preprocess"],
        "dataset": dataset,
        "has_boxes": has_boxes,
        "has_masks": has_masks,
        "is_quantity": not task.scores_are_fractions,
        "flags": flags,
        "names_in_metadata": bool(info.classes) and not flags.classes,
        "is_dynamic": None in info.inputs[0].size,
        "tau": tau_of(flags) if task.needs_rule else None,
        "class_tau": task.usual_tau and (task.usual_tau if flags.tau is None else flags.tau),
        "size_mb": math.ceil(ROOM_TO_GROW * info.size_bytes / 1e6),
    }
    return lambda reach: environment.from_string(template).render(values, reach=reach)


def try_plan(path: Path) -> tuple[list[str], Reach]:
    """Read the plan and its data, and run its model once. Returns what the user should check."""
    plan = open_plan(path)
    ((name, dataset),) = plan.datasets.items()
    task = task_of(plan.model)
    cases = task.read_cases(name, dataset)
    ceilings = task.starter_ceilings(cases)
    classes = plan.model.classes if task.labels_name_classes and not ceilings else ()
    reach = replace(reach_of(cases, classes, bool(dataset.positive)), ceilings=ceilings)
    if (areas := task.true_areas(dataset, cases)) is not None:
        reach = reach_of_masks(cases, areas, plan.model)
    with Model(plan.model) as model:
        model.predict(synthetic_pictures(model.input_size)[-1])
    steps = plan.model.preprocess
    assert steps is not None
    facts = [
        f"  images: {len(cases)}, in {dataset.images}",
        f"  model: {plan.model.output}"
        + f", with the classes {some(plan.model.classes)}" * bool(plan.model.classes),
        f"  preprocessing, which must be your application's: {steps.resize}, {steps.filter}, "
        f"{steps.channels}, mean {list(steps.mean)}, std {list(steps.std)}",
    ]
    if dataset.positive:
        facts.append(f"  positive: {some(dataset.positive)}; negative: {some(dataset.negative, 30)}")
    facts += [f"  {what}: {count}" for what, count in cases.notes.items()]
    if reach.absent:
        facts.append(f"  classes that no image has, which are not gated: {some(reach.absent)}")
    if reach.lowered:
        facts.append(
            f"  too few gradable images to prove the usual limits, so these are lower: {some(reach.lowered)}"
        )
    return facts, reach
