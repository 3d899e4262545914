"""The [model] table that `init` and `compare` write: from flags first, and then from metadata."""

from __future__ import annotations

import re
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, get_args

from visado.errors import PlanError, unknown

if TYPE_CHECKING:
    from visado.models.metadata import ModelInfo

TAU = 0.25
LAYOUTS = (
    "logits or probabilities (classifiers); yolo-end2end, yolo-v8, yolo-v5, yolox, rt-detr, detr, "
    "detr-sigmoid or detections (detectors); value (regression); logits, probabilities or labels (segmenters)"
)
RESIZES = "stretch, letterbox, center-crop, squash or short-side"

Missing = dict[str, str]  # Each flag that is still needed, to what it must say.


@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    """What a user says of a model. But for `tau`, each is the key of that name in a plan."""

    task: str | None = None
    output: str | None = None
    output_name: str | None = None
    fields: Sequence[str] = ()  # Each as NAME=COLUMN,COLUMN.
    classes: Sequence[str] = ()
    cuts: Sequence[float] = ()
    ignore: Sequence[str] = ()
    resize: str | None = None
    align: str | None = None
    filter: str | None = None
    channels: str | None = None
    mean: Sequence[float] = ()
    std: Sequence[float] = ()
    size: Sequence[int] = ()
    crop_fraction: float | None = None
    tau: float | None = None

    @classmethod
    def of(cls, options: Namespace) -> Self:
        given = {name: getattr(options, name) for name in cls.__dataclass_fields__}
        return cls(**{name: value for name, value in given.items() if value is not None})

    def given(self, *names: str) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in names}
        return {name: value for name, value in values.items() if value not in (None, (), [])}


def add_list(group: Any, flag: str, meaning: str, metavar: str, kind: type = str) -> None:
    """A flag that takes `a b c` or `a,b,c`."""

    class Listed(Action):
        def __call__(self, parser: ArgumentParser, options: Namespace, words: Any, _: Any = None) -> None:
            if kind is not str:  # Also in quotes, and as a plan writes them.
                words = re.findall(r"[^\s,\[\]]+", " ".join(words))
            elif len(words) == 1:
                words = words[0].split(",")
            try:
                values = [kind(word.strip(", ")) for word in words]
            except ValueError:
                parser.error(f"{flag} takes {'whole ' * (kind is int)}numbers, not {' '.join(words)!r}")
            setattr(options, self.dest, [*(getattr(options, self.dest) or ()), *values])

    group.add_argument(flag, nargs="+", action=Listed, metavar=metavar, help=meaning)


def add_model_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the model", "Needed only where the file's metadata does not say.")
    group.add_argument(
        "--task", metavar="NAME", help="as in a plan, such as multi-label (default: by --output)"
    )
    group.add_argument("--output", metavar="LAYOUT", help=LAYOUTS)
    group.add_argument("--output-name", metavar="NAME", help="which output to read, where several would fit")
    group.add_argument(
        "--fields",
        nargs="+",
        metavar="NAME=COLUMNS",
        help="for detections: dets=x1,y1,x2,y2,score labels=class",
    )
    add_list(group, "--classes", "the class names, in the model's order", "NAME")
    add_list(group, "--cuts", "for a value: where each class after the first begins", "X", float)
    add_list(group, "--ignore", "a detector's landmarks: classes that never make an image positive", "NAME")
    group.add_argument(
        "--tau", type=float, help=f"the score at which a detection ({TAU}) or a finding (0.5) counts"
    )
    group.add_argument("--resize", metavar="MODE", help=RESIZES)
    group.add_argument("--align", metavar="PLACE", help="for letterbox: center (default) or top-left")
    group.add_argument(
        "--filter",
        help="opencv-linear (default), opencv-area, opencv-cubic, pillow-bilinear or pillow-bicubic",
    )
    group.add_argument("--channels", metavar="ORDER", help="rgb (default), bgr or grey")
    add_list(group, "--mean", "three numbers, subtracted after scaling to 0..1 (default: 0)", "X", float)
    add_list(group, "--std", "three numbers that then divide (default: 1)", "X", float)
    add_list(group, "--size", "height and width, for a model whose input size is dynamic", "PIXELS", int)
    group.add_argument("--crop-fraction", type=float, metavar="X", help="what center-crop keeps (default: 1)")


