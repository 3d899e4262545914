"""Where an image lands in a model's input, and the way back."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from visado.errors import refusal
from visado.plan.model_spec import Preprocess

Region = tuple[float, float, float, float]  # x1, y1, x2, y2 in the original image. It may reach outside.

PIXELS_AT_ONCE = 2**20
UNKNOWN_REGION = (
    "`preprocess.function` changes the image's size, so what the model finds cannot be put back on the "
    "original. Make it return `image, (x1, y1, x2, y2)`: the part of the original that the image shows."
)


@dataclass(frozen=True)
class Placement:
    """An image's scaled size, and where its corner lands in the input (negative when cropped)."""

    width: int
    height: int
    left: int = 0
    top: int = 0


class Framing(NamedTuple):
    """How one image was shown to a model: `region` of it was scaled and put at `placement`."""

    input_size: tuple[int, int]  # Height and width.
    original_size: tuple[int, int]  # Width and height.
    placement: Placement
    region: Region | None  # None where the user's function does not tell.

    def to_original(self, corners: np.ndarray) -> np.ndarray:
        """Boxes in input pixels as boxes in the original image, cut at the edges of what was shown."""
        at, (origin, scale) = self.placement, self._origin_and_scale()
        boxes = (corners - (at.left, at.top) * 2) * np.tile(scale, 2) + np.tile(origin, 2)
        boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2])  # A negative area would slip under `min_area`.
        shown = np.clip(np.array(self.region), 0, self.original_size * 2)
        return boxes.clip(np.tile(shown[:2], 2), np.tile(shown[2:], 2))

    def to_input(self, corners: np.ndarray) -> np.ndarray:
        at, (origin, scale) = self.placement, self._origin_and_scale()
        return (corners - np.tile(origin, 2)) / np.tile(scale, 2) + (at.left, at.top) * 2

    def mask_to_original(self, mask: np.ndarray, unseen: int) -> np.ndarray:
        """A map of the whole input, at any resolution, on the original's pixels, by the nearest cell."""
        (rows, seen_rows), (columns, seen_columns) = self._cells(mask.shape)
        original = mask[rows.astype(int)][:, columns.astype(int)]
        original[~seen_rows] = original[:, ~seen_columns] = unseen
        return original

    def scores_to_original(self, scores: np.ndarray, unseen: float) -> np.ndarray:
        """Likewise for a map of float32, bilinearly between the cells' centres."""
        (rows, seen_rows), (columns, seen_columns) = self._cells(scores.shape)
        original = _between_rows(np.ascontiguousarray(_between_rows(scores.T, columns - 0.5).T), rows - 0.5)
        original[~seen_rows] = original[:, ~seen_columns] = unseen
        return original

    def highest_to_original(self, planes: np.ndarray, unseen: int) -> np.ndarray:
        """Which of these maps `scores_to_original` makes highest at each pixel. The first wins a tie.

        A map that wins at the four cells around a pixel wins between them, so few pixels need scores.
        """
        (rows, seen_rows), (columns, seen_columns) = self._cells(planes.shape[1:])
        top, left = (rows - 0.5).astype(int), (columns - 0.5).astype(int)
        down, across = (rows - 0.5 - top).astype(np.float32), (columns - 0.5 - left).astype(np.float32)
        height, width = planes.shape[1:]
        cells = np.pad(_highest(planes, unseen), (0, 1), "edge")
        is_clear = (cells[:-1] == cells[1:])[:, 1:] & (cells[:-1] == cells[1:])[:, :-1]
        is_clear &= cells[:-1, :-1] == cells[:-1, 1:]
        original = np.where(is_clear, cells[:-1, :-1], unseen).take(left, axis=1).take(top, axis=0)
        flat = [plane.ravel() for plane in planes]
        for start in range(0, original.size, PIXELS_AT_ONCE):
            some = start + np.flatnonzero(original.ravel()[start : start + PIXELS_AT_ONCE] == unseen)
            y, x = np.divmod(some, original.shape[1])
            above, below = top[y] * width, np.minimum(top[y] + 1, height - 1) * width
            sides, shares = (left[x], np.minimum(left[x] + 1, width - 1)), (across[x], down[y])
            corners = np.array([[row + side for row in (above, below)] for side in sides])
            mixed = (_mixed(plane[corners[0]], plane[corners[1]], shares[0]) for plane in flat)
            scores = (_mixed(upper, lower, shares[1]) for upper, lower in mixed)
            original.ravel()[some] = _highest(scores, unseen)
        original[~seen_rows] = original[:, ~seen_columns] = unseen
        return original

    def _cells(self, shape: tuple[int, ...]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For the original's rows, then its columns: where each lies in a map, and whether it was shown.

        None lies past the centre of the last cell that shows the image, so padding never bleeds in.
        """
        at, (origin, scale) = self.placement, self._origin_and_scale()
        for axis, start, length in [(1, at.top, at.height), (0, at.left, at.width)]:
            side, count = self.input_size[1 - axis], shape[1 - axis]
            centres = (np.arange(self.original_size[axis]) + 0.5 - origin[axis]) / scale[axis] + start
            first, last = max(start, 0), min(start + length, side)
            inside = first * count // side + 0.5, -(-last * count // side) - 0.5
            yield (centres * count / side).clip(*inside), (centres >= first) & (centres < last)

    def _origin_and_scale(self) -> tuple[np.ndarray, np.ndarray]:
        if self.region is None:
            raise refusal(UNKNOWN_REGION)
        first, last = np.reshape(self.region, (2, 2))
        return first, (last - first) / (self.placement.width, self.placement.height)


def _between_rows(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    before = places.astype(int)
    found = np.diff(values, axis=0, append=values[-1:])[before]
    found *= (places - before).astype(np.float32)[:, None]
    found += values[before]
    return found


def _mixed(first: np.ndarray, second: np.ndarray, share: np.ndarray) -> np.ndarray:
    return (second - first) * share + first


def _highest(planes: Iterable[np.ndarray], most: int) -> np.ndarray:
    """Like `argmax`, which is slow along a short first axis."""
    rest = iter(planes)
    best = next(rest).copy()
    winner = np.zeros(best.shape, np.min_scalar_type(most))
    for at, scores in enumerate(rest, 1):
        np.copyto(winner, at, where=scores > best)
        np.maximum(best, scores, out=best)
    return winner


def frame(preprocess: Preprocess, input_size: tuple[int, int], image_size: tuple[int, int]) -> Framing:
    """Of a whole image. `input_size` is height and width, as tensors have it; the image's is the reverse."""
    at = place(preprocess, input_size, image_size)
    fitted = (at.height, at.width) if preprocess.resize == "short-side" else input_size
    return Framing(fitted, image_size, at, (0, 0, *image_size))


def place(preprocess: Preprocess, input_size: tuple[int, int], image_size: tuple[int, int]) -> Placement:
    rows, columns = input_size
    width, height = map(int, image_size)
    if preprocess.resize == "stretch":
        return Placement(columns, rows)
    if preprocess.resize == "short-side":
        return _by_short_side(min(input_size), max(input_size), width, height)
    if preprocess.resize == "letterbox":
        ratio = min(columns / width, rows / height)
        if preprocess.align == "top-left":  # Sizes round down, as in YOLOX.
            return Placement(max(int(width * ratio), 1), max(int(height * ratio), 1))
        width, height = max(round(width * ratio), 1), max(round(height * ratio), 1)
        return Placement(width, height, (columns - width) // 2, (rows - height) // 2)
    # Sizes round down and offsets to even, as in torchvision and timm.
    least_height, least_width = (int(side / preprocess.crop_fraction + 1e-6) for side in input_size)
    if preprocess.resize == "squash":
        width, height = least_width, least_height
    elif least_width * height >= least_height * width:
        width, height = least_width, least_width * height // width
    else:
        width, height = least_height * width // height, least_height
    return Placement(width, height, -round((width - columns) / 2), -round((height - rows) / 2))


def _by_short_side(shortest: int, longest: int, width: int, height: int) -> Placement:
    """Rounded as transformers rounds it for DETR."""
    short, long = sorted((width, height))
    exact = longest * short / long if long / short * shortest > longest else shortest
    if round(exact) != short:
        short, long = max(round(exact), 1), int(exact * long / short)
    return Placement(short, long) if width < height else Placement(long, short)
