"""The plan that `compare` runs, and the proof that its images can tell two models apart."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from visado.checks.planning import needs_of
from visado.drafting.settings import Missing, ModelFlags, model_table, require_nothing, tau_of
from visado.errors import DataError, ModelError, PlanError
from visado.evidence.runner import Runner
from visado.inference.cache import make_cache_folder
from visado.models.metadata import ModelInfo, read_info
from visado.models.pipeline import Model
from visado.plan.functions import file_of
from visado.plan.model_spec import ModelSpec
from visado.plan.schema import Plan
from visado.tasks.registry import task_for, task_of
from visado.verdict.early import EarlyEnd

ROOM_FOR_CLASSES = 2000  # More than LVIS has.
MIN_OVERLAP = 0.9  # What is left when every box grows by 5% a side.


def comparison_plan(
    old: Path,
    new: Path,
    images: Path,
    flags: ModelFlags,
    max_flip_rate: float,
    max_score_diff: float | None = None,
    min_box_iou: float | None = None,
    timed: bool = False,
) -> dict[str, Any]:
    if absent := [path for path in (file_of(old), file_of(new), images) if not path.exists()]:
        raise PlanError(f"{absent[0]} does not exist")
    if unnamed := [path for path in (old, new) if path.suffix == ".py"]:
        raise PlanError(f"name the function that returns the model too, as in {unnamed[0]}:load")
    infos = [read_info(old)]
    with suppress(ModelError):  # A new file that cannot be read is a verdict, not a usage error.
        infos.append(read_info(new))
    missing: Missing = {}
    reference, model = (model_table(flags, order, missing) for order in (infos, infos[::-1]))
    task = task_for(model["output"], model.get("task"))
    has_classes = task.needs_classes or bool(flags.cuts)
    if not has_classes and max_score_diff is None:
        missing["--max-score-diff"] = "how far a value may move; or --classes and --cuts, to compare classes"
    if model["output"] and has_classes and not model["classes"]:
        count = _class_count(model, flags.output_name, infos)
        model["classes"] = reference["classes"] = [f"class {index}" for index in range(count)]
        if not count:
            missing["--classes"] = "a name for each class, since the output's shape does not count them"
    require_nothing(missing)

    gate: dict[str, Any] = {"check": "comparison", "against": "old", "max": {}}
    if has_classes:
        gate["max"]["flip_rate"] = max_flip_rate
    rules = {}
    if task.needs_rule or flags.tau is not None:
        gate["rule"] = "any_detection" if task.needs_rule else "each_class"
        rules[gate["rule"]] = {"tau": tau_of(flags)}
    gate["max"] |= task.export_limits
    if max_score_diff is not None:
        gate["max"]["max_score_diff"] = max_score_diff
    if task.overlap:
        gate["min"] = {task.overlap: MIN_OVERLAP if min_box_iou is None else min_box_iou}
    elif min_box_iou is not None:
        raise PlanError(f"--min-box-iou is for detectors; a {task.noun} gives no boxes")
    gates = {"contract": {"check": "model", "report_only": True}, "export": gate}
    if timed:
        gates["speed"] = {"check": "latency", "against": "old", "report_only": True}
    return {
        "visado": {"title": f"{new.name} against {old.name}"},
        "model": model | {"path": str(new.absolute())},
        "references": {"old": reference | {"path": str(old.absolute())}},
        "datasets": {"images": {"images": str(images.absolute())}},
        "rules": rules,
        "gates": gates,
    }


def drop_unseen_classes(document: dict[str, Any], plan: Plan, cache: Path) -> None:
    """Where no name or shape counts the classes, keep those up to the highest that a model gives."""
    if plan.model.classes[ROOM_FOR_CLASSES - 1 :] != (f"class {ROOM_FOR_CLASSES - 1}",):
        return
    keep_all = {"min_score": 0}  # A model's lowest rows must name a class too.
    old = plan.references["old"].model_copy(update=keep_all)
    wide = {"model": plan.model.model_copy(update=keep_all), "references": {"old": old}}
    with suppress(OSError):
        make_cache_folder(cache)
    runner = Runner(plan.model_copy(update=wide), needs_of(plan), cache, sys.stderr)
    with suppress(DataError, ModelError):  # The suite reports these.
        if plan.visado.sequential:  # Only the images that the run will read.
            ahead = Runner(plan, needs_of(plan), cache, sys.stderr)
            ahead.watch = EarlyEnd
            ahead.scan("images")
            runner.store.known_cases["images"] = ahead.cases("images")
        runner.whole_pass("images")
        count = max(outputs.classes_given() for outputs in runner.store.known_outputs.values())
        for table in (document["model"], document["references"]["old"]):
            table["classes"] = table["classes"][:count]


def require_a_detection(plan: Plan, cache: Path) -> None:
    """Where the old detector finds nothing, a new one that is blind would agree with it on every image."""
    old = plan.references["old"]
    task = task_of(old)
    paths = task.read_cases("images", plan.datasets["images"], labelled=False).paths or []
    if not task.needs_rule:
        return
    tau = plan.rules["any_detection"].tau
    # The suite reports an image or a model that cannot be read.
    with suppress(DataError, ModelError), Model(old) as model:
        order = np.random.default_rng(plan.visado.seed).permutation(len(paths))
        for pixels in Runner(plan, needs_of(plan), cache, sys.stderr).pixels("images", order):
            raw = model.run(model.tensor(model.resize(pixels)))
            if task.explained(model.named(raw)).max() >= tau:
                return
        raise PlanError(
            f"{old.path} finds nothing at --tau {tau} in these {len(paths)} images, so agreeing with it "
            "proves nothing. Check the preprocessing flags, and use images that hold what it detects."
        )


def _class_count(model: dict[str, Any], output_name: str | None, infos: Sequence[ModelInfo]) -> int:
    """By the first model whose outputs leave one answer, or 0. A list of detections has room for any."""
    task = task_of(ModelSpec.model_validate({"output": model["output"], "task": model.get("task")}))
    for info in infos:
        count = task.count_classes(
            {port.name: port.shape for port in info.outputs if output_name in (None, port.name)}
        )
        if count != 0:
            return count or ROOM_FOR_CLASSES
    return 0
