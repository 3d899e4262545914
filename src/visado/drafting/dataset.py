"""The [datasets] table that `init` writes: from flags, and from what the files leave no doubt about."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from visado.datasets.files import is_supported
from visado.datasets.grids import WORKBOOKS
from visado.datasets.ids import Index
from visado.datasets.labels import split_findings
from visado.datasets.listing import label_by_folder, list_folder
from visado.datasets.meanings import ClassMap
from visado.datasets.sheets import Sheet, naming
from visado.datasets.spelling import Vocabulary, as_number, fold, unify
from visado.drafting.settings import Missing
from visado.errors import DataError, PlanError, some, unknown
from visado.plan.class_names import read_names
from visado.plan.data_yaml import names_classes, read_split, yaml_files

TABLES = (".csv", ".tsv", *WORKBOOKS)
PROBED_ROWS = 50


def dataset_table(
    options: Namespace, classes: Sequence[str], missing: Missing
) -> tuple[dict[str, Any], list[str]]:
    """The table, and the distinct labels if they can be read yet. `classes` are a classifier's."""
    by_name = ClassMap("test", classes, _label_map(options)) if classes else None
    keys: dict[str, Any] = {key: getattr(options, key) for key in ("group", "separator", "box_points")}
    keys |= {"label_map": _label_map(options), "box_classes": listed_names(options.box_classes)}
    if _is_data_yaml(options):
        return {key: value for key, value in (keys | _split(options)).items() if value}, []
    images, labels = _locate(options, missing)
    keys |= {"images": images, "labels": labels, "boxes": options.boxes}
    values: list[str] = []
    header = ""
    if labels is not None:
        named = [name for name in (options.id, options.label, options.group) if name]
        known = [*classes, *(options.positive or ()), *(options.negative or ()), *(options.ungradable or ())]
        table = Sheet(labels, naming(named), Vocabulary(map(fold, known)))
        about = [by_name.of_header(name) for name in table.header if name] if by_name else []
        is_one_hot = not options.label and sum(map(bool, about)) > 1
        columns, values = _columns(table, images, options, missing, is_one_hot)
        keys |= columns
        values, header = (
            [*classes] if is_one_hot else values,
            columns.get("label", table.name(table.used()[-1])),
        )
    elif images is not None and "--labels" not in missing:
        if options.id or options.label or options.group:
            raise PlanError("--id, --label and --group name columns of a label table; give it with --labels")
        if options.positive or not options.boxes:
            values = _folder_labels(images, missing)
    findings = [part for value in dict.fromkeys(values) for part in split_findings(value, options.separator)]
    found = sorted(set(unify(findings)) - {""})
    numbers = [number for number in map(as_number, [*found, *(options.positive or ())]) if number is not None]
    by_index = not (keys["label_map"] or (by_name and by_name.of_header(header))) and all(
        number in range(len(classes)) for number in numbers
    )
    # Left as they are, 0 and 1 alone among more classes are put to the user as a doubt.
    is_plain = len(classes) < 3 or not header or set(numbers) != {0, 1}
    keys |= _sides(options, found, Vocabulary(classes, indexed=by_index and is_plain))
    return {key: value for key, value in keys.items() if value}, found


def masks_table(options: Namespace, missing: Missing) -> dict[str, Any]:
    """For a segmenter, whose images need no labels. The plan refuses the keys of other tasks."""
    if options.masks is None:
        missing["--masks"] = "the folder of true masks, named like the images"
    images, labels = _locate(options, missing)
    names = ("masks", "mask_suffix", "void", "id", "label", "group", "ungradable", "positive", "negative")
    keys = {"images": images, "labels": labels} | {
        key: getattr(options, key) for key in (*names, "separator")
    }
    return {
        key: value
        for key, value in (keys | {"label_map": _label_map(options) or None}).items()
        if value is not None
    }


def listed_names(words: Sequence[str] | None) -> Sequence[str] | None:
    """The names after a flag, or in the one file that it names."""
    if not words or len(words) > 1 or not Path(words[0]).is_file():
        return words
    try:
        return read_names(Path(words[0]))
    except ValueError as error:
        raise PlanError(str(error)) from None


def _label_map(options: Namespace) -> dict[str, str]:
    pairs = [pair.rpartition("=") for pair in options.label_map or ()]
    if not all(label and name for label, _, name in pairs):
        raise PlanError("--label-map takes pairs such as Blight=leaf_blight")
    return {label: name for label, _, name in pairs}


def _is_data_yaml(options: Namespace) -> bool:
    others = (
        "images",
        "labels",
        "labels_from_folders",
        "boxes",
        "id",
        "label",
        "positive",
        "negative",
        "ungradable",
    )
    given = [f"--{key.replace('_', '-')}" for key in others if getattr(options, key)]
    files = yaml_files(options.data)
    if files == [options.data] and given:
        raise PlanError(f"{options.data} is a whole dataset; leave out {some(given)}")
    # A folder may hold other YAML files, such as a training run's settings.
    is_whole = files == [options.data] or (not given and any(map(names_classes, files)))
    if options.split and not is_whole:
        raise PlanError("--split chooses from a data.yaml")
    return is_whole


