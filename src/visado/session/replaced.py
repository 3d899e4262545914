"""Whether the images on disk are still those that a run has judged."""

from pathlib import Path

from visado.digests import digest_of_file, is_as_met
from visado.evidence.store import Store
from visado.inference.passes import UNSEEN

COARSEST_CLOCK_SECONDS = 2  # That of FAT.


def replaced_image(store: Store, since: float) -> Path | None:
    """Only a file that was touched or swapped during the run is read again."""
    for dataset, digests in store.known_digests.items():
        for path, digest in zip(store.listed(dataset).paths or (), digests, strict=True):
            if digest != UNSEEN and _differs(path, digest, since - COARSEST_CLOCK_SECONDS):
                return path
    return None


def _differs(path: Path, digest: str, since: float) -> bool:
    try:
        status = path.stat()
        if is_as_met(path, status) and max(status.st_mtime, status.st_ctime) < since:
            return False
        return not path.is_file() or digest_of_file(path) != digest
    except OSError:
        return True
