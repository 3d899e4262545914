"""The page shows the user's own image files. A picture is made only where a browser could not show it."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from visado.errors import VisadoError
from visado.evidence.runner import Runner
from visado.evidence.store import ImageRules
from visado.images.decoding import is_16_bit
from visado.images.reduced import thumbnail, to_jpeg
from visado.inference.jobs import perturbed
from visado.inference.passes import Source
from visado.tasks.tallier import Packed

BROWSER_FORMATS = {"jpeg", "png", "webp", "bmp"}
BROWSER_RULES = {"grey made RGB", "palette made RGB", "read by content, against its extension"}
SIDE = 640
# By whether the gate is failing: a passing run should not wait for pictures.
MOST_DECODED = {True: 1000, False: 24}
MOST_PAINTED = {True: 200, False: 12}  # Each may also take a run of the model.


class Painter:
    """Reduced images as a source saw them, with any result that is itself a picture, such as a mask."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._talliers = {name: runner.tallier(name) for name in runner.store.known_cases}
        self._results: dict[Source, Callable[[int, np.ndarray], Packed]] = {}

    def paints(self, dataset: str) -> bool:
        return self._talliers[dataset] is not None

    def pixels(self, source: Source, case: int) -> np.ndarray:
        runner = self._runner
        pixels, digests = next(runner.pixels(source.dataset, [case])), runner.store.digests(source.dataset)
        if source.perturbation is None or digests is None:
            return pixels
        return perturbed(pixels, source.perturbation, runner.plan.visado.seed, digests[case])

    def paint(self, small: np.ndarray, source: Source, case: int, pixels: np.ndarray) -> str:
        """What the colours mean, if there was anything to paint."""
        if (tallier := self._talliers[source.dataset]) is None:
            return ""
        if source not in self._results:
            self._results[source] = self._runner.results_again(source, tallier)
        return tallier.draw(small, case, self._results[source](case, pixels), source.perturbation is None)


class Gallery:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._painter = runner, Painter(runner)
        self._known: dict[tuple[Source, int], int] = {}
        self._made: Counter[bool] = Counter()
        self.table: list[dict[str, object]] = []

    def of(self, source: Source, case: int, size: list[int] | None, is_failing: bool) -> int:
        """The place in `table` of the image as this source saw it."""
        reference = source.reference if self._painter.paints(source.dataset) else None
        if (key := (Source(source.dataset, reference, source.perturbation), case)) not in self._known:
            self._known[key] = len(self.table)
            self.table.append(self._entry(*key, size, is_failing))
        return self._known[key]

    def _entry(
        self, source: Source, case: int, size: list[int] | None, is_failing: bool
    ) -> dict[str, object]:
        paths, paints = self._runner.cases(source.dataset).paths, self._painter.paints(source.dataset)
        entry: dict[str, object] = {} if paths is None else {"file": paths[case].absolute().as_uri()}
        if (
            paths
            and source.perturbation is None
            and self._is_shown_as_decoded(source.dataset, case, paths[case])
        ):
            entry["shown"] = True
        if not paints and (paths is None or "shown" in entry):
            return entry
        if self._made[is_failing] >= (MOST_PAINTED if paints else MOST_DECODED)[is_failing]:
            return entry | {
                "lack": f"Only the worst errors have {'their masks drawn' if paints else 'a picture'}."
            }
        self._made[is_failing] += 1
        try:
            if paths is None:
                assert size is not None
                pixels = np.zeros((size[1], size[0], 3), np.uint8)
            else:
                pixels = self._painter.pixels(source, case)
            small = thumbnail(pixels, min(SIDE, max(pixels.shape[:2])))
            legend = self._painter.paint(small, source, case, pixels)
        except VisadoError as error:
            return entry | {"lack": f"The picture could not be made: {error}"}
        return entry | {"jpeg": to_jpeg(small), "size": pixels.shape[1::-1], "legend": legend}

    def _is_shown_as_decoded(self, dataset: str, case: int, path: Path) -> bool:
        format = self._runner.whole_pass(dataset).formats[case]
        is_plain = self._runner.store.observed(ImageRules, dataset).images.keys() <= BROWSER_RULES
        return format in BROWSER_FORMATS and (is_plain or _has_plain_header(path, format))


def _has_plain_header(path: Path, format: str) -> bool:
    """A browser blends alpha, scales 16 bits in its own way, and obeys EXIF for certain only in a JPEG."""
    from PIL import Image

    try:
        with path.open("rb") as file:
            if is_16_bit(file.read(32)):
                return False
            header = Image.open(file)
            is_moving = format != "jpeg" and getattr(header, "is_animated", False)
    except (OSError, VisadoError, Image.DecompressionBombError, Image.DecompressionBombWarning):
        return False
    is_turned = format != "jpeg" and "exif" in header.info
    is_opaque = header.mode in ("RGB", "L", "P", "1") and "transparency" not in header.info
    return is_opaque and not is_turned and not is_moving
