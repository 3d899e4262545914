"""The kinds of TIFF that libvips refuses or misreads, and what Pillow needs in order to read them."""

import io
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from visado.errors import DataError
from visado.images.orientations import upright

_WIDTH, _HEIGHT, BITS, _COMPRESSION, COLOURS = 256, 257, 258, 259, 262
_ORIENTATION, _SAMPLES, _STRIP_ROWS, _PLANAR, _PREDICTOR = 274, 277, 278, 284, 317
_TILE_WIDTH, _TILE_HEIGHT, _NUMBER_KIND = 322, 323, 339
_PIECES = (273, 279, 324, 325)  # where each strip or tile is, and how long
_AS_THEY_ARE = (_WIDTH, _HEIGHT, _COMPRESSION, _STRIP_ROWS, _PREDICTOR, _TILE_WIDTH, _TILE_HEIGHT)
_WANTED = (*_AS_THEY_ARE, *_PIECES, BITS, COLOURS, _ORIENTATION, _SAMPLES, _PLANAR, _NUMBER_KIND)

_WHITE_IS_ZERO, _GREY, _RGB, _CMYK, YCBCR = 0, 1, 2, 5, 6
_COLOUR_SAMPLES = {_WHITE_IS_ZERO: 1, _GREY: 1, _RGB: 3, _CMYK: 4}
_JPEG, _LZMA, _ZSTD = 7, 34925, 50000
_NOT_READ = {33003: "JPEG 2000", 33005: "JPEG 2000", 34712: "JPEG 2000", 34887: "LERC", 50002: "JPEG XL"}

Tags = dict[int, Any]


def tags_of(data: bytes) -> Tags:
    """Those of the first picture. What is wrong with a damaged file is left to the decoder."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    header = b"II+\0" + data[4:16] if b"+" in data[2:4] else data[:8]  # Pillow knows one mark of BigTIFF
    try:
        tags, file = ImageFileDirectory_v2(header, prefix=data[:2]), io.BytesIO(data)
        file.seek(tags.next)
        tags.load(file)
        return {tag: tags[tag] for tag in _WANTED if tag in tags}
    except (OSError, SyntaxError, ValueError, OverflowError, struct.error, Warning):
        return {}


def needs_pillow(tags: Tags) -> bool:
    compression = tags.get(_COMPRESSION)
    if compression in _NOT_READ:
        raise DataError(f"TIFF compressed as {_NOT_READ[compression]} is not read: save it with Deflate")
    is_tiled_planar = tags.get(_PLANAR) == 2 and _TILE_WIDTH in tags
    would_pass_for_rgb = tags.get(COLOURS) == YCBCR and compression != _JPEG
    return compression in (_LZMA, _ZSTD) or is_tiled_planar or would_pass_for_rgb


def deep_samples(
    data: bytes, tags: Tags, read: Callable[[bytes], np.ndarray], rules: list[str]
) -> np.ndarray:
    """Pillow cuts colour to 8 bits, but keeps the depth of grey. So it is shown the samples as grey."""
    count, colours = tags.get(_SAMPLES, 1), _COLOUR_SAMPLES.get(tags[COLOURS], 0)
    if not colours or count - colours not in (0, 1):
        raise DataError(f"{count} deep channels of TIFF colour kind {tags[COLOURS]}: save it as RGB or grey")
    if tags.get(_NUMBER_KIND, (1,))[0] == 2 or tags[BITS][0] not in (16, 32):
        raise DataError("its pixels have no known white level: save it with 8 or 16 bits, unsigned")
    starts, sizes = (tags[tag] for tag in _PIECES if tag in tags)
    if np.add(starts, sizes).max() > len(data):
        raise ValueError("cut short, which the new directory would hide")
    grey = {tag: tags[tag] for tag in _AS_THEY_ARE if tag in tags}
    grey |= {BITS: tags[BITS][0], COLOURS: _GREY, _NUMBER_KIND: tags.get(_NUMBER_KIND, (1,))[0]}
    pieces = {tag: tags[tag] for tag in _PIECES if tag in tags}
    if tags.get(_PLANAR) == 2 or count == 1:
        planes = (
            {tag: np.split(np.array(own), count)[at] for tag, own in pieces.items()} for at in range(colours)
        )
        samples = np.dstack([read(_retagged(data, grey | plane)) for plane in planes])
    else:
        samples = _interleaved(data, grey | pieces, count, read)[..., :colours]
    if count > colours:
        rules.append("alpha dropped")
    if tags[COLOURS] == _WHITE_IS_ZERO:
        samples = 1 - samples if samples.dtype.kind == "f" else ~samples
    return upright(samples, tags.get(_ORIENTATION, 1))


def _interleaved(data: bytes, grey: Tags, count: int, read: Callable[[bytes], np.ndarray]) -> np.ndarray:
    """As grey, it is `count` times as wide, so libtiff would add each difference to the wrong neighbour."""
    if (predictor := grey.get(_PREDICTOR, 1)) > 2:
        raise DataError(
            "floating-point colour with a predictor is not read in this storage: save it with Deflate"
        )
    wide = {tag: grey[tag] * count for tag in (_WIDTH, _TILE_WIDTH) if tag in grey}
    samples = read(_retagged(data, grey | wide | {_PREDICTOR: 1})).reshape(grey[_HEIGHT], grey[_WIDTH], count)
    if predictor == 2:
        step, words = grey.get(_TILE_WIDTH) or grey[_WIDTH], samples.view(f"u{samples.itemsize}")
        for tile in np.split(words, range(step, grey[_WIDTH], step), axis=1):
            tile.cumsum(axis=1, dtype=tile.dtype, out=tile)
    return samples


def _retagged(data: bytes, tags: Tags) -> bytes:
    """The same file, with a new directory at its end in place of its own."""
    order, start = "<" if data.startswith(b"II") else ">", len(data) + len(data) % 2
    entries, lists = [], b""
    for tag, own in sorted(tags.items()):
        values = np.array(own, f"{order}u4", ndmin=1)
        place = start + 6 + 12 * len(tags) + len(lists)
        entries.append(
            struct.pack(f"{order}HHII", tag, 4, len(values), values[0] if len(values) == 1 else place)
        )
        lists += values.tobytes()
    header, count = data[:2] + struct.pack(f"{order}HI", 42, start), struct.pack(f"{order}H", len(tags))
    return b"".join([header, data[8:], bytes(len(data) % 2), count, *entries, bytes(4), lists])
