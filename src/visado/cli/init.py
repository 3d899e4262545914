"""Write a first thresholds.toml for a model and its test data, or the built-in example."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from visado.drafting.settings import add_list, add_model_arguments
from visado.errors import VisadoError

PLAN = Path("thresholds.toml")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", nargs="?", type=Path, metavar="MODEL", help="an .onnx, .ort, .tflite or .pt2 file"
    )
    parser.add_argument(
        "data",
        nargs="?",
        type=Path,
        metavar="DATA",
        help="class folders, an image folder, a label table, a data.yaml, or a folder that holds one of the "
        "last two",
    )
    parser.add_argument(
        "--example", type=Path, metavar="DIR", help="write the built-in example there instead"
    )
    add_model_arguments(parser)
    group = parser.add_argument_group("the data")
    group.add_argument("--images", type=Path, metavar="DIR", help="the images that the label table lists")
    source = group.add_mutually_exclusive_group()
    source.add_argument("--labels", type=Path, metavar="FILE", help="the label table")
    source.add_argument(
        "--labels-from-folders", action="store_true", help="read class folders, although DATA holds a table"
    )
    group.add_argument(
        "--classes-from-folders",
        action="store_true",
        help="the model's classes are the class folders in sorted order, as in torchvision and Keras",
    )
    group.add_argument(
        "--boxes",
        type=Path,
        metavar="PATH",
        help="a COCO file, a table of boxes, or a folder of YOLO or Pascal VOC files",
    )
    add_list(group, "--box-classes", "what the numbers in YOLO labels stand for, or a file that says", "NAME")
    group.add_argument("--box-points", choices=("polygon", "keypoints"), help="what long YOLO lines hold")
    group.add_argument("--masks", type=Path, metavar="DIR", help="a segmenter's true masks")
    group.add_argument("--mask-suffix", metavar="TEXT", help="what a mask's name adds to its image's")
    group.add_argument("--void", type=int, metavar="VALUE", help="the value of pixels that are not judged")
    group.add_argument("--split", metavar="NAME", help="which split of a data.yaml (default: test, or val)")
    group.add_argument("--id", metavar="COLUMN", help="the column of image ids")
    group.add_argument("--label", metavar="COLUMN", help="the column of labels")
    group.add_argument("--separator", metavar="TEXT", help="what stands between the findings in one label")
    add_list(group, "--label-map", "the model's class for each label that is named otherwise", "LABEL=CLASS")
    group.add_argument("--group", metavar="COLUMN", help="the column of patients, or of other groups")
    add_list(group, "--positive", "the labels that should be flagged; a detector needs them", "LABEL")
    add_list(group, "--negative", "the labels that should not (default: all the others)", "LABEL")
    add_list(group, "--ungradable", "the labels that say the truth is unknown", "LABEL")


def run(options: Namespace) -> int:
    given = [path is not None for path in (options.model, options.data, options.example)]
    if given not in ([True, True, False], [False, False, True]):
        raise VisadoError("give either MODEL and DATA, or --example DIR")
    try:
        if options.example is None:
            _write_plan(options)
        else:
            _write_example(options.example)
    except OSError as error:
        raise VisadoError(f"{error.filename}: {error.strerror}") from None
    return 0


def _write_plan(options: Namespace) -> None:
    from visado.drafting.reach import Reach
    from visado.drafting.starter import starter_plan, try_plan

    _refuse_existing(PLAN)
    render = starter_plan(options)
    draft = Path(f".thresholds.{os.getpid()}.toml")  # Here, because its paths are relative to it.
    try:
        draft.write_text(render(Reach()), encoding="utf-8")
        facts, reach = try_plan(draft)
    finally:
        draft.unlink(missing_ok=True)
    with PLAN.open("x", encoding="utf-8") as file:
        file.write(render(reach))
    print(f"Wrote {PLAN}.", *facts, "Its limits are starters: set your own, then run pytest.", sep="\n")


def _write_example(folder: Path) -> None:
    from importlib.resources import files

    from visado.example.fundus import write_example_data

    _refuse_existing(folder / PLAN, folder / "fixtures")
    source = files("visado.example")
    write_example_data(folder / "fixtures" / "data")
    (folder / "fixtures" / "detector.onnx").write_bytes((source / "detector.onnx").read_bytes())
    (folder / PLAN).write_bytes((source / PLAN.name).read_bytes())
    print(f"Wrote a plan, a small detector and its synthetic images to {folder}. Run pytest there.")


def _refuse_existing(*paths: Path) -> None:
    for path in filter(os.path.lexists, paths):
        raise VisadoError(
            f"{path} is already there, and is never overwritten. Move it, or use another folder."
        )
