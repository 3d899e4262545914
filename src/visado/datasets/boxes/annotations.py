"""What every format of boxes is read into, and which image each entry is about."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from visado.datasets.ids import Index, assign, id_key
from visado.datasets.listing import Listing
from visado.errors import MOST_NAMED, DataError, some

MAX_FILE_MB = 20  # For a file about one image.

# Such a folder says what kind of file it holds, not which images.
_PLAIN_FOLDERS = frozenset({"images", "jpegimages", "labels", "annotations"})


class Box(NamedTuple):
    case: int
    name: str  # Its class, as the dataset calls it.
    corners: Sequence[float]
    where: str  # The file and the record, for messages.
    crowd: bool = False


@dataclass(frozen=True)
class Annotations:
    boxes: Iterable[Box]
    relative: bool = False
    sizes: dict[int, tuple[float, float]] = field(default_factory=dict)  # Whole once `boxes` are read.
    coco_images: dict[str, int] | None = None  # By id: the case, or -1.
    coco_classes: dict[str, str] | None = None


class ImagesToBox:
    """A dataset's images, as a source of boxes must account for them."""

    def __init__(self, listing: Listing, folder: Path | None) -> None:
        self.files, self._others = listing.files, [*listing.excluded, *listing.unlisted]
        self._names = (
            [] if folder is None else [folder.absolute().name, *_telling(folder.absolute().parts)[-1:]]
        )
        self.unused = 0

    def match(self, source: Path, names: Sequence[str], fix: str, whole: bool = False) -> list[int]:
        """The case of each entry, or -1. `fix` says how to declare an image without boxes.

        An image needs no entry, unless the source is `whole` or has entries that could be meant for it.
        """
        cases, known = self._assign(source, names)
        orphans = [name for name, is_known in zip(names, known, strict=True) if not is_known]
        bare = [self.files[at] for at in sorted(set(range(len(self.files))).difference(cases))]
        if bare and (orphans or whole or len(bare) == len(self.files)):
            strays = f", and has {len(orphans)} for no image: {some(orphans, 20)}" if orphans else ""
            raise DataError(
                f"{source} has no entry for {len(bare)} of the {len(self.files)} images "
                f"({some(bare, MOST_NAMED if whole else 20)}){strays}.\nAn entry must have its image's name, "
                f"and no other folder. Correct the names, or name the boxes of this split alone. "
                f"For an image that has no box, {fix}."
            )
        self.unused = cases.count(-1)
        return cases

    def _assign(self, source: Path, names: Sequence[str]) -> tuple[list[int], list[bool]]:
        """Also whether each names any image, in the dataset or not."""
        root = self._names[0] if self._names else None
        cases = assign(source, names, self.files, self._others, root)
        others = Index(self._others, root)
        known = [case >= 0 or bool(others.find(name)) for name, case in zip(names, cases, strict=True)]
        if all(known):
            return cases, known
        root = self._names[-1] if self._names else None
        short, files, rest = (list(map(_shortened, each)) for each in (names, self.files, self._others))
        others, taken = Index(rest, root), set(cases)
        left = [at for at, is_known in enumerate(known) if not is_known]
        for at, case in zip(left, assign(source, [short[at] for at in left], files, rest, root), strict=True):
            cases[at] = -1 if case in taken else case
            known[at] = cases[at] >= 0 or bool(others.find(short[at]))
        return cases, known


def _telling(folders: Sequence[str]) -> list[str]:
    return [folder for folder in folders if folder.casefold() not in _PLAIN_FOLDERS]


def _shortened(name: str) -> str:
    *folders, file = id_key(name).split("/")
    return "/".join([*_telling(folders), file])
