"""Turn an image file into RGB pixels, and say which rules that took. See docs/images.md.

Errors give the reason alone: the caller knows the file's name.
"""

import io
import logging
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from visado.digests import read_with_digest
from visado.errors import DataError
from visado.images import tiff
from visado.images.depth import from_brightness, from_depth, white_of
from visado.images.jpeg_quirks import has_lost_data, has_only_spare_bytes, with_plain_header
from visado.images.orientations import upright

T = TypeVar("T")

MAX_BYTES = 1_000_000_000
MAX_PIXELS = 200_000_000

EXTENSIONS = {
    "jpeg": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "png": (".png",),
    "tiff": (".tif", ".tiff"),
    "bmp": (".bmp",),
    "webp": (".webp",),
    "dicom": (".dcm", ".dicom"),
}

# DICOM comes first: its 128-byte preamble is free, and may hold a TIFF header.
_SIGNATURES = re.compile(
    rb"(?P<dicom>.{128}DICM)|(?P<jpeg>\xff\xd8\xff)|(?P<png>\x89PNG\r\n\x1a\n)"
    rb"|(?P<tiff>II[*+]\x00|MM\x00[*+])|(?P<bmp>BM)|(?P<webp>RIFF.{4}WEBP)",
    re.DOTALL,
)
_VIPS_OPTIONS: dict[str, dict[str, object]] = {
    "jpeg": {"fail_on": "warning"},  # libjpeg only warns about lost data, and paints it grey
    "png": {"fail_on": "error"},  # warnings here are about harmless metadata
    "tiff": {"fail_on": "error", "unlimited": True},  # or a file in one strip above 50 MB is refused
    "webp": {"fail_on": "error"},
}
_ORIENTATION_TAG = 0x0112
_PILLOW_RULES = {
    "P": "palette made RGB",
    "RGBA": "alpha dropped",
    "LA": "alpha dropped",
    "CMYK": "CMYK made RGB",
}
_COLOUR_BANDS = {"b-w": 1, "grey16": 1, "srgb": 3, "rgb": 3, "rgb16": 3, "scrgb": 3, "cmyk": 4}


@dataclass(frozen=True)
class Image:
    pixels: np.ndarray  # (height, width, 3) contiguous RGB, upright; uint16 above 8 bits, else uint8
    format: str  # a key of EXTENSIONS, from the content
    rules: tuple[str, ...]  # empty for an ordinary 8-bit RGB file
    brightest: int = 0  # the highest stored value, in a file that does not say how many of 16 bits it fills


def read_bytes(path: Path) -> bytes:
    return _read_file(path, Path.read_bytes)


def read_hashed(path: Path) -> tuple[bytes, str]:
    """With their SHA-256."""
    return _read_file(path, read_with_digest)


def _read_file(path: Path, read: Callable[[Path], T]) -> T:
    try:
        if not path.is_file():  # reading a pipe would wait for ever
            raise DataError("not a file" if path.exists() else "the file is missing")
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"the file is above the limit of {MAX_BYTES / 1e6:,.0f} MB")
        return read(path)
    except OSError as error:
        raise DataError(f"the file cannot be read ({error.strerror})") from error


def decode(data: bytes, bits: int | None = None) -> Image:
    """Decode a whole, undamaged image. Safe and parallel across threads.

    `bits` is the depth of the dataset's 16-bit PNG and TIFF files.
    """
    format, brightest = _format_of(data), 0
    rules: list[str] = []
    if format == "dicom":
        from visado.images.dicom import read_dicom

        samples = read_dicom(data, rules, _check_size, check_jpeg=lambda frame: _read_jpeg(frame, []))
    else:
        samples = _read(data, format, rules)
        if samples.dtype == np.uint16:
            brightest, samples = int(samples.max()), from_depth(samples, bits)
            rules.append(f"16-bit file read as {bits}-bit")
        elif samples.dtype != np.uint8:
            samples = _from_floats(samples, rules)
    if samples.shape[2] == 4:
        samples = _from_cmyk(samples, rules)
    if samples.shape[2] == 1:
        import cv2

        rules.append("grey made RGB")
        samples = cv2.cvtColor(samples, cv2.COLOR_GRAY2RGB)
    return Image(np.ascontiguousarray(samples), format, tuple(rules), brightest)


