"""Images whose pixels are class indexes. Errors give the reason alone: the caller knows the file's name."""

import io

import numpy as np

from visado.errors import DataError
from visado.images.decoding import MAX_PIXELS

SAVE_MASK_AS = "Save it as a grey or palette PNG whose values are class indexes."


def read_mask(data: bytes) -> np.ndarray:
    """Height by width, in unsigned integers."""
    from PIL import Image, ImageOps

    try:
        picture = Image.open(io.BytesIO(data))
        if picture.format not in ("PNG", "TIFF", "BMP", "GIF"):
            raise DataError(f"a {picture.format} file may have changed its values. {SAVE_MASK_AS}")
        if getattr(picture, "n_frames", 1) > 1:
            raise DataError(
                f"it holds several pictures; volumes and instance masks are not supported. {SAVE_MASK_AS}"
            )
        if picture.width * picture.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        ImageOps.exif_transpose(picture, in_place=True)
        values = np.asarray(picture)
    except Image.DecompressionBombError:
        raise DataError("it has too many pixels") from None
    except (OSError, SyntaxError, ValueError, TypeError, Warning):
        raise DataError(f"it is cut short, damaged or no image. {SAVE_MASK_AS}") from None
    if values.ndim == 3:
        values = _without_channels(values, picture.getbands())
    if picture.mode == "P":
        return _of_palette(values, picture.getpalette() or [])
    if values.dtype.kind == "b":
        return np.where(values, np.uint8(1), np.uint8(0))
    if (
        values.dtype != np.uint8
        and not ((values >= 0) & (values < 2**16) & (values == np.floor(values))).all()
    ):
        raise DataError(f"its values are not whole numbers from 0 to 65535. {SAVE_MASK_AS}")
    return values if values.dtype == np.uint8 else values.astype(np.uint16)


def _without_channels(values: np.ndarray, bands: tuple[str, ...]) -> np.ndarray:
    if bands[-1] == "A":
        if values[..., -1].min() < values[..., -1].max():
            raise DataError(f"part of it is transparent, which is no class. {SAVE_MASK_AS}")
        values = values[..., :-1]
    if (values != values[..., :1]).any():
        raise DataError(f"it has colours, which do not say what class they stand for. {SAVE_MASK_AS}")
    return values[..., 0]


def _of_palette(indexes: np.ndarray, palette: list[int]) -> np.ndarray:
    """Optimisers store a grey mask as a palette of its levels, in any order. It is read as it looks."""
    colours = np.reshape(palette, (-1, 3)).astype(np.uint8)
    greys = colours[:, 0]
    is_grey = (colours == greys[:, None]).all() and len(set(greys)) == len(greys) > indexes.max()
    return greys[indexes] if is_grey else indexes


def write_mask(mask: np.ndarray) -> bytes:
    import cv2

    return cv2.imencode(".png", mask)[1].tobytes()
