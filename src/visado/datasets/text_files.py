"""Opens a dataset's file as text, within a limit on its size."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from visado.errors import DataError

SAVE_AS = 'Save it as UTF-8 (in Excel: Save As, "CSV UTF-8").'


def check_size(path: Path, size: int, limit_mb: int) -> None:
    if size > limit_mb * 10**6:
        raise DataError(f"{path} holds {size / 10**6:,.0f} MB; the limit is {limit_mb:,} MB. Split it.")


@contextmanager
def open_text(path: Path, limit_mb: int) -> Iterator[TextIO]:
    try:
        check_size(path, path.stat().st_size, limit_mb)
        with path.open(encoding="utf-8-sig") as text:
            yield text
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. {SAVE_AS}") from None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None
