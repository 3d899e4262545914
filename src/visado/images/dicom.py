"""Read the first frame of a DICOM file as a viewer shows it. See docs/images.md."""

import io
import logging
from collections.abc import Callable

import numpy as np

from visado.errors import DataError

try:
    from pydicom import Dataset, dcmread, uid
    from pydicom.encaps import get_frame
    from pydicom.pixels.decoders.base import get_decoder
    from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi, apply_windowing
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
    """(height, width, 1 or 3) uint8 samples. The rules used are added to `rules`."""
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
        shown = _shown(pixel_array(dataset, index=0), dataset, rules)
    except (DataError, MemoryError):
        raise
    except Exception as error:  # pydicom has no error class of its own for bad content
        raise DataError("the DICOM data is cut short, damaged or of an unsupported kind") from error
    return np.atleast_3d(np.rint(shown.clip(0, 1) * 255).astype(np.uint8))


def _shown(stored: np.ndarray, dataset: Dataset, rules: list[str]) -> np.ndarray:
    """Brightness from 0 to 1."""
    kind = dataset.PhotometricInterpretation
    if kind in _COLOUR:  # pydicom has already made YBR into RGB
        if kind != "RGB":
            rules.append("DICOM YBR made RGB")
        return _by_depth(stored, dataset.BitsStored, rules)
    if kind == "PALETTE COLOR":
        rules.append("palette made RGB")
        colours = apply_color_lut(stored, dataset)[..., :3]
        return _by_depth(colours, dataset.RedPaletteColorLookupTableDescriptor[2], rules)
    if kind == "MONOCHROME2":
        return _grey(stored, dataset, rules)
    if kind == "MONOCHROME1":
        rules.append("DICOM MONOCHROME1 inverted")
        return 1 - _grey(stored, dataset, rules)
    raise DataError(f"DICOM colours of kind {kind!r} are not supported")


def _by_depth(values: np.ndarray, bits: int, rules: list[str]) -> np.ndarray:
    if bits != 8:
        rules.append(f"{bits}-bit scaled to 8")
    return values / np.float32(2**bits - 1)


def _grey(stored: np.ndarray, dataset: Dataset, rules: list[str]) -> np.ndarray:
    modality = _first_frame_settings(dataset, "PixelValueTransformationSequence")
    values = apply_modality_lut(stored, modality)
    if values is not stored:
        rules.append("DICOM modality LUT applied")
    voi = _first_frame_settings(dataset, "FrameVOILUTSequence")
    if voi.get("VOILUTSequence"):
        rules.append("DICOM VOI LUT applied")
        table = Dataset()
        table.file_meta, table.VOILUTSequence = dataset.file_meta, voi.VOILUTSequence
        white = 2 ** voi.VOILUTSequence[0].LUTDescriptor[2] - 1
        return apply_voi(np.rint(values).astype(np.int64), table) / white
    if voi.get("WindowCenter") is not None and voi.get("WindowWidth") is not None:
        rules.append("DICOM window applied")
        return _windowed(values, voi)
    if values is stored and dataset.BitsStored == 8 and dataset.PixelRepresentation == 0:
        return values / 255
    rules.append("DICOM without a window stretched to its range")
    low, high = float(values.min()), float(values.max())
    return (values - low) / (high - low or 1)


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
    window.add(voi["WindowCenter"])
    window.add(voi["WindowWidth"])
    window.VOILUTFunction = voi.get("VOILUTFunction") or "LINEAR"
    return apply_windowing(values, window) / 255
