"""Which images a dataset holds, from its label table or its folder, and their files."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from visado.datasets.files import IMAGE_SUFFIXES, is_supported, list_files, may_be_picture, split_suffix
from visado.datasets.ids import Index, id_key
from visado.datasets.sheets import Sheet, at_rows, naming
from visado.datasets.spelling import Vocabulary, trim
from visado.errors import MOST_NAMED, DataError, some
from visado.plan.data_yaml import read_split
from visado.plan.dataset_spec import Dataset

MAX_VALUE = 200  # Characters in a label, a group or a value to split by.

_ROUNDED = re.compile(r"\d([.,]\d+)?e\+\d\d", re.IGNORECASE)


@dataclass(frozen=True)
class Listing:
    """One entry per image, as it was typed."""

    source: Path
    ids: list[str]
    rows: list[int]
    labels: list[str] | None = None  # Where one column or the class folders hold them.
    groups: list[str] | None = None
    table: Sheet | None = None
    id_at: int = 0
    label_at: int | None = None
    group_at: int | None = None
    columns: dict[str, int] = field(default_factory=dict)  # Those that results are split by.
    id_header: str = ""  # Where the plan names no column, the header is only presumed.
    excluded: list[str] = field(default_factory=list)  # The ids that were left out, and their files.
    files: list[str] = field(default_factory=list)  # Paths within the folder; the ids where there is none.
    unlisted: list[str] = field(default_factory=list)  # The folder's other images, excluded ones apart.

    @property
    def is_table(self) -> bool:
        return self.table is not None

    @property
    def label_header(self) -> str:
        """Empty where the labels have no column, or the table no header."""
        if self.table is None or self.label_at is None or not self.table.header_line:
            return ""
        return self.table.header[self.label_at]

    def is_label_column(self, name: str) -> bool:
        return self.columns[name] == self.label_at

    def spare_columns(self) -> dict[int, str]:
        """The table's columns by position, but for those of the ids and the groups."""
        assert self.table is not None
        return {at: self.table.name(at) for at in self.table.used() if at not in (self.id_at, self.group_at)}

    def values(self, at: int) -> list[str]:
        """A column of the table, for these images."""
        assert self.table is not None
        codes, values = self.table.whole.texts[at]
        return [values[code] for code in codes[self.table.whole.lines.searchsorted(self.rows)].tolist()]

    def without(self, dropped: Collection[int]) -> Self:
        kept = sorted(set(range(len(self.ids))).difference(dropped))

        def of(values: list[str] | None) -> list[str] | None:
            return None if values is None else [values[at] for at in kept]

        return replace(
            self,
            ids=[self.ids[at] for at in kept],
            rows=[self.rows[at] for at in kept],
            labels=of(self.labels),
            groups=of(self.groups),
            excluded=[self.ids[at] for at in dropped],
        )

    def where(self, positions: Iterable[int]) -> str:
        if self.is_table:
            return at_rows(self.rows[at] for at in positions)
        return some(self.ids[at] for at in positions)

    def require(self, values: list[str], what: str, fix: str) -> None:
        if empty := [at for at, value in enumerate(values) if not value]:
            raise DataError(f"{self.source}, {self.where(empty)}: the {what} is empty. {fix}")


def list_table(path: Path, dataset: Dataset, columns: Sequence[str], known: Vocabulary) -> Listing:
    named = [name for name in (dataset.id, dataset.label, dataset.group, *columns) if name]
    table = Sheet(path, naming(named), known)
    id_at = table.column(dataset.id) if dataset.id else table.used()[0]
    if not dataset.id and table.counts_rows(id_at) and len(table.used()) > 2:
        raise DataError(
            f"{path}: the first column may be row numbers. Name the column of image ids with `id`."
        )
    label_at = _label_column(table, dataset, id_at)
    group_at = table.column(dataset.group) if dataset.group else None
    extra = {name: table.column(name) for name in columns}
    listing = Listing(
        source=path,
        ids=table.values(id_at),
        rows=table.whole.lines.tolist(),
        labels=None if label_at is None else table.values(label_at),
        groups=None if group_at is None else table.values(group_at),
        table=table,
        id_at=id_at,
        label_at=label_at,
        group_at=group_at,
        columns=extra,
        id_header=table.header[id_at] if table.header_line and not named else "",
    )
    listing.require(listing.ids, "id", "Fill it in, or delete the row.")
    for what, values in (("id", listing.ids), ("group", listing.groups or [])):
        if rounded := [at for at, value in enumerate(values) if "+" in value and _ROUNDED.fullmatch(value)]:
            raise DataError(
                f"{path}, {listing.where(rounded)}: the {what} {values[rounded[0]]} is a long number that a "
                "spreadsheet has rounded, so different ones now look alike. Import the column again, as text."
            )
    for values in filter(None, (listing.labels, listing.groups, *map(table.values, extra.values()))):
        if long := [at for at, value in enumerate(values) if len(value) > MAX_VALUE]:
            raise DataError(
                f"{path}, {listing.where(long)}: a value is past the limit of {MAX_VALUE} characters."
            )
    return listing


def _label_column(table: Sheet, dataset: Dataset, id_at: int) -> int | None:
    if dataset.label:
        if (label_at := table.column(dataset.label)) == id_at:
            raise DataError(
                f"{table.path}: {dataset.label!r} cannot be both id and label. Name the `id` column."
            )
        return label_at
    others = [at for at in table.used() if at != id_at]
    if len(others) == 1 and not (dataset.group and table.column(dataset.group) == others[0]):
        return others[0]
    return None


def list_folder(folder: Path) -> Listing:
    names = [name for name in list_files(folder) if may_be_picture(name)]
    return Listing(folder, names, list(range(1, len(names) + 1)))


