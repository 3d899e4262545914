"""The plan that `compare` runs, and the proof that its images can tell two models apart."""

import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from visado.datasets.reading import read_cases
from visado.drafting.settings import CLASSIFIERS, Missing, ModelFlags, model_table, require_nothing, tau_of
from visado.errors import DataError, ModelError, PlanError
from visado.evidence.live import LiveStudy
from visado.evidence.study import Source
from visado.images.decoding import decode, read_bytes
from visado.inference.cache import make_cache_folder
from visado.models.metadata import ModelInfo, read_info
from visado.models.pipeline import Model
from visado.plan.schema import Plan
from visado.tasks.detection.detections import Detections

# One box flags an image, so a flip rate sees neither the boxes that are lost beside it nor those that move.
DETECTOR_SCORE_DIFF = 0.1
CLASS_AXES = {"yolo-v8": (1, 4), "yolo-v5": (2, 5), "detr": (2, 1)}  # The axis, and its other entries.
MOST_CLASSES = 2000  # More than LVIS has.


def comparison_plan(
    old: Path, new: Path, images: Path, flags: ModelFlags, max_flip_rate: float, max_score_diff: float | None
) -> dict[str, Any]:
    if absent := [path for path in (old, new, images) if not path.exists()]:
        raise PlanError(f"{absent[0]} does not exist")
    infos = [read_info(old)]
    with suppress(ModelError):  # A new file that cannot be read is a verdict, not a usage error.
        infos.append(read_info(new))
    missing: Missing = {}
    reference, model = (model_table(flags, order, missing) for order in (infos, infos[::-1]))
    if model["output"] and not model["classes"]:
        count = _class_count(model["output"], flags.output_name, infos)
        model["classes"] = reference["classes"] = [f"class {index}" for index in range(count)]
        if not count:
            missing["--classes"] = "a name for each class, since the output's shape does not count them"
    require_nothing(missing)

    gate: dict[str, Any] = {"check": "comparison", "against": "old", "max": {"flip_rate": max_flip_rate}}
    rules = {}
    if model["output"] not in CLASSIFIERS:
        gate["rule"], rules["any_detection"] = "any_detection", {"tau": tau_of(flags)}
        gate["max"]["max_score_diff"] = DETECTOR_SCORE_DIFF
    if max_score_diff is not None:
        gate["max"]["max_score_diff"] = max_score_diff
    return {
        "visado": {"title": f"{new.name} against {old.name}"},
        "model": model | {"path": str(new.absolute())},
        "references": {"old": reference | {"path": str(old.absolute())}},
        "datasets": {"images": {"images": str(images.absolute())}},
        "rules": rules,
        "gates": {"contract": {"check": "model", "report_only": True}, "export": gate},
    }


def drop_unseen_classes(document: dict[str, Any], plan: Plan, cache: Path) -> None:
    """Where no name or shape counts the classes, keep those up to the highest that a model gives."""
    if plan.model.is_classifier or plan.model.classes[MOST_CLASSES - 1 :] != (f"class {MOST_CLASSES - 1}",):
        return
    keep_all = {"min_score": 0}  # A model's lowest rows must name a class too.
    old = plan.references["old"].model_copy(update=keep_all)
    wide = {"model": plan.model.model_copy(update=keep_all), "references": {"old": old}}
    with suppress(OSError):
        make_cache_folder(cache)
    study = LiveStudy(plan.model_copy(update=wide), cache, sys.stderr)
    with suppress(DataError, ModelError):  # The suite reports these.
        found = study.load([Source("images"), Source("images", "old")])
        highest = max(each.label.max(initial=0) for each in found if isinstance(each, Detections))
        for table in (document["model"], document["references"]["old"]):
            table["classes"] = table["classes"][: highest + 1]


def require_a_detection(plan: Plan) -> None:
    """Where the old detector finds nothing, a new one that is blind would agree with it on every image."""
    old = plan.references["old"]
    paths = read_cases("images", plan.datasets["images"], old, labelled=False).paths or []
    if old.is_classifier:
        return
    tau, counts = plan.rules["any_detection"].tau, np.isin(old.classes, old.findings)
    # The suite reports an image or a model that cannot be read.
    with suppress(DataError, ModelError), Model(old) as model:
        for at in np.random.default_rng(plan.visado.seed).permutation(len(paths)):
            found = model.predict(decode(read_bytes(paths[at])).pixels)
            if (counts[found[:, 5].astype(int)] & (found[:, 4] >= tau)).any():
                return
        raise PlanError(
            f"{old.path} finds nothing at --tau {tau} in these {len(paths)} images, so agreeing with it "
            "proves nothing. Check the preprocessing flags, and use images that hold what it detects."
        )


def _class_count(output: str, output_name: str | None, infos: Sequence[ModelInfo]) -> int:
    """By the first model whose outputs leave one answer, or 0. A list of detections has room for any."""
    for info in infos:
        ports = [port for port in info.outputs if output_name in (None, port.name)]
        if output in CLASSIFIERS:  # One logit stands for two classes.
            shapes = (port.shape[1:] for port in ports if port.shape and None not in port.shape[1:])
            counts = {max(math.prod(side or 0 for side in shape), 2) for shape in shapes}
        elif output in CLASS_AXES:
            axis, others = CLASS_AXES[output]
            ports = [port for port in ports if output != "detr" or "box" not in port.name.lower()]
            sides = (port.shape[axis] or 0 for port in ports if len(port.shape) == 3)
            counts = {side - others for side in sides if side > others}
        else:
            return MOST_CLASSES
        if len(counts) == 1:
            return counts.pop()
    return 0
