"""An Ultralytics data.yaml, which names a dataset's splits, their labels and their classes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from visado.errors import some, unknown
from visado.plan.class_names import names_in
from visado.plan.small_files import read_small_text, read_structured

SUFFIXES = (".yaml", ".yml")
USUAL_SPLITS = {"test": ("test", "val"), "calibration": ("val",), "training": ("train",)}  # By role.
MAX_LIST_MB = 200


class Split(NamedTuple):
    name: str
    members: list[Path]  # Folders of images, or single images.
    classes: list[str]
    has_keypoints: bool

    @property
    def images(self) -> Path:
        return _around(self._folders)

    @property
    def labels(self) -> Path:
        return _around([_labels_of(folder) for folder in self._folders])

    @property
    def _folders(self) -> list[Path]:
        return list({path if path.is_dir() else path.parent for path in self.members})


def yaml_files(path: Path) -> list[Path]:
    """Those that `path` may mean: itself, the folder's data.yaml, or else any of its YAML files."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in SUFFIXES else []
    found = sorted(file for file in path.iterdir() if file.suffix.lower() in SUFFIXES and file.name[0] != ".")
    return [file for file in found if file.stem == "data"] or found


def names_classes(file: Path) -> bool:
    try:
        return isinstance(content := read_structured(file), dict) and "names" in content
    except ValueError:
        return file.stem == "data"  # Its fault is worth hearing of.


def read_split(path: Path, split: str | None, role: str = "test") -> Split:
    """Raises a ValueError."""
    if len(files := yaml_files(path)) != 1:
        raise ValueError(
            f"`data` must name one data.yaml or its folder; {path} gives {some(files) or 'none'}"
        )
    content = read_structured(file := files[0].absolute())
    if not isinstance(content, dict) or "names" not in content:
        raise ValueError(f"{file} is not an Ultralytics data.yaml: it has no `names`")
    given = {key: content[key] for key in content if content[key] not in ("", [], "null", "~")}
    if "valid" in given:
        given.setdefault("val", given["valid"])
    usual = USUAL_SPLITS.get(role, USUAL_SPLITS["test"])
    name = split or next((key for key in usual if key in given), usual[-1])
    if name not in given:
        raise ValueError(f"{file}: {unknown('split', name, given.keys() & {'train', 'val', 'test'})}")
    entries: Any = given[name] if isinstance(given[name], list) else [given[name]]
    # `path` is often that of the machine that trained the model.
    roots = [file.parent / Path(str(given.get("path", ""))).expanduser(), file.parent]
    members = [member for entry in entries for member in _members(_locate(file, roots, str(entry)))]
    if not members:
        raise ValueError(f"{file}: the split {name!r} lists no image")
    return Split(name, members, names_in(content["names"], file), "kpt_shape" in given)


def _locate(file: Path, roots: Sequence[Path], entry: str) -> Path:
    entry = entry.replace("\\", "/")
    # Roboflow writes ../valid/images for a folder beside the file.
    tried = [_plain(root / each) for root in roots for each in (entry.removeprefix("../"), entry)]
    if found := next((path for path in tried if path.exists()), None):
        return found
    raise ValueError(f"{file} names {entry}, but {tried[-1]} does not exist; correct it, or choose a `split`")


def _members(path: Path) -> list[Path]:
    if path.is_dir():
        return [path]
    lines = filter(None, map(str.strip, read_small_text(path, MAX_LIST_MB).splitlines()))
    images = [_plain(path.parent / line.replace("\\", "/")) for line in lines]
    if absent := [image for image in images if not image.exists()]:
        raise ValueError(f"{path} lists {len(absent)} images that do not exist: {some(absent)}")
    return images


def _labels_of(folder: Path) -> Path:
    """The last folder called `images` gives way to `labels`. Without one, labels lie beside the images."""
    parts = list(folder.parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)


def _around(folders: Sequence[Path]) -> Path:
    return Path(os.path.commonpath(folders))


def _plain(path: Path) -> Path:
    return Path(os.path.normpath(path))
