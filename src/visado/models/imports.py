"""Imports the user's own files: from their source as it is now, never from an earlier run or a .pyc."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from visado.errors import ModelError

INSTALLED = {"site-packages", "dist-packages"}


def imported_names(file: Path, root: Path) -> Iterator[str]:
    """Every dotted name that an import statement in the file may load. The file is read, not run."""
    package = file.relative_to(root).parent.parts
    with suppress(SyntaxError, ValueError, OSError):  # Running it says what is wrong.
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names = [alias.name.split(".") for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                above = package[: len(package) + 1 - node.level] if node.level else ()
                base = [*above, *(node.module.split(".") if node.module else ())]
                names = [[*base, alias.name] for alias in node.names]
            else:
                continue
            yield from (".".join(name[: end + 1]) for name in names for end in range(len(name)))


def modules_beside(file: Path) -> dict[str, Path]:
    """The modules in the file's folder that it imports, directly or through one another."""
    root, waiting = file.parent, [file]
    found: dict[str, Path] = {}
    while waiting:
        for name in imported_names(waiting.pop(), root):
            stem = root.joinpath(*name.split("."))
            source = next(filter(Path.is_file, [stem / "__init__.py", stem.with_suffix(".py")]), None)
            if source and name not in found and name not in sys.stdlib_module_names:
                found[name] = source
                waiting.append(source)
    return dict(sorted(found.items()))


class _SourceLoader(SourceFileLoader):
    """A .pyc misses an edit that keeps the file's size and its second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class Importer:
    """The user's modules of one run. From its first `load` until `forget`, it is one of Python's finders."""

    def __init__(self) -> None:
        self._modules: dict[Path, ModuleType] = {}
        self._beside: dict[str, Path] = {}
        self._names: set[str] = set()
        self._folders: list[str] = []

    def load(self, file: Path) -> ModuleType:
        file = file.resolve()
        if file not in self._modules:
            self._make_importable(file)
            name = f"visado_user_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
            spec = spec_from_file_location(name, file, loader=_SourceLoader(name, str(file)))
            assert spec and spec.loader
            self._names.add(name)
            module = sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(module)
            self._modules[file] = module
        return self._modules[file]

    def forget(self) -> None:
        for name in self._names:
            sys.modules.pop(name, None)
        sys.path[:] = [folder for folder in sys.path if folder not in self._folders]
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
        for known in (self._modules, self._beside, self._names, self._folders):
            known.clear()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if source := self._beside.get(name):
            spec = spec_from_file_location(name, source)
        else:
            spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and spec.origin.endswith(".py") and _is_users(name, spec.origin):
            spec.loader = _SourceLoader(name, spec.origin)
            self._names.add(name)
        return spec

    def _make_importable(self, file: Path) -> None:
        for name, source in modules_beside(file).items():
            other = self._beside.get(name) or getattr(sys.modules.get(name), "__file__", None) or source
            if Path(other).resolve() != source.resolve():
                raise ModelError(
                    f"{file} imports {source}, but {name!r} already means {other} in this run. Rename one.",
                    public="Two modules that the plan's code imports have the same name.",
                )
            if name not in self._beside and name != "conftest":
                sys.modules.pop(name, None)
            self._beside[name] = source
        if self not in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        # Last, so that no file of the folder stands in for a library that visado itself imports.
        if (folder := str(file.parent)) not in sys.path:
            sys.path.append(folder)
            self._folders.append(folder)


def _is_users(name: str, file: str) -> bool:
    is_installed = INSTALLED & set(Path(file).parts) or Path(file).is_relative_to(
        sysconfig.get_path("stdlib")
    )
    return not is_installed and name.partition(".")[0] != "visado"