def is_16_bit(data: bytes) -> bool:
    """Whether its pixels depend on the dataset's depth. Only the header is read."""
    format = _format_of(data)
    if format == "tiff":
        return 16 in tiff.tags_of(data).get(tiff.BITS, ())
    return format == "png" and data[24:25] == b"\x10"


def misnamed(path: Path, format: str) -> bool:
    """Whether the extension is that of another image format. No extension claims nothing."""
    suffix = path.suffix.lower()
    return any(suffix in suffixes for name, suffixes in EXTENSIONS.items() if name != format)


def _format_of(data: bytes) -> str:
    if not data:
        raise DataError("the file is empty")
    if (match := _SIGNATURES.match(data)) and match.lastgroup:
        return match.lastgroup
    raise DataError("not a JPEG, PNG, TIFF, BMP, WebP or DICOM image")


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise DataError(f"{width} x {height} pixels is above the limit of {MAX_PIXELS // 10**6} megapixels")


class _Damaged(DataError):
    pass


def _damaged(format: str) -> DataError:
    return _Damaged(f"the {format.upper()} data is cut short, damaged or not standard: save it again")


def _read(data: bytes, format: str, rules: list[str]) -> np.ndarray:
    """(height, width, 1, 3 or 4) grey, RGB or CMYK samples, in the type that the file has."""
    if format == "jpeg":
        return _read_jpeg(data, rules)
    if format == "tiff":
        return _read_tiff(data, rules)
    if format == "bmp":
        from PIL.BmpImagePlugin import BmpImageFile

        return _read_with_pillow(BmpImageFile, data, format=format, rules=rules)
    return _read_with_vips(data, format, rules)


def _read_tiff(data: bytes, rules: list[str]) -> np.ndarray:
    from PIL import TiffImagePlugin

    tags = tiff.tags_of(data)
    if not tiff.needs_pillow(tags):
        return _read_with_vips(data, "tiff", rules)
    TiffImagePlugin.READ_LIBTIFF = True  # Pillow's own code knows neither subsampling nor a video range
    read = partial(_read_with_pillow, TiffImagePlugin.TiffImageFile, format="tiff", rules=rules)
    if tags.get(tiff.COLOURS) == tiff.YCBCR:
        rules.append("YCbCr made RGB")
    if tags.get(_ORIENTATION_TAG, 1) != 1:
        rules.append("rotated by EXIF")
    if max(tags.get(tiff.BITS, (1,))) <= 8:
        return read(data)
    try:
        return tiff.deep_samples(data, tags, read, rules)
    except (KeyError, ValueError, TypeError, struct.error) as error:
        raise _damaged("tiff") from error


def _read_with_pillow(reader: Any, data: bytes, *, format: str, rules: list[str]) -> np.ndarray:
    """What libvips lacks. `reader` is the format's class, since Image.open has a lower pixel limit."""
    try:
        picture = reader(io.BytesIO(data))
        _check_size(*picture.size)
        if getattr(picture, "is_animated", False):
            rules.append("first of several pictures")
        picture.load()
    except (OSError, SyntaxError, ValueError, TypeError, Warning) as error:
        raise _damaged(format) from error
    if picture.mode == "LAB":
        raise DataError("3 channels of kind 'lab': save it as RGB or grey")
    if picture.mode in _PILLOW_RULES:
        rules.append(_PILLOW_RULES[picture.mode])
    if picture.mode[0] not in "IF":  # those are grey, above 8 bits
        picture = picture.convert("L" if picture.mode in ("1", "L", "LA") else "RGB")
    samples = np.atleast_3d(np.array(picture))
    return samples.astype(samples.dtype.newbyteorder("="), copy=False)


def _read_jpeg(data: bytes, rules: list[str]) -> np.ndarray:
    if (samples := _read_plain_jpeg(data, rules)) is not None:
        return samples
    plain = with_plain_header(data)
    try:
        samples = _read_with_vips(plain, "jpeg", rules)
    except _Damaged:
        if not has_only_spare_bytes(plain):
            raise
        samples = _read_with_vips(plain, "jpeg", rules, fail_on="truncated")
        rules[:] = dict.fromkeys(rules)  # the first try may have named some
    # libvips does not hear a warning about the last eight rows.
    if has_lost_data(plain, samples, partial(_read_with_vips, format="jpeg", rules=[], fail_on="truncated")):
        raise _damaged("jpeg")
    return samples


