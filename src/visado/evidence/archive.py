"""evidence.zip: its files, and the manifest that covers them, the models and the images."""

import hashlib
import json
import tomllib
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, BinaryIO, Self

from pydantic import TypeAdapter, ValidationError

from visado.errors import VisadoError
from visado.evidence.migrations import plan_of_any_format
from visado.evidence.records import Evidence
from visado.exhibits.parts import Picture

ARCHIVE_FORMAT = 3
MANIFEST = "manifest.json"
MAX_UNPACKED_BYTES = 4_000_000_000
MAX_MEMBERS = 100_000

Pictures = Mapping[str, Sequence[Picture]]
PICTURES = TypeAdapter(dict[str, list[Picture]])


def write_archive(target: BinaryIO, files: Mapping[str, Iterable[bytes]], outside: dict[str, Any]) -> None:
    checksums = {}
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, pieces in files.items():
            digest = hashlib.sha256()
            is_large = name.endswith(".npy")  # Deflating floats takes long, and gains little.
            with archive.open(
                zipfile.ZipInfo(name) if is_large else name, "w", force_zip64=is_large
            ) as member:
                for piece in pieces:
                    digest.update(piece)
                    member.write(piece)
            checksums[name] = digest.hexdigest()
        archive.writestr(
            MANIFEST, json.dumps({"format": ARCHIVE_FORMAT, "files": checksums, **outside}, indent=1)
        )


class Archive:
    """An archive opened for reading. Nothing is ever unpacked to disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._zip = zipfile.ZipFile(path)
        except (OSError, zipfile.BadZipFile) as error:
            raise VisadoError(
                f"{path} is not an evidence archive ({error}); give reports/evidence.zip"
            ) from None
        self._members = [member for member in self._zip.infolist() if not member.is_dir()]
        if len(self._members) > MAX_MEMBERS or sum(m.file_size for m in self._members) > MAX_UNPACKED_BYTES:
            raise VisadoError(
                f"{path} unpacks to more than {MAX_UNPACKED_BYTES // 10**9} GB or {MAX_MEMBERS} files"
            )
        try:
            self.manifest = json.loads(self.read(MANIFEST))
            self.format, self._checksums = int(self.manifest["format"]), dict(self.manifest["files"])
        except (ValueError, KeyError, TypeError) as error:
            raise VisadoError(f"{path}: {MANIFEST} is damaged ({error!r})") from None
        if self.format > ARCHIVE_FORMAT:
            raise VisadoError(f"{path} has format {self.format}, from a later release; upgrade pytest-visado")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._zip.close()

    @property
    def names(self) -> list[str]:
        return [member.filename for member in self._members]

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        try:
            member = self._zip.getinfo(name)
        except KeyError:
            raise VisadoError(f"{self.path}: {name} is missing") from None
        try:
            with self._zip.open(member) as file:
                yield file
        except (zipfile.BadZipFile, zlib.error, RuntimeError, NotImplementedError, EOFError) as error:
            raise VisadoError(f"{self.path}: {name} cannot be unpacked ({error})") from None

    def checksum_faults(self) -> list[str]:
        names = self.names
        faults = [f"{name} is missing" for name in self._checksums.keys() - set(names)]
        if len(set(names)) < len(names):
            faults.append("two files in the archive have one name")
        for name in set(names) - {MANIFEST}:
            if name not in self._checksums:
                faults.append(f"{name} is not in the manifest")
            elif self._checksum(name) != self._checksums[name]:
                faults.append(f"{name} does not match its checksum in the manifest")
        return sorted(faults)

    def _checksum(self, name: str) -> str:
        with self.open(name) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]

    def evidence(self) -> Evidence:
        try:
            return Evidence.model_validate_json(self.read("verdict.json"))
        except ValidationError as error:
            fault = error.errors()[0]
            raise VisadoError(
                f"{self.path}: verdict.json is damaged at {fault['loc']}: {fault['msg']}"
            ) from None

    def plan(self) -> dict[str, Any]:
        try:
            return plan_of_any_format(tomllib.loads(self.read("plan.toml").decode()))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise VisadoError(f"{self.path}: plan.toml is damaged ({error})") from None

    def pictures(self) -> Pictures:
        return PICTURES.validate_json(self.read("pictures.json")) if "pictures.json" in self.names else {}