def model_table(flags: ModelFlags, infos: Sequence[ModelInfo], missing: Missing) -> dict[str, Any]:
    """For the first of `infos`. The others are its twins, and say what its own metadata has lost."""
    from visado.drafting.signature import evident_keys
    from visado.models.metadata import require_supported
    from visado.plan.model_spec import NOT_SUPPORTED, Layout, ModelSpec, TaskName
    from visado.tasks.registry import task_for

    if not flags.fields:
        require_supported(infos[0])
    evident = [evident_keys(info, flags.resize) for info in infos]

    def first_with(key: str, tables: Sequence[dict[str, Any]]) -> dict[str, Any]:
        return next((table for table in tables if table.get(key)), {})

    steps = [table.pop("preprocess") for table in evident]
    sized = {key: first_with(key, steps).get(key) for key in ("size", "channels")}
    preprocess = first_with("resize", steps) or first_with("mean", steps)
    preprocess = preprocess | {key: value for key, value in sized.items() if value} | _preprocess(flags)
    size, layout = preprocess.get("size"), first_with("output", evident)
    table = {"output": None} | (layout if flags.output in (None, layout.get("output")) else {})
    table["classes"] = first_with("classes", evident).get("classes") or ()
    table |= {"task": named} if (named := first_with("task", evident).get("task")) else {}
    if flags.fields:
        pairs = (field.rpartition("=") for field in flags.fields)
        table |= {"output": "detections", "fields": {name: columns.split(",") for name, _, columns in pairs}}
    table |= flags.given("task", "output", "output_name", "classes", "cuts", "ignore")
    if flags.output is not None and flags.output not in get_args(Layout):
        raise PlanError(f"--output: {unknown('layout', flags.output, get_args(Layout))}")
    if flags.task is not None and flags.task not in get_args(TaskName):
        raise PlanError(f"--task: {unknown('task', flags.task, get_args(TaskName))}. {NOT_SUPPORTED}")
    task = task_for(table["output"], table.get("task"))
    if not table["output"]:
        missing["--output"] = f"the layout, which a shape does not tell: {LAYOUTS}"
    elif task.needs_rule:
        table["min_score"] = min(ModelSpec().min_score, tau_of(flags))
    elif flags.tau is not None and task.usual_tau is None:
        raise PlanError(
            "--tau is for detectors; a classifier decides by its highest score, a value by --cuts"
        )
    if "resize" not in preprocess:
        missing["--resize"] = f"how your application fits an image to the input: {RESIZES}"
    if not size:
        missing["--size"] = "the height and width of the input, which the file leaves dynamic"
    return table | {"preprocess": preprocess}


def tau_of(flags: ModelFlags) -> float:
    return TAU if flags.tau is None else flags.tau


def require_nothing(missing: Missing) -> None:
    if missing:
        width = max(map(len, missing))
        lines = [f"  {flag:{width}}  {meaning}" for flag, meaning in missing.items()]
        raise PlanError("\n".join(["the files do not say everything. Add:", *lines]))


def _preprocess(flags: ModelFlags) -> dict[str, Any]:
    keys = flags.given("resize", "align", "filter", "channels", "mean", "std", "size", "crop_fraction")
    for key, length in (("mean", 3), ("std", 3), ("size", 2)):
        if key in keys:
            keys[key] = list(keys[key]) * (length if len(keys[key]) == 1 else 1)
            if len(keys[key]) != length:
                raise PlanError(f"--{key} takes {length} numbers, or one for all")
    # Every image would look alike, and two models would agree on them for that reason alone.
    if max([*flags.mean, *flags.std], default=0) > 1:
        raise PlanError("--mean and --std apply after pixels are scaled to 0..1; divide yours by 255")
    return keys