def _read_plain_jpeg(data: bytes, rules: list[str]) -> np.ndarray | None:
    """The same pixels as libvips in half the time. Whatever is odd, or needs a refusal, is left to it."""
    import simplejpeg

    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        _check_size(width, height)
        orientation = _jpeg_orientation(data)
        if colours not in ("YCbCr", "Gray") or orientation not in range(1, 9):
            return None
        samples = simplejpeg.decode_jpeg(data, "GRAY" if colours == "Gray" else "RGB", strict=True)
    except (OSError, SyntaxError, ValueError, KeyError, struct.error, Warning):
        return None
    if _announces_more_pictures(data, "jpeg"):
        rules.append("first of several pictures")
    if orientation != 1:
        rules.append("rotated by EXIF")
    return upright(samples, orientation)


def _jpeg_orientation(data: bytes) -> int:
    if b"Exif\0" not in data:
        return 1
    from PIL.Image import Exif
    from PIL.JpegImagePlugin import JpegImageFile

    # Not getexif, which also follows XMP. Neither OpenCV nor libvips does.
    (tags := Exif()).load(JpegImageFile(io.BytesIO(data)).info.get("exif", b""))
    return tags.get(_ORIENTATION_TAG, 1)


@cache
def _vips() -> ModuleType:
    import pyvips

    pyvips.concurrency_set(1)  # callers already decode one image on each core
    pyvips.cache_set_max(0)
    logging.getLogger("pyvips").setLevel(logging.CRITICAL)
    return pyvips


def _read_with_vips(data: bytes, format: str, rules: list[str], **options: object) -> np.ndarray:
    vips = _vips()
    try:
        picture = vips.Operation.call(
            f"{format}load_buffer", data, access="sequential", **_VIPS_OPTIONS[format] | options
        )
        _check_size(picture.width, picture.height)
        colours = _colour_bands(picture)
        if _field(picture, "n-pages", 1) > 1 or _announces_more_pictures(data, format):
            rules.append("first of several pictures")
        if _field(picture, "palette", 0):
            rules.append("palette made RGB")
        if _field(picture, "orientation", 1) != 1:
            rules.append("rotated by EXIF")
            picture = picture.copy_memory().autorot()
        if picture.bands > colours:
            rules.append("alpha dropped")
            picture = picture.extract_band(0, n=colours)
        # Straight into NumPy's memory, which comes in huge pages where the system has them.
        width, height, kind = picture.width, picture.height, picture.format
        samples = np.empty((height, width, colours), vips.vimage.FORMAT_TO_TYPESTR[kind])
        picture.write(vips.Image.new_from_memory(samples.data.cast("B"), width, height, colours, kind))
        return samples
    except vips.Error as error:  # its text comes from a buffer shared by all threads, so it is not shown
        raise _damaged(format) from error


def _field(picture: Any, name: str, default: int) -> int:
    return picture.get(name) if picture.get_typeof(name) else default


def _colour_bands(picture: Any) -> int:
    """How many of the bands hold colour. One more is alpha."""
    colours = _COLOUR_BANDS.get(picture.interpretation)
    if colours is None or picture.bands not in (colours, colours + 1):
        raise DataError(
            f"{picture.bands} channels of kind {picture.interpretation!r}: save it as RGB or grey"
        )
    return colours


def _announces_more_pictures(data: bytes, format: str) -> bool:
    """Multi-picture JPEG and animated PNG, which libvips reads without a word."""
    if format == "png":
        return data.find(b"\0\0\0\x08acTL", 0, data.find(b"IDAT")) > 0
    if format == "jpeg":
        index = data.find(b"MPF\0", 0, 2**18)
        return index >= 4 and data.startswith(b"\xff\xe2", index - 4)
    return False


def _from_floats(samples: np.ndarray, rules: list[str]) -> np.ndarray:
    if samples.dtype.kind != "f":
        raise DataError(
            f"{samples.dtype} pixels have no known white level: save it with 8 or 16 bits, unsigned"
        )
    if not 0 <= samples.min() <= samples.max() <= 1:  # false for NaN too
        raise DataError("floating-point pixels are not all within 0 to 1: save it with 8 or 16 bits")
    rules.append("float read from 0 to 1")
    return from_brightness(samples.astype(np.float32, copy=False), deep=True)


def _from_cmyk(inks: np.ndarray, rules: list[str]) -> np.ndarray:
    import cv2

    rules.append("CMYK made RGB")
    *colours, key = cv2.split(~inks)
    return cv2.merge([cv2.multiply(colour, key, scale=1 / white_of(inks)) for colour in colours])
