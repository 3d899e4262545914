"""The reports folder. An older verdict never outlives a new run, and only visado's own files are touched."""

import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from visado.errors import VisadoError
from visado.session.ownership import ARCHIVE, RECORD, Written, aside, checksum

VERDICT = "verdict.json"
PARTIAL = ".visado-partial"
UNFINISHED = "The run did not finish."
NO_VERDICT = json.dumps({"format": 1, "verdict": "INCOMPLETE", "summary": UNFINISHED, "gates": []})
OTHER_FOLDER = "or choose another folder for the reports"

Content = str | Callable[[BinaryIO], None]


class Reports:
    """`inputs` are what the run reads. `lent` are the files that the user has told pytest to overwrite."""

    def __init__(self, path: Path, inputs: Iterable[Path] = (), lent: Iterable[Path] = ()) -> None:
        self.path = path
        self._inputs, self._lent = set(map(os.path.realpath, inputs)), set(map(os.path.realpath, lent))
        # Held for every change to the folder, so that two runs at once never mix their files.
        self._lock = FileLock(path / ".visado-lock", is_singleton=True)

    def retire(self) -> None:
        """Set the last run aside. A folder that holds nothing of visado's is left as it is."""
        with self._explaining(), self._lock_if_used():
            if any(self._matches(*entry) for entry in Written.of(self.path).current.items()):
                with self._lock:
                    self._clear()

    def require_room(self, names: Iterable[str]) -> None:
        """Refuse a folder where these files would replace what is not visado's, or what the run reads."""
        with self._explaining(), self._lock_if_used():
            own = [*self._owned(Written.of(self.path)), *([VERDICT] if self._says_unfinished() else [])]
            for name in [*own, *names]:
                self._require_unread(name)
                if name not in own and os.path.realpath(self.path / name) not in self._lent:
                    self._require_vacant(name)

    def begin(self, names: Iterable[str]) -> None:
        """Say INCOMPLETE until `publish` brings these files."""
        self.require_room(names)
        with self._explaining(), self._lock:
            self._clear()

    def publish(self, files: Mapping[str, Content], finished: bool) -> None:
        """All are written whole before the first takes its place. They appear in the order given."""
        with self._lock:
            self.require_room(files)
            record = self._clear()
            try:
                self._hide_private(files)
                with _staged({self.path / name: content for name, content in files.items()}) as partials:
                    record.current = {name: checksum(partials[self.path / name]) or "" for name in files}
                    self._save(record)
                record.finished = finished
                self._save(record)
            except BaseException:
                with suppress(OSError):
                    self.withdraw()
                raise

    def withdraw(self) -> None:
        """Remove what this run has published. It does not take the place of the previous run."""
        with self._lock:
            self._clear(keep_finished=False)

    def _lock_if_used(self) -> AbstractContextManager[object]:
        """Taking the lock makes a file, and a folder that is refused must not gain one."""
        return self._lock if (self.path / RECORD).exists() else nullcontext()

    def _clear(self, keep_finished: bool = True) -> Written:
        record = Written.of(self.path)
        owned = self._owned(record)
        if owned and record.finished and keep_finished:
            self._set_aside(record, owned)
            record.previous = record.current
        left = {name: record.current[name] for name in owned if self._is_input(name)}
        for name in owned:
            if name not in left:
                (self.path / name).unlink(missing_ok=True)
        for litter in (*self.path.glob(f".*{PARTIAL}"), *self.path.glob(f"*/.*{PARTIAL}")):
            litter.unlink()  # From a run that was killed.
        if not os.path.lexists(self.path / VERDICT):
            write_whole(self.path / VERDICT, NO_VERDICT)
        self._save(record := Written(left, record.previous, finished=False))
        return record

    def _set_aside(self, record: Written, names: list[str]) -> None:
        """It needs no room on the disk, and the next run can finish it if this one is killed."""
        found = {name: self._checksum(aside(name)) for name in record.previous | record.current}
        older, moved = (
            {name for name, digest in checksums.items() if found[name] == digest}
            for checksums in (record.previous, record.current)
        )
        try:
            for name in older | set(names):
                self._require_unread(aside(name))
                if name not in older | moved:
                    self._require_vacant(aside(name))
        except VisadoError as error:
            raise VisadoError(f"{error}. The verdict in {self.path} is that of an earlier run") from None
        for name in older - moved:
            (self.path / aside(name)).unlink()
        self._hide_private(names)
        for name in names:
            source, target = self.path / name, self.path / aside(name)
            target.parent.mkdir(parents=True, exist_ok=True)
            if self._is_input(name):
                target.write_bytes(source.read_bytes())
            else:
                source.replace(target)

    def _owned(self, record: Written) -> list[str]:
        """In the order of going: no page outlasts its verdict.json, and that never outlasts its archive."""
        owned = [name for name, digest in record.current.items() if self._matches(name, digest)]
        return sorted(owned, key=lambda name: (name == ARCHIVE, name == VERDICT))

    def _matches(self, name: str, digest: str) -> bool:
        return self._checksum(name) == digest

    def _checksum(self, name: str) -> str | None:
        path = self.path / name
        return checksum(path) if ".." not in Path(name).parts and path.is_relative_to(self.path) else None

    def _says_unfinished(self) -> bool:
        path = self.path / VERDICT
        return path.is_file() and path.read_bytes() == NO_VERDICT.encode()

    def _is_input(self, name: str) -> bool:
        return os.path.realpath(self.path / name) in self._inputs

    def _require_unread(self, name: str) -> None:
        if self._is_input(name):
            raise VisadoError(
                f"{self.path / name} is read by the plan or an option, and this run would overwrite it; "
                f"move it out of {self.path}, {OTHER_FOLDER}"
            )

    def _require_vacant(self, name: str) -> None:
        folders = (self.path / parent for parent in Path(name).parents[:-1])
        for path in (self.path / name, *(folder for folder in folders if not folder.is_dir())):
            if os.path.lexists(path):
                raise VisadoError(
                    f"{path} is in the way, and is not as visado wrote it; move it, {OTHER_FOLDER}"
                )

    def _hide_private(self, names: Collection[str]) -> None:
        """Written once and left, since it may come to guard the user's own files too."""
        ignore = self.path / "private/.gitignore"
        if any(name.startswith("private/") for name in names) and not os.path.lexists(ignore):
            write_whole(ignore, "*\n")

    def _save(self, record: Written) -> None:
        write_whole(self.path / RECORD, record.text())

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise VisadoError(
                f"cannot write to {self.path} ({error.strerror}), so trust no verdict there; "
                f"make it writable, {OTHER_FOLDER}"
            ) from None


def write_whole(path: Path, text: str) -> None:
    with _staged({path: text}):
        pass


@contextmanager
def _staged(files: Mapping[Path, Content]) -> Iterator[dict[Path, Path]]:
    """Writes each file beside its place. On the way out, each takes its place in one step."""
    partials = {path: path.with_name(f".{path.name}{PARTIAL}") for path in files}
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with partials[path].open("wb") as file:
                file.write(content.encode()) if isinstance(content, str) else content(file)
        yield partials
        for path, partial in partials.items():
            partial.replace(path)
    finally:
        for partial in partials.values():
            partial.unlink(missing_ok=True)
