"""Read the first frame of a DICOM file as a viewer shows it. See docs/images.md."""

import io
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from visado.errors import DataError
from visado.images.depth import from_brightness

try:
    from pydicom import Dataset, dcmread, uid
    from pydicom.encaps import get_frame
    from pydicom.pixels.decoders.base import get_decoder
    from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_windowing
    from pydicom.pixels.utils import pixel_array
except ImportError as error:
    raise DataError("reading DICOM needs an extra: pip install 'pytest-visado[dicom]'") from error

logging.getLogger("pydicom").setLevel(logging.CRITICAL)  # it logs every oddity in a header, values included

_COLOUR = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")


def read_dicom(
    data: bytes,
    rules: list[str],
    check_size: Callable[[int, int], None],
    check_jpeg: Callable[[bytes], object],
) -> np.ndarray:
    """(height, width, 1 or 3) samples, uint16 if the file has more than 8 bits. It adds to `rules`."""
    try:
        dataset = dcmread(io.BytesIO(data))
        if "PixelData" not in dataset:
            raise DataError("the DICOM file holds no integer pixel data, or is cut short")
        check_size(dataset.Columns, dataset.Rows)
        frames = int(dataset.get("NumberOfFrames") or 1)
        if frames > 1:
            rules.append("first of several pictures")
        syntax = dataset.file_meta.TransferSyntaxUID
        if syntax == uid.JPEGBaseline8Bit:  # pydicom's decoders paint lost data grey
            check_jpeg(get_frame(dataset.PixelData, 0, number_of_frames=frames))
        if not get_decoder(syntax).is_available:
            raise DataError(f"DICOM in {syntax.name} needs a decoder: pip install 'pylibjpeg[all]'")
        shown = from_brightness(_shown(pixel_array(dataset, index=0), dataset, rules), dataset.BitsStored > 8)
    except (DataError, MemoryError):
        raise
    except Exception as error:  # pydicom has no error class of its own for bad content
        raise DataError("the DICOM data is cut short, damaged or of an unsupported kind") from error
    return np.atleast_3d(shown)


def _shown(stored: np.ndarray, dataset: Dataset, rules: list[str]) -> np.ndarray:
    """Brightness from 0 to 1."""
    kind = dataset.PhotometricInterpretation
    if kind in _COLOUR:  # pydicom has already made YBR into RGB
        if kind != "RGB":
            rules.append("DICOM YBR made RGB")
        return stored / np.float32(2**dataset.BitsStored - 1)
    if kind == "PALETTE COLOR":
        rules.append("palette made RGB")
        colours = apply_color_lut(stored, dataset)[..., :3]
        return colours / np.float32(2 ** dataset.RedPaletteColorLookupTableDescriptor[2] - 1)
    if kind not in ("MONOCHROME1", "MONOCHROME2"):
        raise DataError(f"DICOM colours of kind {kind!r} are not supported")
    padding = _padding(stored, dataset)
    grey = _grey(stored, padding, dataset, rules)
    # The standard pairs MONOCHROME1 with INVERSE to say one thing, so together they invert once.
    if kind == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE":
        rules.append(f"DICOM {kind if kind == 'MONOCHROME1' else 'INVERSE shape'} inverted")
        grey = 1 - grey
    if padding.any():
        rules.append("DICOM padding made black")
        grey[padding] = 0
    return grey


def _padding(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Which pixels lie outside the picture."""
    ends = [dataset.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if ends[0] is None:
        return np.zeros(stored.shape, bool)
    # Writers confuse signed and unsigned here, so the 16 bits are read as the pixels' are.
    own = np.array([end for end in ends if end is not None]).astype(
        "i2" if stored.dtype.kind == "i" else "u2"
    )
    return (stored >= own.min()) & (stored <= own.max())


def _grey(stored: np.ndarray, padding: np.ndarray, dataset: Dataset, rules: list[str]) -> np.ndarray:
    values = _in_modality_units(stored, _first_frame_settings(dataset, "PixelValueTransformationSequence"))
    if values is not stored:
        rules.append("DICOM modality LUT applied")
    voi = _first_frame_settings(dataset, "FrameVOILUTSequence")
    if voi.get("VOILUTSequence"):
        rules.append("DICOM VOI LUT applied")
        return _looked_up(values, voi.VOILUTSequence[0], dataset.file_meta.TransferSyntaxUID.is_little_endian)
    if voi.get("WindowCenter") is not None and _first(voi.get("WindowWidth") or 0) > 0:
        rules.append("DICOM window applied")
        return _windowed(values, voi)
    if values is stored and dataset.BitsStored == 8 and dataset.PixelRepresentation == 0:
        return values / 255
    rules.append("DICOM without a window stretched to its range")
    inside = values if padding.all() else values[~padding]
    low, high = float(inside.min()), float(inside.max())
    return (values - low) / (high - low or 1)


def _in_modality_units(stored: np.ndarray, modality: Dataset) -> np.ndarray:
    """`stored` itself where the file asks for no change. An empty tag is as good as none."""
    if modality.get("ModalityLUTSequence"):
        return apply_modality_lut(stored, modality)
    slope, intercept = float(modality.get("RescaleSlope") or 1), float(modality.get("RescaleIntercept") or 0)
    return stored if (slope, intercept) == (1, 0) else stored * slope + intercept


def _looked_up(values: np.ndarray, table: Dataset, little_endian: bool) -> np.ndarray:
    """pydicom's own look-up wraps around in a table of 8-bit entries that is longer than 256."""
    count, first, bits = table.LUTDescriptor
    count, entries = count or 2**16, table.LUTData
    if isinstance(entries, bytes):
        is_packed = len(entries) < 2 * count
        entries = np.frombuffer(entries, "u1" if is_packed else "<u2" if little_endian else ">u2")
    if len(entries := np.atleast_1d(entries)) < count:
        raise ValueError("the table is cut short")
    white = 2 ** max(bits, int(entries.max()).bit_length()) - 1
    return entries[(np.rint(values).astype(np.int64) - first).clip(0, count - 1)] / white


def _first(values: Any) -> float:
    return float(np.ravel(values)[0])


def _first_frame_settings(dataset: Dataset, sequence: str) -> Dataset:
    """Enhanced multi-frame files keep these settings in functional groups, not at the top."""
    for name in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if (groups := dataset.get(name)) and (items := groups[0].get(sequence)):
            return items[0]
    return dataset


def _windowed(values: np.ndarray, voi: Dataset) -> np.ndarray:
    """The first window. pydicom's output range depends on the file, so it is asked for that of 8 bits."""
    window = Dataset()
    window.PhotometricInterpretation, window.BitsStored, window.PixelRepresentation = "MONOCHROME2", 8, 0
    window.WindowCenter, window.WindowWidth = _first(voi.WindowCenter), _first(voi.WindowWidth)
    window.VOILUTFunction = voi.get("VOILUTFunction") or "LINEAR"
    if window.VOILUTFunction == "LINEAR" and window.WindowWidth < 1:  # its formula is for whole numbers
        window.VOILUTFunction = "LINEAR_EXACT"
    return apply_windowing(values, window) / 255
