"""JPEG files that draw a warning from libjpeg although every pixel is there.

libjpeg tells only its first warning, so a harmless one could hide lost data. The quirks are therefore
taken out, and what remains must decode without any warning.
"""

import re
from collections.abc import Callable

import numpy as np

_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # those that start a segment with a length
_SEQUENTIAL, _JFIF, _COLOUR_PROFILE, _SCAN = (0xC0, 0xC1), 0xE0, b"ICC_PROFILE\0", 0xDA
_END = b"\xff\xd9"
_LOSS = re.compile("premature end of data segment|bad Huffman|bad arithmetic|of RST|before marker 0xd[0-7]")


def with_plain_header(data: bytes) -> bytes:
    """Without stray bytes between segments, and with standard values in fields that change no pixel."""
    parts, at, is_sequential = [data[:2]], 2, False
    while marker := _MARKER.search(data, at):
        start = marker.start()
        at = start + 2 + max(2, int.from_bytes(data[start + 2 : start + 4]))
        segment, kind = bytearray(data[start:at]), data[start + 1]
        is_sequential |= kind in _SEQUENTIAL
        if kind == _JFIF and segment.startswith(b"JFIF\0", 4):
            segment[9:11] = 1, 1  # the revision
        if kind == _SCAN and is_sequential:
            segment[-3:] = 0, 63, 0  # the range of coefficients, which only a progressive scan has
        if not segment.startswith(_COLOUR_PROFILE, 4):
            parts.append(bytes(segment))
        if kind == _SCAN:
            break
    return b"".join([*parts, data[at:]])


def has_only_spare_bytes(data: bytes) -> bool:
    """Whether all that is wrong is some padding between the last pixel and the end mark."""
    return "extraneous bytes before marker 0xd9" in _first_warning(data)


def has_lost_data(data: bytes, samples: np.ndarray, read: Callable[[bytes], np.ndarray]) -> bool:
    """`samples` are what `read` makes of it."""
    if not (warning := _first_warning(data)) or _LOSS.search(warning):
        return bool(warning)
    # A rare subsampling stops simplejpeg. But only pixels whose data is lost can take up spare bytes.
    return data.endswith(_END) and not np.array_equal(read(data[:-2] + bytes(range(1, 65)) + _END), samples)


def _first_warning(data: bytes) -> str:
    import simplejpeg

    try:
        colours = "CMYK" if simplejpeg.decode_jpeg_header(data)[2] in ("CMYK", "YCCK") else "RGB"
        simplejpeg.decode_jpeg(data, colours, min_height=1, min_width=1, strict=True)
    except (ValueError, KeyError) as error:
        return str(error)
    return ""
