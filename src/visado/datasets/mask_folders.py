"""A folder of masks named like the images: which file is whose."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from visado.datasets.cases import Cases, TrueMasks
from visado.datasets.files import digest_of, list_files, may_be_picture, split_suffix
from visado.datasets.ids import Index, id_key
from visado.datasets.listing import Listing
from visado.datasets.spelling import Vocabulary
from visado.errors import MOST_NAMED, DataError, some
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import NOT_SUPPORTED

OUTLINES = (".json", ".txt", ".xml")


def with_masks(name: str, dataset: Dataset, listing: Listing, cases: Cases) -> Cases:
    """An ungradable image needs no mask."""
    cases = replace(cases, ungradable=_ungradable(dataset, listing))
    if dataset.masks is None:
        return cases
    suffix = dataset.mask_suffix or ""
    hint = "If their names add an ending such as _mask, give it as `mask_suffix`."
    paths, spare = find_masks(dataset.masks, listing.files, ~cases.ungradable, listing.excluded, suffix, hint)
    if spare and not listing.is_table:
        raise DataError(
            f"datasets.{name}: {len(spare)} masks in {dataset.masks} have no image: "
            f"{some(spare, MOST_NAMED)}. Restore the images, or list the ids to judge in a `labels` table."
        )
    cases.note("masks in the folder that the dataset does not list", len(spare))
    return replace(cases, masks=TrueMasks([digest_of(path) if path else "" for path in paths], paths))


def find_masks(
    folder: Path, images: Sequence[str], needed: np.ndarray, excluded: Sequence[str], suffix: str, hint: str
) -> tuple[list[Path | None], list[str]]:
    """The file of each needed image, whatever its extension, and the files of no image."""
    files = list_files(folder) if folder.is_dir() else []
    names = [file for file in files if may_be_picture(file)]
    if not names and (folder.is_file() or any(file.lower().endswith(OUTLINES) for file in files)):
        raise DataError(
            f"{folder} is no folder of masks, with one image of class indexes for each image. {NOT_SUPPORTED}"
        )
    index = Index([stem.removesuffix(suffix) + end for stem, end in map(split_suffix, names)])
    stems = (split_suffix(id_key(image))[0] for image in (*images, *excluded))
    found = [index.find(stem.removesuffix(suffix)) for stem in stems]  # The masks may be what lists them.
    wanted = np.flatnonzero(needed).tolist()
    if missing := [images[at] for at in wanted if not found[at]]:
        sample = f"Its files have names like {names[0]}." if names else "It holds no image."
        raise DataError(
            f"{folder} has no mask for {len(missing)} of the {len(images)} images: "
            f"{some(missing, MOST_NAMED)}. {sample} An image with nothing to mark needs an empty mask. "
            f"{hint}".strip()
        )
    if doubled := [at for at in wanted if len(found[at]) > 1]:
        raise DataError(
            f"{folder} has several masks for {images[doubled[0]]}: "
            f"{some(names[at] for at in found[doubled[0]])}. "
            "Instance masks and a file for each class are not supported. "
            "Merge them into one of class indexes."
        )
    claims = Counter(found[at][0] for at in wanted)
    if sharing := [images[at] for at in wanted if claims[found[at][0]] > 1]:
        raise DataError(
            f"{folder} has one mask for several images: {some(sharing)}. Give it the images' sub-folders."
        )
    spare = sorted(set(range(len(names))).difference(*found))
    paths = [
        folder / names[own[0]] if is_needed else None for own, is_needed in zip(found, needed, strict=False)
    ]
    return paths, [names[at] for at in spare]


def _ungradable(dataset: Dataset, listing: Listing) -> np.ndarray:
    if not dataset.ungradable:
        return np.zeros(len(listing.ids), bool)
    if listing.labels is None:
        raise DataError(f"{listing.source}: `ungradable` needs a `labels` table, and its `label` column.")
    known = Vocabulary(dataset.ungradable)
    return np.array([known.find(label) is not None for label in listing.labels])
