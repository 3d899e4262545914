"""Which of a list of names an id stands for."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from visado.datasets.files import split_suffix
from visado.datasets.spelling import trim
from visado.errors import DataError, some

_Entries = dict[str, list[tuple[str, int]]]  # A path without its suffix, to each suffix and position.


def id_key(name: str) -> str:
    """An id as it is compared: trimmed, with forward slashes."""
    name = trim(name).replace("\\", "/")
    return re.sub(r"^(\.?/)+|(?<=/)(\.?/)+", "", name) if "/" in name else name


class Index:
    """Names, found with or without extension and leading folders. The closest kind of match wins.

    With `root`, the names lie in a folder so called, and an id from another folder matches none of them.
    """

    def __init__(self, names: Sequence[str], root: str | None = None) -> None:
        self.names = names
        self._root = None if root is None else trim(root).casefold()
        self._parts = [split_suffix(id_key(name)) for name in names]
        self._tables: dict[tuple[bool, bool], _Entries] = {}

    def find(self, name: str) -> list[int]:
        key = id_key(name)
        for folded in (False, True):
            wanted = key.casefold() if folded else key
            if found := self._get(wanted, folded, tails=False):
                return found
            for parent, tail in _tails(wanted):
                if self._root in (None, parent.casefold()) and (
                    found := self._get(tail, folded, tails=False)
                ):
                    return found
            if found := self._get(wanted, folded, tails=True):
                return found
        return []

    def _get(self, key: str, folded: bool, tails: bool) -> list[int]:
        if (folded, tails) not in self._tables:
            self._tables[folded, tails] = self._build(folded, tails)
        table = self._tables[folded, tails]
        stem, suffix = split_suffix(key)
        found = [at for other, at in table.get(stem, ()) if other == suffix or not (other and suffix)]
        return found or [at for _, at in table.get(key, ())]  # a.jpg names a.jpg.png too.

    def _build(self, folded: bool, tails: bool) -> _Entries:
        table: _Entries = {}
        for at, (stem, suffix) in enumerate(self._parts):
            stem = stem.casefold() if folded else stem
            for key in [tail for _, tail in _tails(stem)] if tails else [stem]:
                table.setdefault(key, []).append((suffix, at))
        return table


def _tails(path: str) -> Iterator[tuple[str, str]]:
    """Each folder of a path, with what follows it."""
    while "/" in path:
        parent, _, path = path.partition("/")
        yield parent, path


def assign(
    source: Path,
    names: Sequence[str],
    ids: Sequence[str],
    excluded: Sequence[str] = (),
    root: str | None = None,
) -> list[int]:
    """The position in `ids` of the image that each of a source's `names` means, or -1 for none."""
    index = Index([*ids, *excluded], root)
    claims: dict[int, str] = {}
    positions = []
    for name in names:
        found = index.find(name)
        if len(found) > 1 and found[0] < len(ids):
            fitting = some(index.names[at] for at in found)
            raise DataError(f"{source}: {name!r} could be any of {fitting}. Give its folder and extension.")
        at = found[0] if found and found[0] < len(ids) else -1
        if at >= 0 and claims.setdefault(at, name) != name and id_key(claims[at]) != id_key(name):
            raise DataError(
                f"{source}: both {claims[at]!r} and {name!r} fit the image {ids[at]!r}. Name it one way."
            )
        positions.append(at)
    return positions
