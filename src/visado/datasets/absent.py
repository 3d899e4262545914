"""Which of a label table's images are there, when some are not."""

from pathlib import Path

from visado.datasets import listing
from visado.datasets.ids import Index
from visado.datasets.spelling import Vocabulary
from visado.errors import DataError
from visado.plan.dataset_spec import Dataset


def present_beside_missing(name: str, dataset: Dataset) -> list[Path]:
    """The listed files that exist. None at all if no image is missing, or the table is at fault."""
    if dataset.labels is None or dataset.images is None:
        return []
    try:
        table = listing.list_table(dataset.labels, dataset, (), Vocabulary(()))
        ids = table.without(listing.find_excluded(name, table, dataset.exclude)).ids
        files = listing.list_folder(dataset.images).ids
    except DataError:
        return []
    found = list(map(Index(files, root=dataset.images.absolute().name).find, ids))
    return [] if all(found) else [dataset.images / files[at[0]] for at in found if len(at) == 1]
