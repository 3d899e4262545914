"""Faults in what a user brought. They are shown as one message, without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

MOST_NAMED = 200  # Images in one message: enough to mend them all in one round.


class VisadoError(Exception):
    """The message is for the terminal and may name files. `public` is what a report may print."""

    public = "The run could not go on. The terminal gives the details."

    def __init__(self, message: str, public: str | None = None) -> None:
        super().__init__(message)
        if public is not None:
            self.public = public


class PlanError(VisadoError):
    public = "The plan is not valid. The terminal gives the details."


class DataError(VisadoError):
    public = "The data could not be read. The terminal names the files and rows."


class ModelError(VisadoError):
    public = "The model could not be run. The terminal gives the details."


class UndefinedError(Exception):
    """The data cannot support a figure. The message says why, and holds nothing private."""


def refusal(cause: str, kind: type[VisadoError] = ModelError) -> VisadoError:
    """A fault whose cause names no file, so the report may print it whole."""
    return kind(cause, public=cause)


@contextmanager
def about_file(path: object) -> Iterator[None]:
    """Puts the file's name before a fault of its content."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def naming_image(name: object, error: ModelError) -> ModelError:
    return ModelError(f"{error}\n  on {name}", error.public)


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is not a known `kind`, and suggest the nearest spelling."""
    by_folded = {choice.casefold(): choice for choice in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"unknown {kind} {name!r}; did you mean {by_folded[nearest[0]]!r}?"
    return f"unknown {kind} {name!r}; {choose_from(by_folded.values())}"


def choose_from(names: Iterable[str]) -> str:
    return f"choose from: {some(names, 30) or '(none is declared)'}"


def some(names: Iterable[object], limit: int = 10) -> str:
    """The first `limit` names, and how many more there are."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest
