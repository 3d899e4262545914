"""How a plan names the user's own code: a path that ends in "file.py:name"."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from visado.plan.fields import REDACTED, Redacted, locate


def function_name(path: Path) -> str | None:
    file, _, name = path.name.rpartition(":")
    return name if file.endswith(".py") and name.isidentifier() else None


def file_of(path: Path) -> Path:
    """The file, whether or not the path goes on to name a function in it."""
    return path.with_name(path.name.rpartition(":")[0]) if function_name(path) else path


def _locate_model(path: Path, info: ValidationInfo) -> Path:
    if path.suffix == ".py":
        raise ValueError(f'name the function too, as in "{path.as_posix()}:name"')
    located = locate(file_of(path), info)
    return located.with_name(path.name) if function_name(path) else located


def _locate_function(path: Path | None, info: ValidationInfo) -> Path | None:
    is_archived = path == Path(REDACTED) and not (info.context or {}).get("folder")
    if path is None or is_archived:
        return path
    if not function_name(path):
        raise ValueError(f'a function is written "file.py:name", not "{path.as_posix()}"')
    return _locate_model(path, info)


def _none_if_empty(text: Any) -> Any:
    """TOML has no null, and a reference must be able to do without what it would inherit."""
    return text or None if isinstance(text, str) else text


ModelLocation = Annotated[Path, AfterValidator(_locate_model), Redacted]
Function = Annotated[Path | None, BeforeValidator(_none_if_empty), AfterValidator(_locate_function), Redacted]