def list_split(folder: Path, data: Path, split: str | None) -> Listing:
    """A split of a data.yaml may be only some of the folders or images in `folder`."""
    try:
        members = {path.relative_to(folder).as_posix() for path in read_split(data, split).members}
    except ValueError as error:
        raise DataError(str(error)) from None
    names = list_folder(folder).ids
    own = [x for x in names if x in members or any(up.as_posix() in members for up in Path(x).parents)]
    return Listing(folder, own, list(range(1, len(own) + 1)), unlisted=sorted(set(names).difference(own)))


def label_by_folder(listing: Listing) -> Listing:
    """Each image takes the name of its top sub-folder. A flat folder stays unlabelled."""
    loose = [at for at, name in enumerate(listing.ids) if "/" not in name]
    if len(loose) == len(listing.ids):
        return listing
    if loose:
        raise DataError(
            f"{listing.source}: these images are in no class folder: {listing.where(loose)}. "
            "Move them into one, or list them under `exclude`."
        )
    return replace(listing, labels=[name.partition("/")[0] for name in listing.ids])


def find_excluded(name: str, listing: Listing, exclude: dict[str, str]) -> dict[int, str]:
    """The position of every entry that `exclude` names, to the key that names it."""
    if not exclude:
        return {}
    index = Index(listing.ids)
    found = {key: index.find(key) for key in exclude}
    where = f"datasets.{name}.exclude"
    if absent := [key for key, positions in found.items() if not positions]:
        raise DataError(f"{where} names {some(absent, MOST_NAMED)}, which {listing.source} does not list.")
    for key, positions in found.items():
        if len(fitting := {id_key(listing.ids[at]) for at in positions}) > 1:
            raise DataError(f"{where}: {key!r} could be any of {some(sorted(fitting))}. Give the whole id.")
    return {at: key for key, positions in found.items() for at in positions}


def check_repeats(listing: Listing, keys: Sequence[object] | None = None) -> None:
    """Refuse entries with equal `keys`. By default, a repeated id: `a` is also `a.png`."""
    if keys is None:
        parts = [split_suffix(id_key(image)) for image in listing.ids]
        bare = {stem for stem, suffix in parts if not suffix}
        keys = [stem if stem in bare else stem + suffix for stem, suffix in parts]
    if len(set(keys)) == len(keys):
        return
    positions: dict[object, list[int]] = {}
    for at, key in enumerate(keys):
        positions.setdefault(key, []).append(at)
    repeats = [
        f"{listing.ids[same[0]]} ({listing.where(same)})" for same in positions.values() if len(same) > 1
    ]
    raise DataError(
        f"{listing.source} lists an image more than once: {some(repeats, 20)}. "
        "Keep one row of each, or name the right column with `id`."
    )


def check_header(id_header: str, images: Iterable[str], source: Path) -> None:
    """A label table with no header would lose its first row in silence, if that row's label is misspelled."""
    if id_header and Index([name for name in images if id_header in name]).find(id_header):
        raise DataError(
            f"The first row of the label table was taken for a header, but {id_header!r} is an image in "
            f"{source}. Check that row's label, or add a header row."
        )


def with_files(listing: Listing, folder: Path | None) -> Listing:
    if folder is None:
        return replace(listing, files=listing.ids)
    if not listing.is_table:
        _check_supported(folder, listing.ids)
        return replace(listing, files=listing.ids)
    names = list_folder(folder).ids
    files = _find_files(listing, folder, names)
    _check_supported(folder, files)
    others = sorted(set(names).difference(files))
    index = Index(others, root=folder.absolute().name)
    excluded = {others[at] for image in listing.excluded for at in index.find(image)}
    unlisted = [name for name in others if name not in excluded]
    return replace(listing, files=files, unlisted=unlisted, excluded=[*listing.excluded, *sorted(excluded)])


def _find_files(listing: Listing, folder: Path, names: list[str]) -> list[str]:
    """The file of each row of a table, among the `names` in `folder`."""
    index = Index(names, root=folder.absolute().name)
    check_header(listing.id_header, names, folder)
    files: list[str] = []
    missing: list[str] = []
    doubled: list[str] = []
    for at, image in enumerate(listing.ids):
        found = [names[position] for position in index.find(image)]
        if len(found) > 1:
            found = [name for name in found if is_supported(name)] or found
            found = [name for name in found if trim(name) == id_key(image)] or found
        if not found:
            missing.append(f"{image} (row {listing.rows[at]})")
        elif len(found) > 1 and len(doubled) == MOST_NAMED:
            break
        elif len(found) > 1:
            doubled.append(f"{image} (row {listing.rows[at]}: {some(found, 3)})")
        files += found[:1]
    faults = []
    if missing:
        sample = f"Its files have names like {names[0]}." if names else "It holds no image."
        faults.append(
            f"{folder} lacks {len(missing)} of the {len(listing.ids)} images in {listing.source}: "
            f"{some(missing, MOST_NAMED)}. {sample} Restore them, or list them under `exclude`."
        )
    if doubled:
        faults.append(
            f"{folder} has more than one file for {some(doubled, 20)} of {listing.source}. "
            "Keep one, or give the id its folder and extension."
        )
    if faults:
        raise DataError("\n".join(faults))
    check_repeats(listing, files)
    return files


def _check_supported(folder: Path, files: list[str]) -> None:
    if unsupported := [name for name in files if not is_supported(name)]:
        raise DataError(
            f"{folder} holds files of a kind that is not read: {some(unsupported, MOST_NAMED)}. "
            f"Convert or rename them ({' '.join(IMAGE_SUFFIXES)}), or list them under `exclude`."
        )