def _split(options: Namespace) -> dict[str, Any]:
    try:
        return {"data": options.data, "split": read_split(options.data, options.split).name}
    except ValueError as error:
        raise DataError(str(error)) from None


def _locate(options: Namespace, missing: Missing) -> tuple[Path | None, Path | None]:
    """The image folder and the label table."""
    data, images, labels = options.data, options.images, options.labels
    if absent := [path for path in (data, images, labels, options.boxes) if path and not path.exists()]:
        raise DataError(f"{some(absent)} does not exist.")
    if not data.is_dir():
        if labels is not None:
            raise PlanError(f"{data} is a file, so it is the label table; leave out --labels")
        if images is None:
            missing["--images"] = f"the folder of the images that {data} lists"
        return images, data
    tables = sorted(p for p in data.iterdir() if p.suffix.lower() in TABLES and p.name[0] not in ".~")
    if labels is not None or options.labels_from_folders or not tables:
        return images or data, labels
    if images is None:
        names = filter(is_supported, list_folder(data).ids)
        folders = sorted({data / name.partition("/")[0] if "/" in name else data for name in names})
    else:
        folders = [images]
    if len(tables) == len(folders) == 1:
        return folders[0], tables[0]
    missing["--labels"] = f"the label table ({some(tables)}), or --labels-from-folders for class folders"
    if len(folders) != 1:
        missing["--images"] = f"the folder of that table's images ({some(folders) or 'none is found'})"
    return None, None


def _folder_labels(images: Path, missing: Missing) -> list[str]:
    listing = list_folder(images)
    if not listing.ids:
        raise DataError(f"{images} holds no image.")
    labels = label_by_folder(listing).labels
    if labels is None:
        missing["--labels"] = f"the label table, since {images} has no class folders; or a detector's --boxes"
    return labels or []


def _columns(
    table: Sheet, images: Path | None, options: Namespace, missing: Missing, is_one_hot: bool
) -> tuple[dict[str, str], list[str]]:
    """The `id` and `label` keys, and every label."""
    used = [at for at in table.used() if not (options.group and at == table.column(options.group))]
    choices = some(map(table.name, used), 30)
    label_at = table.column(options.label) if options.label else None
    id_at = table.column(options.id) if options.id else _id_column(table, set(used) - {label_at}, images)
    if is_one_hot:
        return {} if id_at is None else {"id": table.name(id_at)}, []
    if id_at is None and len(used) == 2:
        id_at = next(at for at in used if at != label_at)  # As in a plan. Its files are looked for later.
    if id_at is None:
        missing["--id"] = f"the column of image ids: {choices}"
    if label_at is None and len(used) == 2:
        label_at = next(at for at in used if at != id_at)
    if label_at is None:
        missing["--label"] = f"the column of labels: {choices}"
    if id_at is None or label_at is None:
        return {}, [] if label_at is None else table.values(label_at)
    # Left unnamed, a first row that is only presumed to be a header is still checked against the images.
    is_default = [id_at, label_at] == table.used() and not (options.id or options.label)
    return {} if is_default else {"id": table.name(id_at), "label": table.name(label_at)}, table.values(
        label_at
    )


def _id_column(table: Sheet, candidates: set[int], images: Path | None) -> int | None:
    """The only column whose values name the images, if there is one."""
    if images is None:
        return None
    index = Index(list_folder(images).ids, root=images.absolute().name)

    def names_images(at: int) -> bool:
        values = table.values(at)[:PROBED_ROWS]
        return 2 * sum(bool(index.find(value)) for value in set(values)) > len(values)

    fitting = [at for at in candidates if not table.counts_rows(at) and names_images(at)]
    return fitting[0] if len(fitting) == 1 else None


def _sides(options: Namespace, found: list[str], classes: Vocabulary) -> dict[str, Any]:
    """Unless --negative says otherwise, every label that is neither positive nor ungradable is negative."""
    positive, negative, ungradable = options.positive, options.negative, options.ungradable
    if positive and found and not negative:
        present = Vocabulary([classes.find(label) or label for label in found])
        named = [classes.find(label) or label for label in (*positive, *(ungradable or ()))]
        # A misspelt name would leave its images among the negatives. A grade may just be absent.
        for label in named:
            if present.find(label) is None and as_number(label) is None and not classes.find(label):
                raise PlanError(f"--positive, --ungradable: {unknown('label', label, found)}")
        taken = Vocabulary(named)
        negative = [label for label in present.names if taken.find(label) is None]
        if not negative or not any(present.find(label) for label in named[: len(positive)]):
            raise PlanError(f"--positive must name some, but not all, of the labels: {some(found, 30)}")
    return {"positive": positive, "negative": negative, "ungradable": ungradable}
