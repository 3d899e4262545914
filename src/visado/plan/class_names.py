"""A list of class names: in the plan, or in the JSON, YAML or text file that it names."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo

from visado.plan.fields import Label
from visado.plan.small_files import read_small_text, read_structured

UNUSED = "N/A"  # A position that no class has, as DETR's own lists call it.
MAX_CLASSES = 100_000

_HOLDERS = ("id2label", "names", "classes", "labels")
_NUMBERED_LINE = re.compile(r"(\d+)[\s:,]+(\S.*)")
_NUMBERED_NAME = re.compile(r"(.+) \(class \d+\)")


def distinct(names: Sequence[str]) -> tuple[str, ...]:
    """A name that several classes share, as ImageNet's `crane`, takes each one's position."""
    counts = Counter(names)
    return tuple(f"{name} (class {at})" if counts[name] > 1 else name for at, name in enumerate(names))


def shared_name(name: str) -> str:
    """The reverse of `distinct`."""
    return numbered[1] if (numbered := _NUMBERED_NAME.fullmatch(name)) else name


def read_names(path: Path) -> list[str]:
    if path.suffix.lower() in (".json", ".yaml", ".yml"):
        return names_in(read_structured(path), path)
    lines = [line.strip() for line in read_small_text(path).strip().splitlines()]
    if not lines or "" in lines:
        raise ValueError(f"{path} must have one class name on each line, and no empty line between them")
    numbered = list(filter(None, map(_NUMBERED_LINE.fullmatch, lines)))
    if len(numbered) == len(lines) == len({line[1] for line in numbered}) and int(numbered[0][1]) == 0:
        return names_in({line[1]: line[2] for line in numbered}, path)
    return lines


def names_in(content: Any, path: Path) -> list[str]:
    """A list, or a map between positions and names, on its own or under one of the usual keys."""
    if isinstance(content, dict):
        content = next((content[k] for k in _HOLDERS if isinstance(content.get(k), dict | list)), content)
    if isinstance(content, dict):
        content = _by_position(content)
    if not (content and isinstance(content, list) and all(isinstance(x, str | int) for x in content)):
        raise ValueError(
            f"{path} holds no class names. It needs a list of them, or a map between positions and names, "
            f"on its own or under one of the keys {', '.join(_HOLDERS)}"
        )
    return list(map(str, content))


def _by_position(content: dict[Any, Any]) -> list[Any]:
    def is_position(value: Any) -> bool:
        return isinstance(value, str | int) and str(value).isdecimal() and int(value) < MAX_CLASSES

    if all(type(value) is int for value in content.values()) or not all(map(is_position, content)):
        pairs = [(at, name) for name, at in content.items()]
    else:  # ImageNet's index gives a synset before each name.
        pairs = [(at, name[-1] if name and isinstance(name, list) else name) for at, name in content.items()]
    names = {int(at): name for at, name in pairs if is_position(at)}
    if len(names) < len(pairs):
        return []
    return [names.get(at, UNUSED) for at in range(max(names, default=-1) + 1)]


def _from_file(value: Any, info: ValidationInfo) -> Any:
    folder = (info.context or {}).get("folder")
    if not isinstance(value, str) or folder is None:
        return value
    if not (path := Path(folder, Path(value).expanduser())).is_file():
        raise ValueError(f"must be a list of names, or a file that holds them, and {path} is no file")
    return read_names(path)


ClassNames = Annotated[
    tuple[Label, ...], BeforeValidator(_from_file, json_schema_input_type=list[Label] | str)
]
