"""The functions that a plan names: running them, and saying which they were."""

import hashlib
import threading
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from visado.errors import ModelError, VisadoError, refusal, unknown
from visado.models.imports import Importer, modules_beside
from visado.models.runtimes import NotLoaded
from visado.plan.functions import file_of, function_name
from visado.versions import PACKAGE

_importer = Importer()
_importing = threading.RLock()
_turns: defaultdict[Path, threading.RLock] = defaultdict(threading.RLock)


def forget_code() -> None:
    """A new run imports everything again, with whatever that reads."""
    with _importing:
        _importer.forget()


def source_files(function: Path) -> list[Path]:
    """Its file, then the modules beside it that it imports."""
    file = file_of(function)
    return list(dict.fromkeys([file, *modules_beside(file).values()]))


def source_hash(function: Path) -> str:
    """The SHA-256 of its file or, where that imports others, of their hashes in a row."""
    hashes = [hashlib.sha256(file.read_bytes()).hexdigest() for file in source_files(function)]
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def call(function: Path, key: str, *arguments: object) -> Any:
    """One call at a time: a CLAHE object that threads share, for one, gives wrong pixels."""
    found = find(function, key)
    with _turns[function], blamed_on(key):
        return found(*arguments)


@contextmanager
def blamed_on(key: str, kind: type[ModelError] = ModelError) -> Iterator[None]:
    """The terminal gets the user's own traceback. The report gets neither it nor the message."""
    try:
        yield
    except VisadoError:
        raise
    except (Exception, SystemExit) as error:
        trace = traceback.TracebackException.from_exception(error)
        trace.stack[:] = [
            frame for frame in trace.stack if not frame.filename.startswith((str(PACKAGE), "<frozen"))
            if not frame.filename.endswith("contextlib.py")
        ]  # fmt: skip
        public = f"The code under `{key}` raised {type(error).__name__}."
        raise kind(f"{public}\n{''.join(trace.format()).rstrip()}", public) from None


def as_numbers(value: object, key: str) -> np.ndarray:
    """What a function returned, as an array. None, above all, must not read as an empty list."""
    with blamed_on(key):
        array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise refusal(f"`{key}` must return numbers, but it returned {type(value).__name__}.")
    return array


def find(function: Path, key: str) -> Callable[..., Any]:
    file, name = file_of(function), function_name(function)
    if name is None:
        raise refusal(f"`{key}` names no function: an archived plan cannot be run.")
    with _importing, blamed_on(key, NotLoaded):
        members = vars(_importer.load(file))
    if not callable(found := members.get(name)):
        known = [each for each, value in members.items() if callable(value) and not each.startswith("_")]
        raise NotLoaded(
            f"`{key}`: {file}: {unknown('function', name, known)}",
            public=f"`{key}` names a function that its file does not have.",
        )
    return found  # type: ignore[no-any-return]
